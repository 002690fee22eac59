"""Splits one line of delimited text into fields, and says what they look like."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

QUOTED_LINES = 200
"""A quote that stays open for longer than this was cut short."""

_WORDS = r'"[^"]*"|\S+'
_PHRASES = r'"[^"]*"|\S+(?: \S+)*'
_WORDS_AND_TIMES = rf"\d+[-/.]\d+[-/.]\d+ +\d+:\S+(?: [AP]M)?|{_WORDS}"
_WORDS_AND_UNITS = r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?'

# These suit both Python and Polars.
STARTS_NUMBER = "[=\"' ]*(?:[-+\u2212] *|\\[)?[.,]?\\d"
_REST_OF_NUMBER = r"""[\d.,'\s]*([eEdD][-+]?\d+)? ?[%°*µa-zA-Z]{0,4}["' ]*$"""
VALUE = rf"^{STARTS_NUMBER}({_REST_OF_NUMBER}|\d*[-/.:]\w+[-/.:]\d)"
COMMENT = r"\s*(#|//|%)"
COMMENT_AMONG_IDS = r"\s*(#(\D|$)|//|%)"
"""What opens a comment where rows are numbered #0, #1 and so on."""

_VALUE = re.compile(VALUE)


class Dialect(NamedTuple):
    separator: str
    field: str = ""
    """For text that is set apart by spaces: the pattern of a field."""
    name: str = ""
    """For such text: the pattern of a name in the header."""


SPACED = (
    Dialect(" ", _WORDS, _WORDS_AND_UNITS),
    Dialect(" ", _WORDS_AND_TIMES, _WORDS_AND_UNITS),
    Dialect(" ", _WORDS, _PHRASES),
    Dialect(" ", _PHRASES, _PHRASES),
)
# A comma comes late because the others' fields may hold decimal commas.
DIALECTS = (Dialect("\t"), Dialect(";"), Dialect("|"), Dialect(","), *SPACED)


class SplitLine(NamedTuple):
    fields: list[str]
    """Empty if the line's quotes are broken."""
    lines: int = 1  # more if a quoted field runs on
    unclosed: bool = False
    """Whether a quote was still open where the lines ran out."""


def split_at(lines: Sequence[str], at: int, dialect: Dialect, *, header: bool = False) -> SplitLine:
    line = lines[at]
    if dialect.field:
        text = line.lstrip("#%/ ") if header else line
        found = re.findall(dialect.name if header else dialect.field, text)
        return SplitLine([field.strip('"') for field in found])
    if '"' not in line:
        return SplitLine(line.split(dialect.separator))
    stop = min(at + QUOTED_LINES, len(lines))
    source = (lines[each].rstrip(" ") + "\n" for each in range(at, stop))
    reader = csv.reader(source, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    try:
        return SplitLine(next(reader), reader.line_num)
    except csv.Error as error:
        if line.count('"') % 2 == 0 and (loose := _loosely(line, dialect.separator)):
            return SplitLine(loose)
        return SplitLine([], 1, "end of data" in str(error) and at + QUOTED_LINES > len(lines))


def _loosely(line: str, separator: str) -> list[str]:
    """The fields of a line that has spaces after its closing quotes."""
    tight = re.sub(f'" +(?={re.escape(separator)})', '"', line)
    return split_at([tight], 0, Dialect(separator)).fields if tight != line else []


def is_value(field: str) -> bool:
    """Whether this could be a number or a time, as opposed to a name or a unit."""
    return _VALUE.match(field.strip()[:100]) is not None


def filled(fields: Sequence[str]) -> int:
    """The number of fields, without the empty ones at the end."""
    count = len(fields)
    while count and not fields[count - 1].strip():
        count -= 1
    return count
