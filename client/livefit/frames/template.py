"""The template that names a row's stream, such as "mote/{id:03d}", for frames and feeds alike.

A CSV has no types, so a key counts only by its text: 7, 7.0 and "7.0" name one stream.
"""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from string import Formatter
from typing import Any

from livefit.errors import BadRequest, shown
from livefit.values.limits import NAME_CHARACTERS
from livefit.values.names import check_stream_name

_FORMAT = re.compile(
    r"(?:.?[<>=^])?(?P<flags>[-+ ]?z?#?0?)(?P<width>\d*)(?P<grouping>[,_]?)"
    r"(?:\.(?P<precision>\d+))?(?P<type>[bcdeEfFgGnosxX%]?)"
)
# Numbers as programs print them. 007, 1.10 and 12e3 may be labels, so they stay text.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?")
_FRACTION = re.compile(r"-?((0|[1-9]\d*)\.\d*[1-9]|[1-9](\.\d+)?[eE][-+]\d\d?|0\.0)", re.ASCII)
_WORDS = {"true": True, "TRUE": True, "True": True, "false": False, "FALSE": False, "False": False}
_NULLS = ("", "nan", "NaN")


class NameTemplate:
    """A field is looked up whole, dots and brackets included. {y} is the output's column."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise BadRequest(f'stream must be a name such as "mote/{{id}}", not {shown(text)}')
        try:
            self._parts = [_checked(*part) for part in Formatter().parse(text)]
        except ValueError as error:
            raise BadRequest(f"the stream's name {shown(text)} is malformed: {error}") from None
        check_stream_name("".join(start + "-" * bool(field) for start, field, _ in self._parts))
        fields = dict.fromkeys(field for _, field, _ in self._parts)
        self.has_y = "y" in fields
        self.keys = [field for field in fields if field not in ("", "y")]

    def name(self, y: str | int, keys: Mapping[str, Any]) -> str:
        """The stream of a row with these keys, or "" if one of them is null."""
        name = self._filled(y, keys)
        return name and check_stream_name(name)

    def pattern(self, y: str) -> str:
        """What matches every stream that this output can go to."""
        return self._filled(y, None)

    def _filled(self, y: str | int, keys: Mapping[str, Any] | None) -> str:
        name = ""
        for start, field, spec in self._parts:
            name += start
            if field == "y":
                name += _formatted(y, field, spec)
            elif field:
                if (key := "*" if keys is None else _key(keys[field])) is None:
                    return ""
                name += key if keys is None else _formatted(key, field, spec)
        return name


def _checked(start: str, field: str | None, spec: str | None, cast: str | None) -> tuple[str, ...]:
    form = _FORMAT.fullmatch(spec := spec or "")
    if field == "" or cast or not (form or "%" in spec):
        raise ValueError("write {column}, or add a format as in {id:03d} or {day:%Y-%m}")
    if form and max(float(form["width"] or 0), float(form["precision"] or 0)) > NAME_CHARACTERS:
        raise ValueError(f"a format's width and precision are at most {NAME_CHARACTERS}")
    return start, field or "", spec


def _key(value: Any) -> Any:
    """What a cell holds, whichever type its source gave it. None if it is null."""
    if value is None or type(value) is int or isinstance(value, date | time):
        return value
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = text.replace("\xa0", " ").rstrip("\0").strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _FRACTION.fullmatch(text) and Decimal(text) == Decimal(repr(number := float(text))):
        return int(number) if number.is_integer() else number
    return None if text in _NULLS else _WORDS.get(text, text)


def _formatted(key: Any, field: str, spec: str) -> str:
    if not spec:
        return str(key)
    try:
        if not (form := _FORMAT.fullmatch(spec)):
            moment = key if isinstance(key, date | time) else datetime.fromisoformat(str(key))
            return format(moment, spec)
        if form["type"] == "s" or (form["precision"] and not form["type"] and type(key) is int):
            return format(str(key), spec)
        if isinstance(key, str) and (form["type"] or form["grouping"]):
            return format(int(key) if key.isdecimal() else _key(float(key)), spec)
        # Python would pad the text 07 with zeros on its right.
        return format(int(key) if form["flags"] and str(key).isdecimal() else key, spec)
    except (TypeError, ValueError, OverflowError) as error:
        raise BadRequest(f"{{{field}:{spec}}} cannot show {shown(key)}: {error}") from None
