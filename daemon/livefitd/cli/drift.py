"""The commands that ask whether something has changed."""

from typing import Any

import click

from livefit import Client, Table
from livefit.results.display import counted, date_text, table_text
from livefitd.cli.common import (
    against_option,
    count_or_text,
    edge_pair,
    fit_options,
    json_option,
    per_option,
    report,
    with_client,
)
from livefitd.cli.fit_file import read_fit
from livefitd.views.listing import as_rows, score_columns, stretch_columns


@click.command()
@click.argument("stream")
@against_option
@click.option(
    "--baseline",
    type=edge_pair,
    metavar="START..END",
    help="Score each stream's own fit of this span, by default on all that follows it.",
)
@fit_options
@json_option
@with_client
@click.pass_context
def score(
    ctx: click.Context,
    /,
    client: Client,
    stream: str,
    against: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show how a fit does on a span of STREAM, or of each stream of a pattern."""
    if (against is None) == (options["baseline"] is None):
        raise click.UsageError("give either --against FIT.json or --baseline START..END")
    if ctx.get_parameter_source("level") is click.core.ParameterSource.DEFAULT:
        del options["level"]  # a saved fit has its own
    result = client.score(stream, read_fit(against) if against else None, **options)
    if isinstance(result, Table):
        rows = list(result)
        text = table_text(as_rows(score_columns(rows))) if rows else "no streams match"
        report(as_json, rows, lambda: text)
    else:
        report(as_json, result.to_dict(), lambda: str(result))


@click.command()
@click.argument("stream")
@click.option(
    "--window",
    callback=count_or_text,
    metavar="LENGTH",
    help="A count (100) or a duration (7d). With none, the window expands.",
)
@click.option("--every", callback=count_or_text, metavar="LENGTH", help="How far it moves.")
@fit_options
@per_option
@json_option
@with_client
def rolling(client: Client, stream: str, per: str | None, as_json: bool, **options: Any) -> None:
    """Show the fit of a window that moves along STREAM."""
    table = client.rolling(stream, **options)
    rows = list(table)
    report(as_json, rows, lambda: _stretches(client, stream, rows, options["target"], per))
    _say_omitted(table)


@click.command()
@click.argument("stream")
@fit_options
@per_option
@json_option
@with_client
def breaks(client: Client, stream: str, per: str | None, as_json: bool, **options: Any) -> None:
    """Find when the relation or trend of STREAM changed, and fit each stretch."""
    table = client.breaks(stream, **options)
    rows = list(table)
    found = f"{counted(len(rows) - 1, 'break')}, the newest at " if rows[1:] else ""
    verdict = found + date_text(rows[-1]["start"]) if found else "no break"
    report(
        as_json,
        rows,
        lambda: (
            f"{verdict}\n" * bool(rows) + _stretches(client, stream, rows, options["target"], per)
        ),
    )
    _say_omitted(table)


def _stretches(
    client: Client, stream: str, rows: list[dict[str, Any]], target: str | None, per: str | None
) -> str:
    if not rows:
        return "no samples in that span"
    settings = client.settings(stream)
    shared = {"unit": settings["unit"], "target": target or settings["target"] or "y"}
    return table_text(as_rows(stretch_columns([row | shared for row in rows], per)))


def _say_omitted(table: Table) -> None:
    if table.omitted:
        where = "in buckets that straddle the span's edges, or from an unset clock"
        click.echo(f"left out {counted(table.omitted, 'sample')} {where}", err=True)
