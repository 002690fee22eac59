"""What `livefit feed` prints: the summary, and the preview of a dry run."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import click
import numpy as np

from livefit import Client, Fit, Refused
from livefit.results.display import cell, counted, printable, table_text
from livefit.values.times import time_text, to_seconds
from livefitd.cli.common import report
from livefitd.feeds.feeder import explain
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.setup import Setup, settings_text
from livefitd.feeds.tally import LineCount, Tally
from livefitd.views.listing import as_rows, fit_columns

_PREVIEW_ROWS = 10
_LISTED_FITS = 20


def summarise(client: Client, converter: Converter, tally: Tally, as_json: bool) -> None:
    """Prints what became of the rows, and fails if none was of use."""
    mapping = converter.mapping
    notes = [*tally.notes, *converter.notes]
    if tally.resumed_after:
        before = f"this file was already fed up to {tally.unit} {tally.resumed_after}"
        notes.insert(0, before if tally.read else f"nothing new: {before} (--again adds it again)")
    fit, fits = None, []
    if tally.added or tally.resumed_after:
        found = (row for y in mapping.y for row in client.fits(mapping.template.pattern(y)))
        fits = [row for row in found if row["stream"] in tally.streams or not tally.streams]
        fit = client.fit(fits[0]["stream"]) if len(fits) == 1 else None
    ranges = dict(tally.ranges)
    if tally.times:
        low, high = to_seconds(np.array(tally.times)).tolist()
        ranges.setdefault(" ".join(mapping.time) or "time", (low, high))
    result = {
        "read": tally.read,
        "added": tally.added,
        "skipped": tally.skipped,
        "skips": {reason: dataclasses.asdict(lines) for reason, lines in tally.skips.items()},
        "ignored": {k: {"count": v.count, "lines": v.lines} for k, v in tally.ignored.items()},
        "resumed_after": tally.resumed_after,
        "ranges": ranges,
        "tz": converter.zone,
        "notes": notes,
        "fit": fit and fit.to_dict(),
        "fits": fits,
    }

    def text() -> str:
        counts = (
            f"read {counted(tally.read, 'row')}, added {tally.added:,}, skipped {tally.skipped:,}"
        )
        account = "\n".join(map(printable, [counts, *reason_lines(tally), *notes]))
        parts = [account, _range_table(tally, mapping)]
        if fit or fits:
            parts.append(
                str(fit)
                if fit
                else table_text(as_rows(fit_columns(fits[:_LISTED_FITS], None, None)))
            )
        if fit and _spans_runs(client, fit):
            command = printable(f"livefit forecast {shlex.quote(str(fit.stream))}")
            parts.append(
                "this line runs across a refill or another jump, so it is not the present rate; "
                f"`{command}` gives that"
            )
        if len(fits) > _LISTED_FITS:
            parts.append(f"and {counted(len(fits) - _LISTED_FITS, 'more stream')}")
        return "\n\n".join(filter(None, parts))

    report(as_json, result, text)
    if tally.interrupted:
        raise click.ClickException("interrupted; the same command resumes")
    if tally.skips and not tally.added:
        commonest = max(tally.skips.values(), key=lambda lines: lines.count)
        raise click.ClickException(printable(f"every row was skipped: {commonest.message}"))
    if not tally.read and not tally.resumed_after and not tally.live:
        raise click.ClickException("the file holds no rows")


def _spans_runs(client: Client, fit: Fit) -> bool:
    with suppress(Refused):
        return bool(fit.trend and fit.model) and client.fit(str(fit.stream), last="run").n < fit.n
    return False


def reason_lines(tally: Tally) -> Iterator[str]:
    def where(found: LineCount) -> str:
        more = ", …" if found.count > len(found.lines) else ""
        numbers = ", ".join(map(str, found.lines)) + more
        return f" ({tally.unit}{'s' * (found.count > 1)} {numbers})" if found.lines else ""

    for reason, found in tally.skips.items():
        yield f"  {found.count:,} {reason}{where(found)}: {found.message}"
    for kind, found in tally.ignored.items():
        yield f"not data: {found.count:,} {kind}{where(found)}"


def _range_table(tally: Tally, mapping: Mapping) -> str:
    rows = [[name, cell(low, 10), cell(high, 10)] for name, (low, high) in tally.ranges.items()]
    if tally.times:
        rows.insert(0, [" ".join(mapping.time) or "time", *map(time_text, tally.times)])
    return table_text([["column", "lowest", "highest"], *rows]) if rows else ""


def preview(batches: Iterable[Samples], converter: Converter, setup: Setup, as_json: bool) -> None:
    rows: list[dict[str, Any]] = []
    notes: dict[str, None] = {}
    settings: dict[str, dict[str, Any]] = {}
    for samples in batches:
        for output in samples.outputs:
            settings[output.y] = setup.implied(samples, output.y, {}) | setup.given
        notes.update(dict.fromkeys(samples.rows.notes))
        for row in range(min(len(samples.rows.lines), _PREVIEW_ROWS)):
            rows += _parsed(samples, row, converter.mapping)
        if len(rows) >= _PREVIEW_ROWS:
            break
    stored = (f"would store {settings_text(each)}" for each in settings.values() if each)
    remarks = [*notes, *converter.notes, *dict.fromkeys(stored), "dry run: nothing was added"]

    def text() -> str:
        mapping = converter.mapping
        weights = ["weight"] if mapping.weight else []
        y = mapping.y[0] if len(mapping.y) == 1 else "y"
        table = [["line", "stream", "time", *mapping.inputs, y, *weights]]
        for row in rows:
            values = [*row["x"].values(), row["y"], *(row[name] for name in weights)]
            when = cell(row["time"]) if mapping.time or row["time"] else "now"
            numbers = (cell(value, 15) for value in values)
            table.append([str(row["line"]), cell(row["stream"]), when, *numbers])
        skips = [
            f"line {row['line']} is skipped: {row['skipped']}" for row in rows if row["skipped"]
        ]
        return "\n".join([table_text(table), *map(printable, skips + remarks)])

    first = next(iter(settings.values()), setup.given)
    report(as_json, {"rows": rows, "tz": converter.zone, "settings": first, "notes": remarks}, text)


def _parsed(samples: Samples, row: int, mapping: Mapping) -> Iterator[dict[str, Any]]:
    columns = {"": samples.time, **samples.numbers}
    values = {
        name: column.values[row].item()
        for name, column in columns.items()
        if column and (column.faults is None or not column.faults[row])
    }
    key = samples.names.places(row + 1)[row]
    for output in samples.outputs:
        skipped = output.faults is not None and output.faults[row]
        yield {
            "line": int(samples.rows.lines[row]),
            "stream": output.streams[key] or None,
            "time": time_text(values[""]) if "" in values else None,
            "x": {name: values.get(column) for name, column in mapping.inputs.items()},
            "y": values.get(output.y),
            "weight": values.get(mapping.weight) if mapping.weight else None,
            "skipped": explain(samples, output, row, mapping) if skipped else None,
        }
