"""The commands that show what the daemon holds."""

from typing import Any

import click

from livefit import Client
from livefit.results.display import (
    cell,
    date_text,
    labelled,
    omitted_text,
    printable,
    span_text,
    table_text,
)
from livefit.results.predictions import PREDICTED
from livefit.values.times import time_text
from livefitd.cli.common import against_option, json_option, report, span_options, with_client
from livefitd.cli.fit_file import read_fit


@click.command()
@click.argument("pattern", default="*")
@json_option
@with_client
def streams(client: Client, pattern: str, as_json: bool) -> None:
    """List streams, with their sizes, ages and skipped samples."""
    rows = list(client.streams(pattern))

    def text() -> str:
        counts = ("n", "skipped", "rows", "buckets", "bytes")
        cells = [
            [
                row["stream"],
                ", ".join(row["inputs"]),
                *(cell(row[name]) for name in counts),
                span_text(row["age"]),
            ]
            for row in rows
        ]
        return table_text([["stream", "inputs", *counts, "age"], *cells]) if rows else "no streams"

    report(as_json, rows, text)


@click.command()
@click.argument("stream")
@span_options
@against_option
@json_option
@with_client
def samples(client: Client, stream: str, against: str | None, as_json: bool, **span: Any) -> None:
    """Show the samples that a stream keeps as rows, and with --against a fit's predictions."""
    table = client.samples(stream, fit=read_fit(against) if against else None, partial=True, **span)
    rows, names = list(table), [name for name in table.columns if name not in ("time", "time_ns")]
    cells = ([time_text(row["time_ns"]), *(cell(row[name], 15) for name in names)] for row in rows)
    unit, of_y = client.settings(stream)["unit"], ("y", *(PREDICTED if against else ()))
    heading = [labelled(name, unit) if name in of_y else name for name in names]
    report(as_json, rows, lambda: table_text([["time", *heading], *cells]))
    if table.omitted:
        click.echo(omitted_text(table.omitted), err=True)


@click.command()
@json_option
@with_client
def status(client: Client, as_json: bool) -> None:
    """Show the daemon's health and limits."""
    facts = client.status()
    readable = facts | {
        "time": date_text(facts["time"]),
        "uptime_seconds": round(facts["uptime_seconds"]),
    }
    report(as_json, facts, lambda: "\n".join(_lines(readable, "")))
    if not facts["healthy"]:
        raise SystemExit(1)


def _lines(facts: dict[str, Any], indent: str) -> list[str]:
    lines = []
    for name, value in facts.items():
        if isinstance(value, dict):
            lines += [
                f"{indent}{name}:" + ("" if value else " none"),
                *_lines(value, indent + "  "),
            ]
        elif value is not None:
            plain = isinstance(value, bool) or name == "pid"
            lines.append(printable(f"{indent}{name}: {value if plain else cell(value, 13)}"))
    return lines
