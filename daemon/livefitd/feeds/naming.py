"""Makes each row's stream name from the template."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values.names import check_stream_name
from livefitd.feeds.mapping import PLACEHOLDER, TOPIC, TOPIC_LEVEL, Mapping
from livefitd.feeds.rows import trimmed

UNDECODED = "\ufffd"


class Names(NamedTuple):
    keys: list[tuple[str, ...]]
    """The distinct values of the columns in the template."""
    of_row: NDArray[np.int32] | None
    """Each row's place in `keys`, unless all share the first."""


def group(cells: pl.DataFrame, mapping: Mapping) -> Names:
    if not mapping.keys:
        return Names([()], None)
    keys = pl.DataFrame(
        {f"key{at}": trimmed(cells[name]).fill_null("") for at, name in enumerate(mapping.keys)}
    )
    distinct = keys.unique(maintain_order=True)
    places = keys.join(
        distinct.with_row_index(), on=keys.columns, how="left", maintain_order="left"
    )
    return Names(distinct.rows(), places["index"].cast(pl.Int32).to_numpy())


def stream_name(mapping: Mapping, y: str, key: tuple[str, ...]) -> str | None:
    """None if these values make no valid name."""

    def fill(found: re.Match[str]) -> str:
        if found[1] == "y":
            return y
        column = mapping.key_column(found[1])
        value = key[mapping.keys.index(column)]
        if column == TOPIC and (level := TOPIC_LEVEL.fullmatch(found[1])) and level[1]:
            value = value.split("/")[int(level[1])]
        if not value or UNDECODED in value:
            raise LookupError
        return value.replace("\xa0", " ").rstrip("\0")

    try:
        return check_stream_name(PLACEHOLDER.sub(fill, mapping.stream))
    except (LookupError, Refused):
        return None
