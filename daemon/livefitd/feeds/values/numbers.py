"""Reads a column of numbers as people and loggers write them."""

import re

import numpy as np
import polars as pl

from livefit.errors import shown
from livefit.values.floats import Floats
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import Fault, Faults, FeedError, Parsed, RawRows, mask, trimmed
from livefitd.stats.rules import ColumnRule

EXACT_INTEGERS = 2.0**53
NO_READING = (
    r"(?i)^(|-+|\?|n/?a|n\.a\.|[-+]?nan|nat|null|none|nil|unavailable|unknown|undefined|missing"
    r"|[-+]?inf(inity)?|ovf|#n/?[avb]|#[\w/]+[!?])$"
)
_UNIT = (
    r"^(?:.*[\d.]) ?(%|% ?RH|[°*]? ?[CF]|°|K|[mk]?[VAW]|k?Wh|[hk]?Pa|m?bar|psi|pp[mb]|lu?x"
    r"|[mck]?m|[mk]?g|k?Hz|m/s|km/h|dBm?|rpm|m?s|[uμ]g/m3)$"
)
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_NEITHER_0_NOR_1 = r"^[-+]?[\d.,]*([2-9]|[\d.,]1|1\d)"
_OTHER = {".": ",", ",": "."}


def _written_with(mark: str) -> str:
    """The pattern of a number with this decimal mark, whose thousands may be grouped."""
    group, point = f"[{_OTHER[mark]} '\u2019]", re.escape(mark)
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"


def is_unit(text: str) -> bool:
    """Whether this is a common unit, or anything in brackets."""
    return (
        re.fullmatch(r"[(\[].*[)\]]", text) is not None or re.match(_UNIT, f"1{text}") is not None
    )


def shows_decimal_comma(text: str) -> bool:
    """Whether this is a number whose comma cannot be a thousands separator."""
    text = text.strip()
    return "," in text and [mark for mark in ".," if re.match(_written_with(mark), text)] == [","]


def shows_decimal_commas(texts: pl.Series) -> bool:
    """Whether any text of a column does, with or without a unit."""
    texts = trimmed(texts.filter(texts.str.contains(",", literal=True)))
    texts = texts.str.replace(r"(\d) ?[^\d.,]+$", "${1}")
    return (texts.str.contains(_written_with(",")) & ~texts.str.contains(_written_with("."))).any()


class Numbers:
    """Reads the numeric columns of one source, and learns their decimal marks and units."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._marks = dict.fromkeys(mapping.numeric, mapping.decimal) if mapping.decimal else {}
        self._units: dict[str, str] = {}
        self._mixed: set[str] = set()
        """The columns that have shown both decimal marks."""
        self._measured: set[str] = set()
        """Those that have shown a number other than 0 and 1, among which `true` is a fault."""

    @property
    def notes(self) -> list[str]:
        commas = [shown(name) for name, mark in self._marks.items() if mark == ","]
        units = [f"{shown(name)} is in {unit}" for name, unit in self._units.items() if unit]
        return [*([f"decimal commas in {', '.join(commas)}"] if commas else []), *units]

    def learn_from(self, other: "Numbers") -> bool:
        known, self._marks = self._marks, other._marks | self._marks
        return known != self._marks

    def read(self, rows: RawRows) -> dict[str, Parsed]:
        columns = {name: self._plain(name, rows) for name in self._mapping.numeric}
        # Every column is seen before any is read, since one can settle the mark of another.
        texts = {name: self._learn(name, rows.cells[name]) for name in columns if not columns[name]}
        return {
            name: self._screen(name, column or self._from_text(name, texts[name], rows), rows)
            for name, column in columns.items()
        }

    def _plain(self, name: str, rows: RawRows) -> Parsed | None:
        """The column, if it holds nothing but numbers in the usual notation."""
        cells = rows.cells[name]
        if cells.dtype.is_temporal() or cells.dtype.is_nested():
            raise FeedError(f"{shown(name)} holds {cells.dtype}, not numbers; a time is for --time")
        is_text = cells.dtype == pl.String
        if is_text and self._marks.get(name) != ".":
            return None
        floats = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)
        if floats.null_count() > cells.null_count():
            return None
        values = floats.to_numpy()
        return Parsed(values, _faults_of(values, cells))

    def _learn(self, name: str, cells: pl.Series) -> pl.Series:
        """The cells without their unit, having noted the decimal mark that most of them show."""
        texts = trimmed(cells)
        if name not in self._measured and texts.str.contains(_NEITHER_0_NOR_1).any():
            self._measured.add(name)
        if texts.str.contains(r"[^\d.,+-]").any():
            texts = texts.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
            texts = texts.str.replace(r"(\d)[dD]([-+]\d+)$", "${1}e${2}")  # Fortran
            texts = texts.str.replace(r"^([-+]) +", "${1}")
            if name in self._mapping.x and name not in self._measured:
                texts = texts.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
        if name not in self._units and len(some := texts.filter(texts.str.contains(r"^[-+]?\d"))):
            self._units[name] = some.head(1000).str.extract(_UNIT).fill_null("").mode().sort()[0]
        if unit := self._units.get(name):
            texts = texts.str.strip_suffix(unit).str.strip_chars_end()
        if self._mapping.has_topics and name not in self._marks:
            # Each sensor has its own habits, so one message says nothing about the next.
            pointed = texts.str.replace(",", ".", literal=True)
            return pointed.zip_with(~texts.str.contains(_written_with(".")), texts)
        if name not in self._marks:
            point, comma = (texts.str.contains(_written_with(mark)).sum() for mark in ".,")
            if point != comma:
                self._marks[name] = "." if point > comma else ","
        return texts

    def _from_text(self, name: str, texts: pl.Series, rows: RawRows) -> Parsed:
        marks = {self._marks[name]} if name in self._marks else set(self._marks.values())
        known = marks.pop() if len(marks) == 1 else None
        mark = known or "."
        digits = texts
        if texts.str.contains(f"[{_OTHER[mark]} '\u2019]").any():
            digits = texts.str.replace_all(f"[{_OTHER[mark]} '\u2019]", "")
            digits = digits.set(~texts.str.contains(_written_with(mark)).fill_null(False), None)
        if mark == ",":
            digits = digits.str.replace(",", ".", literal=True)
        floats = digits.cast(pl.Float64, strict=False)
        values = floats.to_numpy()
        faults = _faults_of(values, digits)
        faults = np.zeros(len(values), np.uint8) if faults is None else faults
        if floats.null_count():
            faults[mask(floats.is_null() & ~texts.str.contains(NO_READING))] = Fault.NOT_A_NUMBER
            if texts.filter(floats.is_null()).str.contains(_written_with(_OTHER[mark])).any():
                self._mixed.add(name)
        for doubted in self._doubted_marks(name, known, rows):
            unsure = texts.str.contains(EITHER_WAY) & texts.str.contains(doubted, literal=True)
            faults[mask(unsure)] = Fault.AMBIGUOUS
        if markers := self._mapping.rules[name].markers:
            faults[mask(texts.is_in(markers))] = Fault.MISSING
        if not len(doubts := np.flatnonzero(faults == Fault.AMBIGUOUS)):
            return Parsed(values, faults)
        doubt = (
            f"{shown(texts[int(doubts[0])])} in {shown(name)} could have a decimal mark or a "
            "thousands separator; give the decimal mark with --decimal . or --decimal ,"
        )
        return Parsed(values, faults, doubt)

    def _doubted_marks(self, name: str, known: str | None, rows: RawRows) -> str:
        """The marks that, before three digits, could be decimal or group thousands."""
        if not known:
            return ".," if rows.prefers_comma else ","
        return _OTHER[known] if name in self._mixed and not self._mapping.decimal else ""

    def _screen(self, name: str, column: Parsed, rows: RawRows) -> Parsed:
        """Applies --missing and --valid."""
        if (rule := self._mapping.rules[name]) == ColumnRule():
            return column
        values, kind = column.values, rows.cells[name].dtype
        faults = np.zeros(len(values), np.uint8) if column.faults is None else column.faults
        # Rounded as the column's type rounds them: no Float32 equals 0.1.
        given = pl.Series([rule.low, rule.high, *rule.numbers()], dtype=pl.Float64)
        low, high, *markers = given.cast(kind) if kind.is_float() else given
        faults[(faults == 0) & np.isin(values, markers)] = Fault.MISSING
        faults[(faults == 0) & ((values < low) | (values > high))] = Fault.INVALID
        return column._replace(faults=faults)


def _faults_of(values: Floats, cells: pl.Series) -> Faults | None:
    if values.min(initial=0) > -EXACT_INTEGERS and values.max(initial=0) < EXACT_INTEGERS:
        return None
    finite = np.isfinite(values)
    faults = np.where(finite, 0, Fault.MISSING).astype(np.uint8)
    if not cells.dtype.is_float():
        large = np.flatnonzero(finite & (np.abs(values) >= EXACT_INTEGERS))
        wholes = cells.gather(large).cast(pl.Int128, strict=False)
        rounded = wholes.cast(pl.Float64).cast(pl.Int128, strict=False)
        faults[large[mask(wholes != rounded)]] = Fault.INEXACT
    return faults
