"""The command that applies a fit to the rows of a source."""

from typing import Any

import click

from livefitd.cli.common import connection_options, span_options
from livefitd.cli.feeding.options import columns_option, format_options, live_options
from livefitd.stats.rules import parse_valid

_TO_HELP = "A file, mqtt://HOST/TOPIC, tcp://… or ipc://… [standard output]."


@click.command()
@click.argument("fit")
@click.argument("source")
@click.option("--to", "-o", "--output", metavar="URL", help=_TO_HELP)
@click.option("--csv/--json", "as_csv", default=None, help="[JSON Lines, or CSV to a .csv file]")
@click.option("--to-pub", is_flag=True, help="Send from a ZeroMQ PUB socket [PUSH].")
@click.option("--to-bind", is_flag=True, help="Listen on --to, for receivers that connect.")
@columns_option("--x", metavar="[INPUT=]COL", help="An input's column [its name]. Repeatable.")
@click.option("--y", metavar="COL", help="The actual value, which adds `residual`.")
@columns_option("--time", help="Repeat for a date and a time, or say `now` [time].")
@click.option("--tz", metavar="ZONE", help="Of times with no zone [the fit's, or UTC].")
@click.option("--missing", multiple=True, metavar="[COL=]V", help="Means no reading.")
@click.option("--valid", multiple=True, metavar="COL=LOW:HIGH", help="No reading lies outside.")
@format_options
@live_options
@span_options
@click.option("--level", type=float, help="Confidence level of a stream's ranges [0.95].")
@connection_options
def predict(y: str | None, valid: tuple[str, ...], **options: Any) -> None:
    """Write each row of SOURCE with `predicted`, `low`, `high` and, given --y, `residual`.

    FIT is a file from `livefit fit --json`, or a stream, whose fit is then followed as it changes.
    Its name may hold {COL} or {topic[1]}, to give each row its own. SOURCE is read as by `livefit
    feed`. A row that cannot be predicted goes out with nulls.

    \b
    livefit predict gas.json readings.csv --to corrected.csv
    livefit predict 'probe/{id}' - --x raw=adc --y reference
    livefit predict gas mqtt://localhost/gas/raw --to mqtt://localhost/gas/ppm
    """
    from livefitd.cli.feeding.predicting import run  # Polars is slow to import

    run(y=() if y is None else (y,), valid=parse_valid(valid), **options)
