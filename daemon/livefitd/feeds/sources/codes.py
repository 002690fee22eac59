"""Looks through a file for a code such as -9999 or -200, before it is added."""

import math
import shlex
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np

from livefit.errors import shown
from livefitd.feeds import naming
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError
from livefitd.feeds.samples import Samples
from livefitd.feeds.sources.disk import File
from livefitd.feeds.values.census import Census, Suspect
from livefitd.feeds.values.glance import Extremes, may_repeat_in_tables, may_repeat_in_text
from livefitd.feeds.values.numbers import Numbers
from livefitd.stats.rules import ColumnRule

Stored = Callable[[str], dict[str, Any]]
"""Gives a stream's settings."""
SMALL_BYTES = 4 << 20
"""A census of a file up to this size takes less time than the command takes to start."""
_WHEN_RESUMED = (
    ". This file has been fed in part, so its options must stay as they are: give that one to "
    "`livefit configure`, where the output is called y"
)


class CodeGuard:
    """Asks about a code, unless the options or its stream say what it is, or it was fed before.

    A census parses the whole file once more. So a large file gets one only if its text repeats a
    code of nines, or once a batch on its way to the daemon looks suspect.
    """

    def __init__(
        self,
        file: File,
        mapping: Mapping,
        stop: Event,
        fed_lines: int = 0,
        stored: Stored = lambda _: {},
    ) -> None:
        self._file, self._mapping, self._stop, self._stored = file, mapping, stop, stored
        self._fed_lines = fed_lines
        self._watched = {name: Extremes() for name in mapping.numeric}

    def check_file(self) -> None:
        if self._file.path.stat().st_size <= SMALL_BYTES or _may_repeat_nines(
            self._file, self._mapping
        ):
            self._take_census(has_added=False)

    def check_batch(self, samples: Samples, *, has_added: bool) -> None:
        for name, extremes in self._watched.items():
            values, faults, _ = samples.numbers[name]
            good = values if faults is None else values[faults == 0]
            if extremes.may_hold_code(np.asarray(good, np.float64)):
                self._take_census(has_added=has_added)
                break

    def _take_census(self, *, has_added: bool) -> None:
        file, mapping, self._watched = self._file, self._mapping, {}
        numbers, columns = Numbers(mapping), {name: Census() for name in mapping.numeric}
        with suppress(FeedError):  # which the feed reports when it gets there
            for rows in file.afresh().rows():
                if self._stop.is_set():
                    return
                names = rows.names or naming.group(rows.cells, mapping)
                for name, column in numbers.read(rows).items():
                    columns[name].add(column, names, rows.lines)
        for name, census in columns.items():
            for suspect in census.suspects(is_one_quantity=not mapping.is_automatic):
                is_new = suspect.last_line > self._fed_lines
                if is_new and not _is_settled(suspect, name, mapping, self._stored):
                    text = _question(suspect, name, census, file.unit, mapping.is_automatic)
                    text += "" if has_added else ". Nothing was added"
                    raise FeedError(text + _WHEN_RESUMED * bool(has_added or self._fed_lines))


def _may_repeat_nines(file: File, mapping: Mapping) -> bool:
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
    y, name = (column, "y") if column in mapping.y else (mapping.y[0], mapping.input_of(column))
    if not (stream := naming.StreamNames(mapping, y)[suspect.key]):  # so its rows are skipped
        return True
    settings = stored(stream)
    markers = settings.get("missing") or []
    bounds = (settings.get("valid") or {}).get(name) or (None, None)
    markers = markers.get(name, ()) if isinstance(markers, dict) else markers
    is_marker = code in ColumnRule(tuple(markers)).numbers()
    return is_marker or bounds[code > 0] is not None


def _question(suspect: Suspect, column: str, census: Census, unit: str, is_field: bool) -> str:
    code = repr(suspect.code).removesuffix(".0")
    if is_field:  # --missing and --valid would be those of every field
        command = f"livefit configure {shlex.quote(suspect.key[0])}"
        return (
            f"{unit} {suspect.first_line}: {shown(suspect.key[0])} is {code} in {suspect.rows:,} "
            f"rows, far from its other values. If that means no reading, run `{command} --missing "
            f"{code}`; if it is real, `{command} --valid y=LOW:HIGH`"
        )
    low, high = census.round_range()
    valid = shlex.quote(f"{column}={low:.15g}:{high:.15g}")
    return (
        f"{unit} {suspect.first_line}: {shown(column)} is {code} in {suspect.rows:,} rows, far "
        f"from its other values. If that means no reading, give --missing {code}; for this column "
        f"alone, --missing {shlex.quote(f'{column}={code}')}. If it is real, give a range that "
        f"covers it, such as --valid {valid}"
    )
