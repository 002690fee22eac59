"""Cuts InfluxDB's line protocol into points and fields, and reads their numbers.

    measurement,tag=value,… field=value,… timestamp

The text up to the first space names a series. Series and field keys repeat from line to line, so
each distinct text is numbered here, and taken apart only once, by the caller. Text is read eight
bytes at a time where it can be, from a copy that has room behind it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from livefitd.native.jit import compile_entries, entry, kernel
from livefitd.native.memory import (
    WORD,
    address_of,
    bytes_at,
    copy_bytes,
    dtype_of,
    ints_at,
    struct_at,
)
from livefitd.native.words import HIGH_BITS, ONES, bytes_before, first_bytes, group, marks, mixed

Bytes = NDArray[np.uint8]

FLOAT, INEXACT, BOOLEAN, TEXT = range(4)
"""A field's kind. A whole number is a `FLOAT` if float64 holds it."""
MALFORMED, BLANK = -1, -2
"""In place of a point's series."""
NO_STAMP = -(2**63)

_MOST_LINES = 1000  # that the strings of one point may span, which bounds the cost of an open quote
_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _EQUALS, _HASH = b'\n "\\,=#'
_PLUS, _MINUS, _POINT, _ZERO, _TAB, _RETURN = b"+-.0\t\r"
_E, _F, _I, _T, _U = b"efitu"
_LOWER = 32
_BROKEN, _UNFINISHED = -1, -2
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))
_USUAL_BYTES, _USUAL_NAMES = 1 << 20, 1 << 18
_POWERS = 10.0 ** np.arange(16)


class Point:
    line: int
    start: int
    series: int
    stamp: int


class Field:
    point: int
    key: int
    kind: int
    value: float
    start: int
    stop: int
    """Where its value stands in the text."""


class _Name:
    start: int
    """In the arena."""
    size: int
    last_field: int


class _Scan:
    """The addresses of arrays, and how much of each is filled."""

    text: int
    points: int
    fields: int
    names: int
    table: int
    arena: int
    most_names: int
    arena_bytes: int
    name_count: int
    arena_size: int
    size: int
    point_count: int
    field_count: int
    lines: int


class Scanned(NamedTuple):
    points: NDArray[Any]
    """A `Point` for each, with lines counted from 1. Blank lines and comments have one too."""
    fields: NDArray[Any]
    lines: int
    first_name: int
    """The number of the first of `new_names`. At 0, all earlier numbers are void."""
    new_names: list[bytes]
    """The texts of series and keys, with their escapes."""


_point_at, _field_at = struct_at(Point), struct_at(Field)
_name_at, _scan_at = struct_at(_Name), struct_at(_Scan)
_POINT_BYTES, _FIELD_BYTES, _NAME_BYTES = (
    dtype_of(each).itemsize for each in (Point, Field, _Name)
)
_strtod = types.ExternalFunction("strtod", types.float64(types.int64, types.int64))


class Scanner:
    """Remembers the names that it has numbered, until they fill its memory."""

    def __init__(self) -> None:
        compile_entries(_scan, group)
        self._spare_names = 0
        self._start_afresh(0, 0)

    def scan(self, data: bytes, *, more: bool = False) -> Scanned:
        """`data` ends with a newline. If `more` may follow, a string that is still open is left."""
        assert data[-1:] in b"\n"
        text, state = np.frombuffer(data, np.uint8), self._state[0]
        lines, equals = (int(np.count_nonzero(text == each)) for each in (_NEWLINE, _EQUALS))
        # The later lines of a point that proves broken are read again, and may give other names.
        names, size = lines + 2 * equals, 2 * len(data)
        is_full = state["name_count"] + names > len(self._names)
        if (
            is_full
            or state["arena_size"] + size > state["arena_bytes"]
            or len(data) > self._most_bytes
        ):
            self._start_afresh(names, size)
            state = self._state[0]
        points, fields = np.empty(lines + 1, dtype_of(Point)), np.empty(equals + 1, dtype_of(Field))
        state["points"], state["fields"] = points.ctypes.data, fields.ctypes.data
        known = int(state["name_count"])
        _scan(text, more, self._state.ctypes.data)
        new = self._names[known : state["name_count"]].tolist()
        texts = [self._arena[start : start + size].tobytes() for start, size, _ in new]
        found = points[: state["point_count"]], fields[: state["field_count"]]
        return Scanned(*found, int(state["lines"]), known, texts)

    def _start_afresh(self, names: int, size: int) -> None:
        """The system provides this memory only once it is written."""
        self._most_bytes = max(size, _USUAL_BYTES)
        most_names = 1 << (names + self._spare_names).bit_length()
        self._spare_names = min(2 * most_names, _USUAL_NAMES)  # a small table stays in the cache
        self._text = np.empty(self._most_bytes + WORD, np.uint8)
        self._names = np.empty(most_names, dtype_of(_Name))
        self._table = np.zeros(2 * most_names, np.int64)
        self._arena = np.empty(size + 128 * _USUAL_NAMES, np.uint8)
        self._state = np.zeros(1, dtype_of(_Scan))
        self._state["most_names"], self._state["arena_bytes"] = most_names, len(self._arena) - WORD
        for name in ("text", "names", "table", "arena"):
            self._state[name] = getattr(self, f"_{name}").ctypes.data


@entry
def _scan(data: NDArray[np.uint8], more: bool, address: int) -> None:
    state, at = _scan_at(address), 0
    copy_bytes(state.text, address_of(data), len(data))
    # Through a plain pointer, no index is tested for its sign. The last newline stops every loop.
    text, state.size = bytes_at(state.text), len(data)
    state.point_count = state.field_count = state.lines = 0
    while at < state.size:
        point = _point_at(state.points + state.point_count * _POINT_BYTES)
        point.line, point.start, point.stamp = state.lines + 1, at, NO_STAMP
        first_field, start = state.field_count, _past_blanks(text, at)
        if text[start] == _NEWLINE or text[start] == _HASH:
            point.series, end = BLANK, _BROKEN
        else:
            end = _read_point(text, start, state, point)
            point.series = MALFORMED if end < 0 else point.series
        if end < 0:
            state.field_count, state.lines = first_field, point.line - 1
            if end == _UNFINISHED and more:
                break
            end = start
            while text[end] != _NEWLINE:
                end += 1
        at, state.lines, state.point_count = end + 1, state.lines + 1, state.point_count + 1


@kernel
def _read_point(text: Bytes, at: int, state: _Scan, point: Point) -> int:
    """Returns the place of the newline that ends it, or why there is none."""
    at, point.series = _read_name(text, at, _SPACE, state)
    if at < 0:
        return _BROKEN
    at, first_field = _past_blanks(text, at) - 1, state.field_count
    while state.field_count == first_field or text[at] == _COMMA:
        at, key = _read_name(text, at + 1, _EQUALS, state)
        if at < 0:
            return _BROKEN
        field = _field_for(state, key, first_field)
        field.point, field.key, field.start = state.point_count, key, at + 1
        if text[at + 1] == _QUOTE:
            at = _read_string(text, at + 2, field, state, point.line + _MOST_LINES)
        else:
            at = _read_value(text, at + 1, field, state)
        if at < 0:
            return at
        field.stop = at
    end = _past_blanks(text, at)
    if end > at and text[end] != _NEWLINE:
        is_negative = text[end] == _MINUS
        end, size = _read_digits(text, end + is_negative, state)
        if end < 0 or size >= np.uint64(2**63):
            return _BROKEN
        point.stamp, end = np.int64(size) * (1 - 2 * is_negative), _past_blanks(text, end)
    return end if text[end] == _NEWLINE else _BROKEN


@kernel
def _field_for(state: _Scan, key: int, first_field: int) -> Field:
    """A key that comes twice in a point keeps its last value, as in InfluxDB."""
    name = _name_at(state.names + key * _NAME_BYTES)
    is_repeated = first_field <= name.last_field < state.field_count
    if not is_repeated or _field_at(state.fields + name.last_field * _FIELD_BYTES).key != key:
        name.last_field, state.field_count = state.field_count, state.field_count + 1
    return _field_at(state.fields + name.last_field * _FIELD_BYTES)


@kernel
def _read_name(text: Bytes, at: int, end: int, state: _Scan) -> tuple[int, int]:
    """Up to the first `end` that is not escaped. Returns its place, and the name's number."""
    start, code = at, 0
    while True:
        word = ints_at(state.text + at)[0]
        stops = marks(word, end) | marks(word, _SPACE) | marks(word, _NEWLINE)
        stops |= marks(word, _BACKSLASH)
        size = bytes_before(stops)
        code, at = mixed(code, first_bytes(word, size)), at + size
        if stops and text[at] != _BACKSLASH:
            break
        if stops:
            code, at = code + text[at + 1], at + 1 + (text[at + 1] != _NEWLINE)
    if at == start or text[at] != end:
        return _BROKEN, 0
    return at, _number_of(state, state.text + start, at - start, code)


@kernel
def _number_of(state: _Scan, address: int, size: int, code: int) -> int:
    table, mask = ints_at(state.table), 2 * state.most_names - 1
    place = mixed(code, 0) & mask
    while table[place]:
        known = _name_at(state.names + (table[place] - 1) * _NAME_BYTES)
        if known.size == size and _is_same(state.arena + known.start, address, size):
            return int(table[place] - 1)
        place = (place + 1) & mask
    assert state.name_count < state.most_names and state.arena_size + size <= state.arena_bytes
    name = _name_at(state.names + state.name_count * _NAME_BYTES)
    name.start, name.size, name.last_field = state.arena_size, size, -1
    copy_bytes(state.arena + name.start, address, size)
    state.arena_size += size
    table[place] = state.name_count = state.name_count + 1
    return state.name_count - 1


@kernel
def _is_same(one: int, other: int, size: int) -> bool:
    for at in range(0, size, WORD):
        if first_bytes(ints_at(one + at)[0] ^ ints_at(other + at)[0], size - at):
            return False
    return True


@kernel
def _read_string(text: Bytes, at: int, field: Field, state: _Scan, last_line: int) -> int:
    """It may hold newlines, but not the NUL with which messages are kept apart."""
    field.kind, field.value = TEXT, np.nan
    while at < state.size and text[at] != _QUOTE:
        at += text[at] == _BACKSLASH
        state.lines += text[at] == _NEWLINE
        if text[at] == 0 or state.lines > last_line:
            return _BROKEN
        at += 1
    return at + 1 if at < state.size else _UNFINISHED


@kernel
def _read_value(text: Bytes, at: int, field: Field, state: _Scan) -> int:
    if text[at] | _LOWER == _T or text[at] | _LOWER == _F:
        field.kind, field.value = BOOLEAN, text[at] | _LOWER == _T
        return _past_word(text, at, _TRUE if field.value else _FALSE)
    is_negative = text[at] == _MINUS
    end, size = _read_digits(text, at + is_negative, state)
    if end < 0 or (text[end] != _I and text[end] != _U):
        return _read_float(text, at, field)
    if text[end] == _I and size > np.uint64(2**63 - 1) + np.uint64(is_negative):
        return _BROKEN
    field.value = float(size) * (1 - 2 * is_negative) + 0.0
    is_exact = float(size) < 2.0**64 and np.uint64(float(size)) == size
    field.kind = FLOAT if is_exact else INEXACT
    return _BROKEN if is_negative and text[end] == _U else end + 1


@kernel
def _read_float(text: Bytes, start: int, field: Field) -> int:
    at, whole, digits, point = start + (text[start] == _MINUS), 0, 0, -1
    while _is_digit(text[at]) or (text[at] == _POINT and point < 0):
        if text[at] == _POINT:
            point = digits
        else:
            whole, digits = whole * 10 + text[at] - _ZERO, digits + 1
        at += 1
    field.kind, has_exponent = FLOAT, text[at] | _LOWER == _E
    if has_exponent:
        at = first = at + 1 + (text[at + 1] == _PLUS or text[at + 1] == _MINUS)
        while _is_digit(text[at]):
            at += 1
        digits *= at > first
    if digits < len(_POWERS) and not has_exponent:  # both are exact, so their quotient rounds right
        size = whole / _POWERS[digits - point if point >= 0 else 0]
        field.value = -size if text[start] == _MINUS else size
    else:
        field.value = _strtod(address_of(text) + start, 0)
    return at if digits and abs(field.value) < np.inf else _BROKEN


@kernel
def _read_digits(text: Bytes, start: int, state: _Scan) -> tuple[int, np.uint64]:
    """Returns their end and value, unless there are none or they overflow."""
    at, leading = start, 0
    for _ in range(2):  # which cannot overflow
        eight = _eight_digits(ints_at(state.text + at)[0])
        if eight < 0:
            break
        at, leading = at + WORD, leading * 100_000_000 + eight
    size, ten = np.uint64(leading), np.uint64(10)
    while _is_digit(text[at]):
        digit = np.uint64(text[at] - _ZERO)
        if at - start >= 19 and size > (np.uint64(2**64 - 1) - digit) // ten:
            return _BROKEN, size
        at, size = at + 1, size * ten + digit
    return at if at > start else _BROKEN, size


@kernel
def _eight_digits(word: int) -> int:
    """Their value, or -1 if a byte is no digit. Neighbours join into pairs, fours and the whole."""
    digits = word ^ (_ZERO * ONES)
    if (digits | (digits + (0x80 - 10) * ONES)) & HIGH_BITS:
        return -1
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFFFFFF


@kernel
def _past_word(text: Bytes, at: int, word: Bytes) -> int:
    """Past true, True or TRUE, or the like; or else past the first letter, which is enough."""
    case = 0 if text[at + 1] & _LOWER or text[at] & _LOWER else _LOWER
    for step in range(1, len(word)):
        if text[at + step] != word[step] - case:
            return at + 1
    return at + len(word)


@kernel
def _past_blanks(text: Bytes, at: int) -> int:
    while text[at] == _SPACE or text[at] == _TAB or text[at] == _RETURN or text[at] == 0:
        at += 1
    return at


@kernel
def _is_digit(character: int) -> bool:
    return _ZERO <= character <= _ZERO + 9
