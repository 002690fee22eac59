"""Makes each row's stream name from the template."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import Refused
from livefitd.feeds.mapping import TOPIC, TOPIC_LEVEL, Mapping
from livefitd.feeds.raw import trimmed

UNDECODED = "\ufffd"


class Names(NamedTuple):
    keys: list[tuple[Any, ...]]
    """The distinct values of the columns in the template."""
    of_row: NDArray[np.int32] | None
    """Each row's place in `keys`, unless all share the first."""

    def places(self, count: int) -> NDArray[np.int32]:
        """`of_row` as an array in either case, for `count` rows."""
        return np.zeros(count, np.int32) if self.of_row is None else self.of_row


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


def stream_names(mapping: Mapping, y: str, names: Names) -> list[str]:
    """The stream of each of `names.keys`, or "" where its values make no valid name."""
    fields = []
    for field in mapping.template.keys:
        column = mapping.key_column(field)
        level = TOPIC_LEVEL.fullmatch(field) if column == TOPIC else None
        fields.append((field, mapping.keys.index(column), level and level[1]))

    def name(key: tuple[Any, ...]) -> str:
        try:
            values = {f: key[at].split("/")[int(n)] if n else key[at] for f, at, n in fields}
            stream = mapping.template.name(y, values)
        except (IndexError, Refused):
            return ""
        return "" if UNDECODED in stream else stream

    return list(map(name, names.keys))
