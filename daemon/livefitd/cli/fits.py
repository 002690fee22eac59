"""The commands that ask for fits."""

import dataclasses
from typing import Any

import click

from livefit import Client, Fit
from livefit.results.display import cell, date_text, span_text, table_text
from livefit.values.times import SECOND, to_duration
from livefitd.cli.common import fit_options, json_option, report, with_client

NOT_HEADING_THERE = "not heading there"

per_option = click.option("--per", metavar="DURATION", help="Show a trend's slope per 1h, 1d, …")
crossing_option = click.option(
    "--crossing", type=float, metavar="Y", help="When or where the line reaches Y."
)


def default_to_run(options: dict[str, Any]) -> dict[str, Any]:
    """A forecast across a refill is useless, so with no span it starts at the last jump."""
    has_span = any(options.get(name) is not None for name in ("last", "start", "end"))
    return options if has_span else {**options, "last": "run"}


def per_seconds(per: str | None) -> float:
    return to_duration(per, "--per") / SECOND if per else 1.0


@click.command()
@click.argument("stream")
@fit_options
@per_option
@crossing_option
@click.option("--sort", metavar="COLUMN", help="For a pattern; --sort=-slope descends.")
@click.option("--limit", type=click.IntRange(0), help="For a pattern: show only this many.")
@json_option
@with_client
def fit(
    client: Client,
    stream: str,
    per: str | None,
    crossing: float | None,
    sort: str | None,
    limit: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the fit of STREAM, or a table for a pattern such as 'battery/*'."""
    seconds = per_seconds(per)
    if crossing is not None:
        options = default_to_run(options)
    if "*" in stream:
        rows = list(client.fits(stream, crossing=crossing, sort=sort, limit=limit, **options))
        report(
            as_json,
            rows,
            lambda: table_text(fleet_cells(rows, per)) if rows else "no streams match",
        )
        return
    result = client.fit(stream, **options)
    fields, lines = result.to_dict(), [str(result)]
    if per:
        if not result.trend or result.degree > 1:
            raise click.UsageError("--per needs a straight trend against time")
        fields["slope_per"] = None if result.slope is None else result.slope * seconds
        lines += _slope_lines(result, per, seconds)
    if crossing is not None:
        found = result.crossing(crossing)
        fields["crossing"] = found and dataclasses.asdict(found)
        lines += _crossing_lines(result, crossing, options["last"] == "run")
    report(as_json, fields, lambda: "\n".join(lines))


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
@click.option("--min-samples", default=1, help="Leave out intervals in which a stream has fewer.")
@fit_options
@json_option
@with_client
def relate(
    client: Client,
    y: str,
    x: tuple[str, ...],
    shift: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Fit the stream Y against the streams X, which report at other times."""
    shifts = {name or y: by for name, _, by in (text.rpartition("=") for text in shift)}
    result = client.relate(y, x, shift=shifts, **options)
    report(as_json, result.to_dict(), lambda: str(result))


def fleet_cells(rows: list[dict[str, Any]], per: str | None) -> list[list[str]]:
    """A heading and one line for each row of `fits`."""
    seconds, forecasts = per_seconds(per), "crossing" in rows[0]
    heading = ["stream", "status", "n", f"slope per {per}" if per else "slope", "±"]
    heading += (
        ["from", "to", "crossing", "earliest", "latest"]
        if forecasts
        else ["intercept", "R²", "age"]
    )
    cells = [heading]
    for row in rows:
        scale = seconds if row["trend"] else 1.0
        slope = None if row["slope"] is None else row["slope"] * scale
        reach = None if row["high"] is None else (row["high"] - row["low"]) / 2 * scale
        line = [row["stream"], row["status"], cell(row["n"]), cell(slope), cell(reach, 2)]
        if forecasts:
            line += [date_text(row["start"]), date_text(row["end"]), *_crossing_cells(row)]
        else:
            line += [cell(row["intercept"]), cell(row["r2"], 4), span_text(row["age"])]
        cells.append(line)
    return cells


def _crossing_cells(row: dict[str, Any]) -> list[str]:
    if row["crossing"] is None:
        passed = row["crossed"] is not None and row["crossed"] >= row["start"]
        verdict = f"passed {date_text(row['crossed'])}" if passed else NOT_HEADING_THERE
        return [cell(None) if row["slope"] is None else verdict, "", ""]
    return [
        _place(row[name], row["trend"]) for name in ("crossing", "crossing_low", "crossing_high")
    ]


def _place(value: float | None, trend: bool) -> str:
    return "unbounded" if value is None else date_text(value) if trend else cell(value, 8)


def _slope_lines(result: Fit, per: str, seconds: float) -> list[str]:
    if result.slope is None:
        return []
    bounds = [cell(bound * seconds) for bound in result.interval["time"] or ()]
    reach = f" ({result.level:.0%} range {bounds[0]} to {bounds[1]})" if bounds else ""
    return [f"slope {cell(result.slope * seconds)} per {per}{reach}"]


def _crossing_lines(result: Fit, level: float, is_run: bool) -> list[str]:
    if result.model is None:
        return []
    found = result.crossing(level)
    span = f"{date_text(result.start)} to {date_text(result.end)}, {result.n:,} samples"
    used = f"span used: {span}" + (" (since the last jump, if there was one)" if is_run else "")
    if found is None or found.state == "receding":
        passed = found is not None and result.start is not None and found.at >= result.start
        return [
            f"{level:g}: {NOT_HEADING_THERE}"
            + (f"; it passed that at {date_text(found.at)}" if found and passed else ""),
            used,
        ]
    at, low, high = (_place(value, result.trend) for value in (found.at, found.low, found.high))
    if found.remaining is not None:
        at += (
            f", in {span_text(found.remaining)}"
            if found.remaining >= 0
            else f", {span_text(-found.remaining)} ago"
        )
    return [f"reaches {level:g} at {at} ({result.level:.0%} range {low} to {high})", used]
