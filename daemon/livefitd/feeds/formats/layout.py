"""Finds the header and the separator of delimited text, from the columns that the user named."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from livefit.errors import shown
from livefit.frames.series import listed
from livefit.terms.zones import OFFSET
from livefitd.feeds.formats.fields import (
    COMMENT,
    COMMENT_AMONG_IDS,
    DIALECTS,
    SPACED,
    STARTS_NUMBER,
    Dialect,
    filled,
    is_value,
    split_at,
)
from livefitd.feeds.formats.headings import closest, place_of, squeezed
from livefitd.feeds.mapping import Mapping, position
from livefitd.feeds.naming import UNDECODED
from livefitd.feeds.raw import FeedError
from livefitd.feeds.values.numbers import shows_decimal_comma

HEAD_LINES = 2000
_SAMPLED_LINES = 200
_CANDIDATES = 50
_METADATA_LINES = 30


class Layout(NamedTuple):
    dialect: Dialect
    header: tuple[str, ...]
    """Empty if the text has none."""
    places: dict[str, int]
    width: int
    """How many fields most rows have."""
    widths: range
    """How many the header allows, not counting empty ones beyond it."""
    top: int
    """The index of the header's line, or of the first row."""
    start: int
    """The index of the first line below the header."""
    notes: list[str]
    sound_rows: int
    """How many of the first rows have the usual width and a number under --y."""
    counts_time: bool
    """Whether the time is one column of whole numbers, and is used for nothing else."""
    comment: str
    """The pattern that opens a comment."""
    prefers_comma: bool
    """Whether the separator or any column suggests decimal commas."""
    has_rows: bool = True

    def heading(self, column: str) -> str:
        """What the header calls a column, or nothing."""
        at = self.places[column]
        return self.header[at].strip() if at < len(self.header) else ""

    def holds(self, fields: Sequence[str]) -> bool:
        size = len(fields)
        return size == self.width or (
            size >= self.widths.start and filled(fields) < self.widths.stop
        )


def find_layout(lines: list[str], after: int, mapping: Mapping, *, final: bool) -> Layout:
    """The first header that has every column and that the rows below it agree with.

    Unless `final`, a header needs rows below it. `after` lines precede `lines`.
    """
    complaint, bare, best = None, None, None
    for top, dialect in _candidates(lines, mapping):
        try:
            layout = _try(lines, top, dialect, mapping)
        except FeedError as error:
            complaint = complaint or FeedError(f"line {after + max(top, 0) + 1}: {error}")
            continue
        if layout is None or not layout.width:
            bare = bare or layout
        elif layout.header:
            if not _is_metadata(lines, layout, mapping):
                return layout
        elif best is None or layout.sound_rows > best.sound_rows:
            best = layout  # with no header, only the rows can show the separator
    if best:
        return best
    if bare and final and not complaint:
        return bare._replace(width=bare.widths.start, has_rows=False)
    raise complaint or FeedError(_not_found(lines, after, mapping))


def _is_metadata(lines: list[str], layout: Layout, mapping: Mapping) -> bool:
    """Whether this is a short table of named settings, such as Offset, above the real one."""
    if 0 in layout.places.values():
        return False
    labels: list[str] = []
    for at in range(layout.start, min(layout.start + _METADATA_LINES, len(lines))):
        fields = tuple(split_at(lines, at, layout.dialect).fields)
        if not filled(fields):
            continue
        if all(closest(name, fields) for name in named_columns(mapping)):
            # If the next table has labels too, it is more of the same data.
            below = (row[0] for _, row in _rows(lines, at + 1, layout.dialect))
            is_other = not closest(layout.header[0], fields) and is_value(next(below, ""))
            return is_other and bool(labels)
        if is_value(fields[0]) or fields[0] in labels:
            return False
        labels.append(fields[0])
    return False


def places_in(header: tuple[str, ...], mapping: Mapping) -> dict[str, int] | None:
    """Where each of the mapping's columns is, or None if the header lacks one."""
    places = {name: at for name in mapping.columns if (at := place_of(name, header)) is not None}
    return places if len(places) == len(mapping.columns) else None


def named_columns(mapping: Mapping) -> list[str]:
    """The columns that a header in the text must have."""
    return [] if mapping.names else [name for name in mapping.columns if position(name) is None]


def _dialects(text: str, mapping: Mapping) -> Sequence[Dialect]:
    if separator := mapping.separator or ("\t" if mapping.format == "tsv" else None):
        return SPACED if separator == " " else [Dialect(separator)]
    return [each for each in DIALECTS if each.field or each.separator in text]


def _candidates(lines: list[str], mapping: Mapping) -> Iterator[tuple[int, Dialect]]:
    """Lines that may be the header, or -1 for none, each with the ways to split it."""
    if not (named := named_columns(mapping)):
        yield from ((-1, dialect) for dialect in _dialects("".join(lines), mapping))
        return
    wanted, tried = [squeezed(name).replace("-", "") for name in named], 0
    for top, line in enumerate(lines):
        text = " ".join(lines[top : top + 20]) if line.count('"') % 2 else line
        letters = squeezed(text).replace("-", "")
        if all(name in letters for name in wanted):
            yield from ((top, dialect) for dialect in _dialects(text, mapping))
            if (tried := tried + 1) == _CANDIDATES:
                return


def _try(lines: list[str], top: int, dialect: Dialect, mapping: Mapping) -> Layout | None:
    """The layout with this header. Its width is 0 if no rows follow."""
    header, start = mapping.names, 0
    if top >= 0:
        split = split_at(lines, top, dialect, header=True)
        header, start = tuple(split.fields), top + split.lines
    if (places := places_in(header, mapping)) is None:
        return None
    comment, body = COMMENT, dict(_rows(lines, start, dialect))
    # Among other rows, or alone, #1 is a row that was commented out.
    if not body and top >= 0 and 0 not in places.values():
        numbered = dict(_rows(lines, start, dialect, COMMENT_AMONG_IDS))
        if len(numbered) > 1:
            comment, body = COMMENT_AMONG_IDS, numbered
    sizes = Counter(map(len, body.values()))
    width = max(sizes, key=lambda size: (sizes[size], size == len(header), size), default=0)
    usual = {at: fields for at, fields in body.items() if len(fields) == width}
    named, total = (filled(header), len(header)) if header else (width, width)
    notes = _notes(header, places, mapping)
    if 2 * sum(filled(fields) > total for fields in usual.values()) > len(usual):
        if top < 0 or width != total + 1 or not _has_row_names(lines, top, usual):
            raise _mismatch(width, named, top)
        notes.append("the rows have one more field than the header, taken as R's row names")
        header, named, total = ("", *header), named + 1, total + 1
        places = places_in(header, mapping) or places
    elif usual and width < named:
        # Loggers leave out empty fields at the end. Gaps in the header are only alignment.
        if dialect.field or top < 0 or "" in header[1:named] or width <= max(places.values()):
            if not sizes[named]:
                raise _mismatch(width, named, top)
            width = named
        elif len(usual) < (3 if sizes[named] else 2):
            width = named
    if usual and max(places.values()) >= width:
        return None
    rows = [fields for fields in body.values() if len(fields) == width]
    outputs = [fields[places[y]] for y in mapping.telltales for fields in rows]
    # Almost any line splits at spaces, and with no header almost any way of splitting fits.
    if rows and (dialect.field or top < 0) and not any(re.match(STARTS_NUMBER, y) for y in outputs):
        return None
    if top < 0:
        top = start = min(body, default=0)
        header = ()
    widths = range(max(named, max(places.values()) + 1), total + 1)
    sound = sum(re.fullmatch(r"\s*\S+\s*", y) is not None and is_value(y) for y in outputs)
    times = [fields[places[name]] for name in mapping.time for fields in rows]
    others = {places[name] for name in (*mapping.keys, *mapping.numeric)}
    counts = len(mapping.time) == 1 and places[mapping.time[0]] not in others
    counts = counts and not mapping.time_format and all(map(str.isdigit, times))
    commas = dialect.separator == ";" or any(shows_decimal_comma(f) for row in rows for f in row)
    return Layout(
        dialect, header, places, width, widths, top, start, notes, sound, counts, comment, commas
    )


def _rows(
    lines: list[str], at: int, dialect: Dialect, comment: str = COMMENT
) -> Iterator[tuple[int, list[str]]]:
    """The first lines that hold a value, by the index of their line."""
    found = 0
    while at < len(lines) and found < _SAMPLED_LINES:
        split = split_at(lines, at, dialect)
        is_comment = re.match(comment, lines[at])
        has_value = any(is_value(f) or re.match(STARTS_NUMBER, f) for f in split.fields)
        if has_value and not is_comment:
            found += 1
            yield at, split.fields
        at += 1 if is_comment else split.lines


def _has_row_names(lines: list[str], top: int, rows: dict[int, list[str]]) -> bool:
    """R quotes its header and its row names. A bare count may as well be the first column."""
    names = [fields[0].strip() for fields in rows.values()]
    return (
        all(lines[at].startswith('"') for at in (top, *rows))
        and len(set(names)) == len(names)
        and all(re.fullmatch(r"[\w .-]+", name) for name in names)
    )


def _mismatch(width: int, named: int, top: int) -> FeedError:
    source = "--names" if top < 0 else "the header"
    return FeedError(
        f"{source} has {named} names but the rows have {width} fields; "
        "name every field with --names, or give --separator. "
        "Between commas, a number with a decimal comma needs quotes"
    )


def _notes(header: tuple[str, ...], places: dict[str, int], mapping: Mapping) -> list[str]:
    names = {column: header[at].strip() for column, at in places.items() if at < len(header)}
    notes = [
        f"{shown(column)} is the column {shown(name)}"
        for column, name in names.items()
        if position(column) is None and squeezed(column) != squeezed(name)
    ]
    for column in () if mapping.tz else mapping.time:
        if found := re.search(f"(?=UTC|GMT){OFFSET.pattern}", names.get(column, "")):
            zone = found[0]
            notes.append(f"the header names the zone {zone}; to apply it, give --tz '{zone}'")
    return notes


def _not_found(lines: list[str], after: int, mapping: Mapping) -> str:
    if not any(map(str.strip, lines)):
        return "there is no text to read"
    if any("\0" in line for line in lines[:20]):
        return "the text holds NUL bytes; name its encoding, as in --encoding utf-16-le"
    if any(UNDECODED in line for line in lines[:20]):
        hint = "The text is not in this encoding: give --encoding, such as cp1252 or cp932"
    elif after:  # --names would join this table to the one above
        hint = "Give each table a file of its own"
    else:
        hint = "If there is no header, give --names A,B,… or positions such as @2"
    if not (named := named_columns(mapping)):
        unknown = [name for name in mapping.columns if place_of(name, mapping.names) is None]
        if unknown:
            return f"--names does not hold {listed(unknown)}"
        return f"no rows have numbers at {listed(mapping.columns)}; see --separator and --encoding"

    def merit(candidate: tuple[int, tuple[str, ...]]) -> tuple[int, int]:
        fields = candidate[1]
        return sum(bool(closest(name, fields)) for name in named), -candidate[0]

    options = [
        (top, tuple(split_at(lines, top, dialect, header=True).fields))
        for top, line in enumerate(lines[:_SAMPLED_LINES])
        if line.strip()
        for dialect in _dialects(line, mapping)[:2]
    ]
    top, fields = max(options, key=merit, default=(0, ()))
    if not (absent := [name for name in named if not closest(name, fields)]):
        under = listed(mapping.telltales)
        return f"the rows below line {after + top + 1} have no numbers under {under}"
    if advice := mapping.advice_for(absent):
        hint = f"{advice}. {hint}"
    return f"no header has {listed(absent)}; line {after + top + 1} has {listed(fields)}. {hint}"
