"""The command that feeds streams from a file."""

import click

from livefit import Client
from livefitd.cli.common import json_option, report, with_client


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False))
@click.option("--stream", required=True, metavar="NAME", help="The stream to add to.")
@click.option("--y", required=True, metavar="COL", help="The output.")
@click.option("--x", required=True, multiple=True, metavar="COL", help="An input. Repeatable.")
@json_option
@with_client
def feed(
    client: Client, source: str, stream: str, y: str, x: tuple[str, ...], as_json: bool
) -> None:
    """Add the rows of a CSV file."""
    import polars as pl

    try:
        rows = pl.read_csv(source, infer_schema=False).select(pl.col(*x, y).cast(pl.Float64))
    except pl.exceptions.PolarsError as error:
        raise click.ClickException(str(error)) from None
    client.add(stream, {name: rows[name].to_numpy() for name in x}, rows[y].to_numpy())
    receipt, fit = client.flush(), client.fit(stream)
    result = {"added": receipt.added, "skipped": receipt.skipped, "fit": fit.to_dict()}
    report(as_json, result, lambda: f"added {receipt.added:,}, skipped {receipt.skipped:,}\n{fit}")
