"""What every source yields: the cells of the named columns, and an account of all other lines."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import Error
from livefit.values.floats import Floats, Ints
from livefitd.stats.rules import SKIP_REASONS

Faults = NDArray[np.uint8]
"""A `Fault` for each row, or 0."""


class FeedError(Error):
    """A source cannot be read as it was described."""

    code = "feed"


class Fault(IntEnum):
    """Why a row is skipped. Reports use the name, in lower case."""

    MISSING = 1
    INVALID = 2
    NOT_A_NUMBER = 3
    INEXACT = 4
    BAD_TIME = 5
    CLOCK_CHANGE = 6
    AMBIGUOUS = 7
    BAD_NAME = 8
    RAGGED = 9
    MALFORMED = 10
    RETAINED = 11


EXPLANATIONS = {
    Fault.MISSING: SKIP_REASONS["missing"],
    Fault.INVALID: SKIP_REASONS["invalid"],
    Fault.NOT_A_NUMBER: "a value is not a number",
    Fault.INEXACT: "float64 would round a whole number; if it is a time, give it as --time",
    Fault.BAD_TIME: "the time cannot be read (see --time-format and --time-unit)",
    Fault.CLOCK_CHANGE: "a clock change in --tz leaves out this local time, or repeats it",
    Fault.AMBIGUOUS: "a value can be read in two ways",
    Fault.BAD_NAME: "the stream's name would be too long, or a key in it is empty, "
    "does not suit its format, or holds '*' or undecoded bytes",
    Fault.RAGGED: "the line has too few or too many fields",
    Fault.MALFORMED: "the record cannot be decoded",
    Fault.RETAINED: "the broker retained the message, so it is old or was seen before",
}


class Rows(NamedTuple):
    cells: pl.DataFrame
    """One column for each that the mapping names: text, unless the source knows the type."""
    lines: Ints
    """Where each row starts, ascending from 1. A source without lines counts its records."""
    end: int
    """The last line that is accounted for."""
    faults: Faults | None = None
    ignored: Sequence[tuple[str, int]] = ()
    """The kind and number of each line that holds no data."""
    notes: Sequence[str] = ()
    """What the reader decided, for the summary."""
    prefers_comma: bool = False
    """Whether the source is of a kind that often has decimal commas."""
    time_heading: str = ""
    """The source's own name for the first --time column, which may state a unit."""


class Column(NamedTuple):
    """Cells as numbers or nanoseconds. A row with a fault has an arbitrary value."""

    values: Floats | Ints
    faults: Faults | None = None
    doubt: str = ""
    """What the first `AMBIGUOUS` cell could mean, and the flag that settles it."""


def text_cells(columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> pl.DataFrame:
    by_column = zip(*rows, strict=True) if rows else [()] * len(columns)
    return pl.DataFrame(
        {
            name: pl.Series(cells, dtype=pl.String)
            for name, cells in zip(columns, by_column, strict=True)
        }
    )


def numbered(after: int, count: int) -> Ints:
    return np.arange(after + 1, after + 1 + count, dtype=np.int64)


def mask(condition: pl.Series) -> NDArray[np.bool_]:
    return condition.fill_null(False).to_numpy()


def trimmed(cells: pl.Series) -> pl.Series:
    """Cells as text, without spaces, quotes or the = that keeps Excel from converting them."""
    # Polars takes a name such as ^a$ for a pattern.
    return cells.alias("text").cast(pl.String).str.strip_chars(" \t\n=\"'\xa0\ufeff")
