"""The commands that ask for fits."""

from typing import Any

import click

from livefit import Client, Fit
from livefit.results.display import printable, table_text
from livefit.results.printouts import fit_text
from livefitd.cli.common import (
    fit_options,
    json_option,
    per_option,
    report,
    with_client,
    with_threshold,
)
from livefitd.views.answers import answer_fit, answer_fits
from livefitd.views.listing import as_rows, fit_columns
from livefitd.views.threshold import Threshold, default_to_run


@click.command()
@click.argument("stream")
@fit_options
@per_option
@with_threshold
@click.option("--sort", metavar="COLUMN", help="For a pattern; --sort=-slope descends.")
@click.option("--limit", type=click.IntRange(0), help="For a pattern: show only this many.")
@json_option
@with_client
def fit(
    client: Client,
    stream: str,
    per: str | None,
    threshold: Threshold | None,
    sort: str | None,
    limit: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the fit of STREAM, or a table for a pattern such as 'battery/*'."""
    if "*" in stream:
        rows = answer_fits(client, stream, threshold, options | {"sort": sort, "limit": limit})
        report(as_json, rows, lambda: _table(rows, per, threshold))
        return
    result, prospect, fields = answer_fit(client, stream, threshold, per, options)
    lines = [fit_text(result.to_dict(), per)]
    if prospect:
        is_run = default_to_run(options)["last"] == "run"
        lines += [*_span_lines(result, is_run), *map(printable, prospect.lines())]
    report(as_json, fields, lambda: "\n".join(lines))


def _table(rows: list[dict[str, Any]], per: str | None, threshold: Threshold | None) -> str:
    if not rows:
        return "no streams match"
    return table_text(as_rows(fit_columns(rows, per, threshold.level if threshold else None)))


def _span_lines(result: Fit, is_run: bool) -> list[str]:
    used = f"the fit is of {result.n:,} samples (since the last jump, if there was one)"
    return [used] if is_run and result.model else []


@click.command()
@click.argument("y")
@click.argument("x", nargs=-1, required=True)
@click.option("--every", required=True, metavar="DURATION", help="The interval to take means over.")
@click.option(
    "--shift",
    multiple=True,
    metavar="[STREAM=]DURATION",
    help="Add to the times of Y, or of STREAM.",
)
@click.option("--increase", is_flag=True, help="Y is a meter: take its increase, not its mean.")
@click.option("--increase-of", multiple=True, metavar="STREAM", help="So is this one. Repeatable.")
@click.option("--min-samples", default=1, help="Leave out intervals in which a stream has fewer.")
@fit_options
@json_option
@with_client
def relate(
    client: Client,
    y: str,
    x: tuple[str, ...],
    shift: tuple[str, ...],
    increase: bool,
    increase_of: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Fit the stream Y against the streams X, which report at other times."""
    shifts = {name or y: by for name, _, by in (text.rpartition("=") for text in shift)}
    meters = list(dict.fromkeys([*[y] * increase, *increase_of]))
    result = client.relate(y, x, shift=shifts, increase=meters or False, **options)
    report(as_json, result.to_dict(), lambda: str(result))
