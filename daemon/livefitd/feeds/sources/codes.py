"""Looks through a whole file for a code such as -9999, before any of its rows is added."""

import math
import shlex
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any

from livefit.errors import shown
from livefitd.feeds import naming
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError
from livefitd.feeds.sources.disk import File
from livefitd.feeds.values.nines import Census, Suspect
from livefitd.feeds.values.nines_glance import may_repeat_in_tables, may_repeat_in_text
from livefitd.feeds.values.numbers import Numbers

Stored = Callable[[str], dict[str, Any]]
"""Gives a stream's settings."""
_WHEN_RESUMED = (
    ". This file was fed before, so its options must stay as they are: give that one to `livefit "
    "configure`, where the output is called y"
)


def refuse_codes(
    file: File, mapping: Mapping, stop: Event, fed_lines: int = 0, stored: Stored = lambda _: {}
) -> None:
    """Asks about a code, unless the options or its stream say what it is, or it was fed before."""
    if not _may_have_codes(file, mapping):
        return
    numbers, columns = Numbers(mapping), {name: Census() for name in mapping.numeric}
    with suppress(FeedError):  # which the feed reports when it gets there
        for rows in file.afresh().rows():
            if stop.is_set():
                return
            names = rows.names or naming.group(rows.cells, mapping)
            for name, column in numbers.read(rows).items():
                columns[name].add(column, names, rows.lines)
    for name, census in columns.items():
        for suspect in census.suspects(is_one_quantity=not mapping.is_automatic):
            if suspect.last_line > fed_lines and not _is_settled(suspect, name, mapping, stored):
                question = _question(suspect, name, census, file.unit, mapping.is_automatic)
                raise FeedError(question + _WHEN_RESUMED * bool(fed_lines))


def _may_have_codes(file: File, mapping: Mapping) -> bool:
    if file.is_parquet:
        tables = (rows.cells[list(mapping.numeric)] for rows in file.afresh().rows())
        return may_repeat_in_tables(tables)
    with suppress(FeedError):
        return may_repeat_in_text(file.blocks())
    return True


def _is_settled(suspect: Suspect, column: str, mapping: Mapping, stored: Stored) -> bool:
    code, rule = suspect.code, mapping.rules[column]
    if math.isfinite(rule.high if code > 0 else rule.low):
        return True
    y, name = (column, "y") if column in mapping.y else (mapping.y[0], column)
    if not (stream := naming.StreamNames(mapping, y)[suspect.key]):  # so its rows are skipped
        return True
    settings = stored(stream)
    markers = settings.get("missing") or []
    bounds = (settings.get("valid") or {}).get(name) or (None, None)
    is_marker = code in (markers.get(name, ()) if isinstance(markers, dict) else markers)
    return is_marker or bounds[code > 0] is not None


def _question(suspect: Suspect, column: str, census: Census, unit: str, is_field: bool) -> str:
    code = f"{suspect.code:.15g}"
    if is_field:  # --missing and --valid would be those of every field
        command = f"livefit configure {shlex.quote(suspect.key[0])}"
        return (
            f"{unit} {suspect.first_line}: {shown(suspect.key[0])} is {code} in {suspect.rows:,} "
            f"rows, far from its other values. If that means no reading, run `{command} --missing "
            f"{code}`; if it is real, `{command} --valid y=LOW:HIGH`. Nothing was added"
        )
    low, high = census.round_range()
    valid = shlex.quote(f"{column}={low:.15g}:{high:.15g}")
    return (
        f"{unit} {suspect.first_line}: {shown(column)} is {code} in {suspect.rows:,} rows, far "
        f"from its other values. If that means no reading, give --missing {code}; for this column "
        f"alone, --missing {shlex.quote(f'{column}={code}')}. If it is real, give a range that "
        f"covers it, such as --valid {valid}. Nothing was added"
    )
