"""Names the columns that go out, so that none hides another."""

from collections.abc import Container, Iterable
from itertools import count

import polars as pl

from livefitd.feeds.raw import Cells

Added = dict[str, pl.Series]
"""The columns that a row gains."""


def free_names(wanted: Iterable[str], taken: Container[str]) -> list[str]:
    """Each name, or if it is taken the first free one of NAME_2, NAME_3, …"""
    return [
        next(new for n in count(2) if (new := f"{name}_{n}") not in taken)
        if name in taken
        else name
        for name in wanted
    ]


def named_columns(whole: Cells) -> dict[str, pl.Series]:
    """Separators at the end of every line make no columns."""
    pairs = list(zip((name.strip() for name in whole.names), whole.table, strict=True))
    while any(whole.names) and not pairs[-1][0] and pairs[-1][1].null_count() == whole.table.height:
        pairs.pop()
    columns: dict[str, pl.Series] = {}
    given = {name for name, _ in pairs}
    for at, (name, cells) in enumerate(pairs, 1):
        if not name or name in columns:
            [name] = free_names([name or f"column_{at}"], given | set(columns))
        columns[name] = cells.bin.encode("base64") if cells.dtype == pl.Binary else cells
    return columns
