"""Reads lines that label each value, such as `temp:21.5,rh:40` or `t=3 volts=4.9`."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from livefitd.feeds.formats.chunks import Chunk
from livefitd.feeds.formats.fields import COMMENT, STARTS_NUMBER
from livefitd.feeds.formats.objects import UNPARSED, json_texts
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import PLAIN_NUMBER, Fault, RawRows, mask, numbered

_VALUE = r'("[^"]*"|\d+[-/.]\d+[-/.]\d+ \d+:[^\s,;|]+|[^\s,;|]+(?:,\d+\b)?)'
_PAIR = re.compile(rf"([^\W\d][\w.]*(?: ?[(\[][^)\]]*[)\]])?)\s*[:=]\s*{_VALUE}")


def _label(column: str) -> str:
    name = re.sub(r"[^\w\s]", lambda found: pl.escape_regex(found[0]), column)
    return rf"(?i)(?:^|[^\w.]){name}(?: ?[(\[][^)\]]*[)\]])?\s*[:=]\s*"


def has_pairs(lines: list[str], mapping: Mapping) -> bool:
    texts = pl.Series(lines, dtype=pl.String)
    found = texts.str.contains(_label(mapping.telltales[0]) + STARTS_NUMBER)
    for column in (*mapping.x, *mapping.time, *mapping.keys):
        found &= texts.str.contains(_label(column))
    return bool((found & ~texts.str.contains(f"^{COMMENT}")).any())


def _fields(line: str) -> dict[str, Any]:
    """Every labelled value, and the line itself if they are not all of it."""
    pairs = _PAIR.findall(line)
    fields: dict[str, Any] = {
        label: msgspec.Raw(text) if re.fullmatch(PLAIN_NUMBER, text) else text.strip('"')
        for label, text in pairs
    }
    if len(fields) < len(pairs) or _PAIR.sub("", line).strip(" \t,;|"):
        fields[UNPARSED] = line
    return fields


class Pairs:
    def __init__(self, mapping: Mapping) -> None:
        self._keeps_whole = mapping.whole
        self._labels = {column: _label(column) for column in mapping.columns}

    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        lines, numbers = chunk.lines, numbered(chunk.after, chunk.count)
        counts = np.array([lines.str.count_matches(label) for label in self._labels.values()])
        used = counts.any(axis=0) & ~mask(lines.str.contains(f"^{COMMENT}"))
        lines = lines.filter(used)
        cells = {name: lines.str.extract(label + _VALUE) for name, label in self._labels.items()}
        # A label twice means that two lines ran together, or that it ends a longer label too.
        faults = np.where(counts.max(axis=0)[used] > 1, Fault.RAGGED, 0).astype(np.uint8)
        ignored = [("without these labels", line) for line in numbers[~used].tolist()]
        rows = RawRows(
            pl.DataFrame(cells), numbers[used], chunk.after + chunk.count, faults, ignored
        )
        whole = json_texts(map(_fields, lines)) if self._keeps_whole else None
        yield rows._replace(whole=whole), chunk.without(chunk.count)
