"""The command that feeds streams from a file, a pipe, a broker or a socket."""

import io
from functools import partial
from typing import Any

import click

from livefitd.cli.common import connection_options, json_option, stacked
from livefitd.cli.settings import setting_options
from livefitd.feeds.mapping import FORMATS, TIME_UNITS
from livefitd.stats.rules import parse_valid

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _names(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _separator(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    text = text and _SEPARATORS.get(text, text)
    if text is not None and (len(text.encode()) != 1 or text.isalnum() or text in '"\r\n'):
        raise click.BadParameter("it must be one punctuation mark, `tab` or `space`")
    return text


def _encoding(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding such as cp1252 or utf-16") from None
    return name


_columns_option = partial(click.option, multiple=True, metavar="COL")
_STREAM_HELP = "May hold {COL}, {COL:03d}, {y}, {topic} or {topic[1]}."

_mapping_options = stacked(
    click.option("--stream", required=True, metavar="NAME", help=_STREAM_HELP),
    _columns_option("--y", required=True, help="The output. Repeatable."),
    _columns_option("--x", help="An input. Repeatable; none for a trend."),
    _columns_option("--time", help="Repeat for a date and a time [now]."),
    click.option("--weight", metavar="COL", help="Multiplies the squared residual."),
    click.option("--tz", metavar="ZONE", help="Of times with no zone, and of `weekend` [UTC]."),
    click.option("--time-format", metavar="F", help="As for strftime: '%d/%m/%y %H:%M'."),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="For a numeric time."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--names", callback=_names, metavar="A,B,…", help="For text with no header."),
    click.option("--separator", callback=_separator, metavar="S", help="A mark, `tab` or `space`."),
    click.option("--encoding", callback=_encoding, metavar="E", help="Such as cp1252 [utf-8]."),
    click.option("--format", type=click.Choice(FORMATS), help="[from the content]"),
)

_live_options = stacked(
    click.option("--sub", is_flag=True, help="SOURCE is a ZeroMQ PUB socket."),
    click.option("--pull", is_flag=True, help="SOURCE is a ZeroMQ PUSH socket."),
    click.option("--bind", is_flag=True, help="Listen on SOURCE, for sensors that connect."),
    click.option("--topic", "topics", multiple=True, metavar="PREFIX", help="For --sub [all]."),
    click.option("--client-id", metavar="ID", help="Names the MQTT session [from the command]."),
    click.option("--tls-ca", type=click.Path(exists=True), help="Trust this authority for mqtts."),
    click.option("--tls-cert", type=click.Path(exists=True), help="A client certificate."),
    click.option("--tls-key", type=click.Path(exists=True), help="Its private key."),
)


@click.command()
@click.argument("source")
@_mapping_options
@setting_options
@click.option("--dry-run", is_flag=True, help="Show how the first rows parse, and add nothing.")
@click.option("--again", is_flag=True, help="Add all of a file that was fed before.")
@_live_options
@json_option
@connection_options
def feed(valid: tuple[str, ...], **options: Any) -> None:
    """Add samples from a file, standard input (-), MQTT or ZeroMQ.

    COL is a name, a dotted path into nested JSON, or a position such as @3. A bare number in a
    message is `value`. A file that was fed before adds only its new rows. The settings of
    `livefit configure` are stored for each stream before its first sample.

    \b
    livefit feed log.csv --stream oven --x power --y temp
    livefit feed history.csv --stream 'ha/{entity_id}' --time last_changed --y state
    livefit feed - --stream bench --names raw,volts --x raw --y volts
    livefit feed 'mqtt://localhost/home/#' --stream '{topic}' --y value
    livefit feed --sub tcp://127.0.0.1:5556 --stream 'rig/{id}' --x load --y strain
    """
    from livefitd.cli.feeding.run import run  # Polars is slow to import

    run(valid=parse_valid(valid), **options)
