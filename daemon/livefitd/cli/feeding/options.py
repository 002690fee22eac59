"""The options that say how a source is reached and read."""

import io
from functools import partial

import click

from livefitd.cli.common import stacked
from livefitd.feeds.mapping import FORMATS, TIME_UNITS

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


columns_option = partial(click.option, multiple=True, metavar="COL")

format_options = stacked(
    click.option("--time-format", metavar="F", help="As for strftime: '%d/%m/%y %H:%M'."),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="For a numeric time."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--names", callback=_names, metavar="A,B,…", help="For text with no header."),
    click.option("--separator", callback=_separator, metavar="S", help="A mark, `tab` or `space`."),
    click.option("--encoding", callback=_encoding, metavar="E", help="Such as cp1252 [utf-8]."),
    click.option("--records", metavar="PATH", help="The list of records in a JSON document."),
    click.option("--sheet", metavar="NAME", help="Of a workbook [the one with these columns]."),
    click.option("--format", type=click.Choice(FORMATS), help="[from the content]"),
)

live_options = stacked(
    click.option("--sub", is_flag=True, help="SOURCE is a ZeroMQ PUB socket."),
    click.option("--pull", is_flag=True, help="SOURCE is a ZeroMQ PUSH socket."),
    click.option("--bind", is_flag=True, help="Listen on SOURCE, for sensors that connect."),
    click.option("--topic", "topics", multiple=True, metavar="PREFIX", help="For --sub [all]."),
    click.option("--client-id", metavar="ID", help="Names the MQTT session [from the command]."),
    click.option("--tls-ca", type=click.Path(exists=True), help="Trust this authority for mqtts."),
    click.option(
        "--tls-cert", type=click.Path(exists=True), help="A certificate: for mqtts, or of --listen."
    ),
    click.option("--tls-key", type=click.Path(exists=True), help="Its private key."),
)
