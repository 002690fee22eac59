"""Makes each row's stream name from the template."""

from typing import Any

import polars as pl

from livefit.errors import Refused
from livefitd.feeds.mapping import TOPIC, TOPIC_LEVEL, Mapping
from livefitd.feeds.raw import Names, trimmed

UNDECODED = "\ufffd"
_REMEMBERED_NAMES = 1 << 18


def group(cells: pl.DataFrame, mapping: Mapping) -> Names:
    if not mapping.keys:
        return Names([()], None)
    columns = (cells[name] for name in mapping.keys)
    # Times keep their type, since Polars and Python write them differently.
    keys = pl.DataFrame(
        {f"key{at}": c if c.dtype.is_temporal() else trimmed(c) for at, c in enumerate(columns)}
    )
    distinct = keys.unique(maintain_order=True)
    numbered = distinct.with_row_index()
    places = keys.join(numbered, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return Names(distinct.rows(), places["index"].cast(pl.Int32).to_numpy())


class StreamNames(dict[tuple[Any, ...], str]):
    """The stream of one output for each key of `Names`, or "" if that makes no valid name."""

    def __init__(self, mapping: Mapping, y: str) -> None:
        self._template, self._y, self._fields = mapping.template, y, []
        for field in mapping.template.keys:
            column = mapping.key_column(field)
            level = TOPIC_LEVEL.fullmatch(field) if column == TOPIC else None
            self._fields.append((field, mapping.keys.index(column), level and level[1]))

    def __missing__(self, key: tuple[Any, ...]) -> str:
        try:
            values = {f: key[at].split("/")[int(n)] if n else key[at] for f, at, n in self._fields}
            stream = self._template.name(self._y, values)
        except (IndexError, Refused):
            stream = ""
        if len(self) == _REMEMBERED_NAMES:
            self.clear()
        return self.setdefault(key, "" if UNDECODED in stream else stream)
