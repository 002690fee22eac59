"""What every source yields: the cells of the named columns, and an account of all other lines."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import Error
from livefit.values.floats import Floats, Ints
from livefitd.stats.rules import SKIP_REASONS

Faults = NDArray[np.uint8]
"""A `Fault` for each row, or 0."""
PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?"
"""Text that JSON can hold as a number. 007, 12e3 and a long run of digits may be labels."""


class FeedError(Error):
    """A source cannot be read as it was described."""

    code = "feed"


class Fault(IntEnum):
    """Why a row is skipped. Reports use the name, in lower case."""

    explanation: str

    def __new__(cls, code: int, explanation: str = "") -> Self:
        fault = int.__new__(cls, code)
        fault._value_, fault.explanation = code, explanation
        return fault

    MISSING = 1, SKIP_REASONS["missing"]
    INVALID = 2, SKIP_REASONS["invalid"]
    NOT_A_NUMBER = 3, "a value is not a number"
    INEXACT = 4, "float64 would round a whole number; if it is a time, give it as --time"
    BAD_TIME = 5, "the time cannot be read (see --time-format and --time-unit)"
    CLOCK_CHANGE = 6, "a clock change in its zone leaves out this local time, or repeats it"
    AMBIGUOUS = 7, "a value can be read in two ways"
    BAD_NAME = (
        8,
        "a stream's key is empty, undecoded or misformatted, or its name has '*' or is too long",
    )
    RAGGED = 9, "the line has too few or too many fields"
    MALFORMED = 10, "the record cannot be decoded"
    RETAINED = 11, "the broker retained the message, so it is old or was seen before"
    NO_FIT = 12, "the row's stream has no fit yet, or one with inputs that are not being read"
    UNDEFINED = 13, "the fit takes an input as missing or invalid, or a term is undefined for it"
    QUEUED = 14, "the message has no time, and waited at the broker for an unknown while"
    NO_TIME = 15, "the line has no timestamp"
    NO_NUMBER = 16, "the record is neither line protocol nor JSON with a named number"


class Cells(NamedTuple):
    """Whole rows of a table. `names` are apart, since they may be empty or repeat."""

    names: Sequence[str]
    table: pl.DataFrame
    typed: bool = False
    """Whether the source knows its types. If not, every cell is text."""


Whole = Cells | pl.Series
"""Rows with all that they came with: cells, or the text of one JSON object for each."""


class Names(NamedTuple):
    keys: list[tuple[Any, ...]]
    """The distinct values of the columns in the template of the streams' names."""
    of_row: NDArray[np.int32] | None
    """Each row's place in `keys`, unless all share the first."""

    def places(self, count: int) -> NDArray[np.int32]:
        """`of_row` as an array in either case, for `count` rows."""
        return np.zeros(count, np.int32) if self.of_row is None else self.of_row


class RawRows(NamedTuple):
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
    whole: Whole | None = None
    """If the mapping asks for it."""
    names: Names | None = None
    """If the reader has grouped the rows already. Their keys then need no cells."""
    stamps: Ints | pl.Series | None = None
    """Times that the format itself carries, which need no --time: counts or `MISSING`, or cells."""
    stamp_nanoseconds: int = 0
    """Their unit, if the source states it."""
    arrived: Ints | None = None
    """When each message came, or `MISSING` if it may have waited long."""


class Parsed(NamedTuple):
    """Cells as numbers or nanoseconds. A row with a fault has an arbitrary value."""

    values: Floats | Ints
    faults: Faults | None = None
    doubt: str = ""
    """What the first `AMBIGUOUS` cell could mean, and the flag that settles it."""


def text_cells(columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> pl.DataFrame:
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")


def numbered(after: int, count: int) -> Ints:
    return np.arange(after + 1, after + 1 + count, dtype=np.int64)


def mask(condition: pl.Series) -> NDArray[np.bool_]:
    return condition.fill_null(False).to_numpy()


def trimmed(cells: pl.Series) -> pl.Series:
    """Cells as text, without spaces, quotes or the = that keeps Excel from converting them."""
    # Polars takes a name such as ^a$ for a pattern.
    return cells.alias("text").cast(pl.String).str.strip_chars(" \t\n=\"'\xa0\ufeff")
