"""The command that feeds streams from a file, a pipe, a broker or a socket."""

from typing import Any

import click

from livefitd.cli.common import connection_options, json_option, stacked
from livefitd.cli.feeding.options import columns_option, format_options, live_options
from livefitd.cli.settings import limit_options, setting_options
from livefitd.stats.rules import parse_valid

_STREAM_HELP = "May hold {COL}, {COL:03d}, {y}, {topic} or {topic[1]}."

_mapping_options = stacked(
    click.option("--stream", metavar="NAME", help=_STREAM_HELP),
    columns_option("--y", help="The output. Repeatable."),
    columns_option("--x", metavar="[INPUT=]COL", help="An input. Repeatable; none for a trend."),
    columns_option("--time", help="Repeat for a date and a time [now]."),
    click.option(
        "--step", metavar="DURATION", help="Between rows that have no time, such as 0.5s."
    ),
    click.option("--weight", metavar="COL", help="Multiplies the squared residual."),
    click.option("--tz", metavar="ZONE", help="Of times with no zone; also the stream's [UTC]."),
    format_options,
)


@click.command()
@click.argument("source", required=False)
@click.option("--listen", metavar="HOST:PORT", help="Take InfluxDB's writes, and posts of JSON.")
@click.option("--token", help="That senders to --listen must give [LIVEFIT_TOKEN].")
@_mapping_options
@setting_options
@limit_options
@click.option("--dry-run", is_flag=True, help="Show how the first rows parse, and add nothing.")
@click.option("--again", is_flag=True, help="Add all of a file that was fed before.")
@live_options
@json_option
@connection_options
def feed(valid: tuple[str, ...], **options: Any) -> None:
    """Add samples from a file, standard input (-), MQTT, ZeroMQ or HTTP.

    COL is a name, a dotted path into nested JSON, or a position such as @3. A bare number in a
    message is `value`. A file that was fed before adds only its new rows. The settings of
    `livefit configure` are stored for each stream before its first sample. Without
    --stream and --y, each numeric field of line protocol is a trend.

    \b
    livefit feed log.csv --stream oven --x power --y temp
    livefit feed history.csv --stream 'ha/{entity_id}' --time last_changed --y state
    livefit feed - --stream bench --names raw,volts --x raw --y volts
    livefit feed 'mqtt://localhost/home/#' --stream '{topic}' --y value
    livefit feed --sub tcp://127.0.0.1:5556 --stream 'rig/{id}' --x load --y strain
    livefit feed --listen 127.0.0.1:8086
    """
    from livefitd.cli.feeding.run import run  # Polars is slow to import

    run(valid=parse_valid(valid), **options)
