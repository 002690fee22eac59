"""Reads Parquet, a slice at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from livefit.errors import shown
from livefit.frames.series import listed
from livefitd.feeds.formats.json_text import nested
from livefitd.feeds.formats.objects import field_names, path_to
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import Cells, FeedError, RawRows, numbered

MAGIC = b"PAR1"
_SLICE_CELLS = 3_000_000


def read_parquet(path: Path, mapping: Mapping) -> Iterator[tuple[RawRows, float]]:
    """Each slice, with the fraction of the file that has been read."""
    scan = pl.scan_parquet(path, glob=False)
    outline = _outline(pl.Struct(_collect(scan.head(0)).schema))
    total, paths = _collect(scan.select(pl.len())).item(), {}
    for column in mapping.columns:
        if not (keys := path_to(outline, column)):
            present = listed(field_names(outline))
            raise FeedError(f"there is no column {shown(column)}, only {present}")
        paths[column] = list(map(str, keys))
    tops = set(outline) if mapping.whole else {keys[0] for keys in paths.values()}
    scan = scan.select(pl.nth([at for at, name in enumerate(outline) if name in tops]))
    heading = paths[mapping.time[0]][-1] if mapping.time else ""
    size = _SLICE_CELLS // max(len(paths), len(tops))
    for after in range(0, total, size):
        table = _collect(scan.slice(after, size))
        cells = pl.DataFrame({name: _plain(nested(table, keys)) for name, keys in paths.items()})
        end = after + table.height
        whole = Cells(table.columns, table, typed=True) if mapping.whole else None
        lines = numbered(after, table.height)
        yield RawRows(cells, lines, end, time_heading=heading, whole=whole), end / total


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FeedError(f"the file cannot be read as Parquet: {error}") from None


def _outline(kind: Any) -> Any:
    """A dict nested like this Polars type, so that columns are found as in JSON."""
    return {f.name: _outline(f.dtype) for f in kind.fields} if isinstance(kind, pl.Struct) else None


def _plain(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_nested() or kind in (pl.Binary, pl.Duration):
        raise FeedError(f"{shown(column.name)} holds {kind}, which is no number, time or text")
    return column if kind.is_numeric() or kind in (pl.Date, pl.Datetime) else column.cast(pl.String)
