"""Reads dates and times that are written as text."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livefit.errors import BadRequest, shown
from livefit.values.floats import Ints
from livefit.values.times import EARLIEST, LATEST, MISSING, SECOND
from livefitd.feeds.raw import mask

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
}
_DAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
COMPACT = rf"^{_DAY}(?:\d\d){{0,3}}$"
"""Digits such as 202401311200. As Unix time they would lie in the 1970s or after 2030."""

# Each brings one more spelling to the form that `_PARTS` reads.
_REWRITES = (
    (r"^\[(.*)\]$", "${1}"),
    (r"\s+", " "),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"^([a-z]+ \d\d?) (\d\d?:.*) (\d{4})$", "${1} ${3} ${2}"),  # the `date` command
    (r"^(\d{4})(\d\d)(\d\d)[t _-]?(\d\d)$", "${1}-${2}-${3} ${4}:00"),
    (r"^(\d{4})(\d\d)(\d\d)[t _-]?(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3} ${4}:${5}:${6}"),
    (r"^(\d{4})(\d\d)(\d\d)[t _-]?(\d\d)(\d\d)", "${1}-${2}-${3} ${4}:${5}"),
    (r"^(\d{4})(\d\d)(\d\d)($| )", "${1}-${2}-${3}${4}"),
    (r"[ t]00:00:00 (\d\d?:)", " ${1}"),  # a spreadsheet's date column, then its time column
)
_PARTS = (
    r"^(?P<a>\d{4}|\d\d?|[a-z]{3,9})[-/. ]+(?P<b>\d\d?|[a-z]{3,9})[-/., ]+(?P<c>\d{4}|\d\d?)\.?"
    r"(?:[t ,_:@-]+(?P<hour>\d\d?)[-:. ](?P<minute>\d\d?)"
    r"(?:[-:. ](?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?P<zone>[a-z]{1,5})?"
    r" ?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?(?: [a-z]{3,5})?)?)?$"
)
_SHAPE = re.compile(
    r"(\d{4}|\d\d?)([-/.])\d\d?[-/.](\d{4}|\d\d?)"
    r"(?:(,? |T)\d\d?([:.])\d\d([:.]\d\d(\.\d+)?)?( ?[AP]M)?( ?(?:Z|[-+]\d\d:?\d\d))?)?"
)


class Stamps(NamedTuple):
    values: Ints
    """Nanoseconds, or `MISSING`."""
    local: NDArray[np.bool_]
    """Which have no zone, and hold a wall clock's reading."""
    unsure: NDArray[np.bool_]
    doubt: str = ""

    def patched(self, rows: NDArray[np.bool_], other: "Stamps") -> "Stamps":
        """With `other` written over the given rows."""
        self.values[rows], self.local[rows], self.unsure[rows] = other[:3]
        return self._replace(doubt=self.doubt or other.doubt)


class Dates:
    """Reads the times of one source, and learns whether the day or the month comes first."""

    def __init__(self) -> None:
        self.day_first: bool | None = None
        self.names_zones = False
        """Whether a time has had a zone such as EST. It is read as a wall clock's."""

    def read(self, texts: pl.Series) -> Stamps:
        """Rows that are shaped like the first take a path that is ten times faster."""
        first = texts[int(texts.is_not_null().arg_max() or 0)] or ""
        form = format_of(first, self.day_first)
        if not form or "%y" in form:
            return self._read_any(texts)
        stamps = with_format(texts, form)
        others = (stamps.values == MISSING) | mask(texts.str.len_bytes() != len(first))
        if others.any():
            return stamps.patched(others, self._read_any(texts.filter(others)))
        return stamps

    def _read_any(self, texts: pl.Series) -> Stamps:
        text = pl.first().str.normalize("NFKC").str.to_lowercase()
        for pattern, replacement in _REWRITES:
            text = text.str.replace_all(pattern, replacement)
        parts = texts.to_frame().select(text.str.extract_groups(_PARTS)).to_series().struct.unnest()
        a, b = (parts[name].cast(pl.Int32, strict=False) for name in "ab")
        year_first, year_last = (parts[name].str.len_bytes() == 4 for name in "ac")
        year_first &= a.is_not_null()
        needs_order = year_last & (a <= 31) & (b <= 31)
        if self.day_first is None:
            by_day = (needs_order & (a > 12) & (b <= 12)).any()
            if by_day != (needs_order & (b > 12) & (a <= 12)).any():
                self.day_first = by_day
        named_zone = parts["sign"].is_null() & ~parts["zone"].is_in(["z", "ut", "utc", "gmt"])
        self.names_zones |= named_zone.any()
        doubts = {
            "has a two-digit year": ~year_first & ~year_last,
            "could have the day or the month first": needs_order & (self.day_first is None),
        }
        unsure, doubt = np.zeros(len(texts), np.bool_), ""
        for cause, found in doubts.items():
            unsure |= (rows := mask(found))
            if rows.any() and not doubt:
                doubt = _advice(texts[int(rows.argmax())], cause)
        local = mask(parts["sign"].is_null() & (parts["zone"].is_null() | named_zone))
        return Stamps(_assemble(parts, bool(self.day_first)), local, unsure, doubt)


def _assemble(parts: pl.DataFrame, day_first: bool) -> Ints:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    def month(name: str) -> pl.Expr:
        return number(name).fill_null(pl.col(name).replace_strict(_MONTHS, default=None))

    year_first = number("a") > 31
    day_leads = number("b").is_null() | (number("a").is_not_null() & day_first)
    date = pl.format(
        "{}-{}-{}",
        pl.when(year_first).then("a").otherwise("c"),
        pl.when(year_first | day_leads).then(month("b")).otherwise(month("a")),
        pl.when(year_first).then("c").when(day_leads).then("a").otherwise("b"),
    ).str.to_date("%Y-%m-%d", strict=False)
    hour, minute, second, zone_hour, zone_minute = (
        number(name).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half")
    possible = (minute < 60) & (second <= 60) & (hour * 3600 + minute * 60 + second <= 86_400)
    possible &= (half.is_null() | (hour <= 12)) & (zone_hour <= 14) & (zone_minute < 60)
    # One digit after two-digit fields is the mark of a line that was cut short.
    padded = pl.any_horizontal(pl.col("a", "b", "c", "hour", "minute").str.contains(r"^0\d"))
    possible &= ~(padded & (pl.coalesce("second", "minute").str.len_bytes() == 1)).fill_null(False)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.str.starts_with("p"))
    offset = (zone_hour * 60 + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = date.cast(pl.Int64) * 86_400 + (hour * 60 + minute - offset) * 60 + second
    fraction = pl.col("fraction").str.head(9).str.pad_end(9, "0").cast(pl.Int64, strict=False)
    possible &= seconds.is_between(EARLIEST // SECOND, LATEST // SECOND - 1)
    values = pl.when(possible).then(seconds * SECOND + fraction.fill_null(0)).otherwise(MISSING)
    return parts.select(values).to_series().to_numpy(writable=True)


def with_format(texts: pl.Series, form: str) -> Stamps:
    """Reads by a strftime format."""
    given, form = form, form.replace(".%f", "%.f")
    if ",%f" in form:
        texts, form = texts.str.replace(r",(\d+[^,]*)$", ".${1}"), form.replace(",%f", "%.f")
    if packed := re.search(r"(?:^| )%H%M(%S)?$", form):
        # Loggers write 01:30 as the number 130, which would be read as 13:00.
        digits = 6 if packed[1] else 4
        texts = texts.str.replace(r"(\d+)$", "00000${1}")
        texts = texts.str.replace(rf"\b0+(\d{{{digits}}})$", "${1}")
    if re.search("%[HI]", form) and "%M" not in form:
        texts, form = texts + " 00", form + " %M"
    form = re.sub("%:?z", "%#z", form)
    try:
        # Nanoseconds wrap around silently, so the range is checked in microseconds.
        coarse = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        values = nanoseconds(coarse)
        if "%.f" in form and texts.str.contains(r"\.\d{7}").any():
            fine = texts.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
            values = np.where(values == MISSING, MISSING, nanoseconds(fine))
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise BadRequest(f"--time-format {shown(given)} cannot be used: {cause}") from None
    local = np.full(len(values), not re.search("%#z|%s|%\\+|Z$(?<!%Z)", form))
    return Stamps(values, local, np.zeros(len(values), np.bool_))


def nanoseconds(moments: pl.Series) -> Ints:
    """A column of datetimes, with `MISSING` for those outside the years that livefit holds."""
    scale = {"ms": 10**6, "us": 1000, "ns": 1}[getattr(moments.dtype, "time_unit", "us")]
    counts = moments.to_physical().fill_null(MISSING).to_numpy()
    inside = (counts >= EARLIEST // scale) & (counts <= LATEST // scale)
    return np.where(inside, counts * scale, MISSING)


def format_of(text: str, day_first: bool | None) -> str | None:
    """The strftime format of a time that is written in digits, in one of the common ways."""
    if not (shape := _SHAPE.fullmatch(text)):
        return None
    first, mark, last, gap, colon, seconds, fraction, half, zone = shape.groups("")
    if len(first) == 4:
        fields = ["%Y", "%m", "%d"]
    elif day_first is None:
        return None
    else:
        fields = [*(["%d", "%m"] if day_first else ["%m", "%d"]), "%Y" if len(last) == 4 else "%y"]
    clock = gap and f"{gap}{'%I' if half else '%H'}{colon}%M"
    clock += (seconds and f"{seconds[0]}%S") + (fraction and ".%f") + (half and f"{half[:-2]}%p")
    return mark.join(fields) + clock + (zone if zone.endswith("Z") else re.sub(r"\S+", "%z", zone))


def _advice(text: str, cause: str) -> str:
    forms = [format_of(text, day_first) for day_first in (True, False)]
    examples = " or ".join(f"'{form}'" for form in forms if form) or "'%d-%b-%y %H:%M:%S'"
    return f"{shown(text)} {cause}; give --time-format, such as {examples}"
