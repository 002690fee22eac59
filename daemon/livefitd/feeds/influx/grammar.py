"""The names in line protocol, and how to tell it from other text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NAME = r"(?:[^\\, =]|\\.?)++"
_MEASUREMENT = r"(?:[^\\, ]|\\.?)++"
# As in InfluxDB, an unescaped = may stand in a measurement, and nowhere else.
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_SERIES = re.compile(rf"({_MEASUREMENT})((?:,{_NAME}={_NAME})*+)")
_KEY = re.compile(_NAME)
_VALUE = r'(?:-?[\d.]++(?:[eE][-+]?\d++|[iu])?|"(?:[^"\\]|\\.)*+(?:"|$)|(?i:true|false|t|f))'
_LINE = re.compile(
    rf"(?![{{\[\"]){_NAME}(?P<tags>(?:,{_NAME}={_NAME})*+) +{_NAME}={_VALUE}(?:,{_NAME}={_VALUE})*+"
    r"(?P<stamp> +-?\d+)?\s*"
)
_WHOLE_NUMBER = re.compile(r"=-?\d+[iu]\b")
_PROBED_LINES = 20


class Series(NamedTuple):
    measurement: str
    tags: dict[str, str]
    prefix: str
    """What starts its streams' names: the measurement, then the tags' values by their keys."""


def read_series(raw: bytes) -> Series | None:
    if not (found := _SERIES.fullmatch(raw.decode(errors="replace"))):
        return None
    pairs = _TAG.findall(found[2])
    tags = dict(sorted((_unescaped(key), _unescaped(value)) for key, value in pairs))
    measurement = _unescaped(found[1])
    prefix = "/".join([measurement, *tags.values(), ""])
    return Series(measurement, tags, prefix) if len(tags) == len(pairs) else None


def read_key(raw: bytes) -> str | None:
    text = raw.decode(errors="replace")
    return _unescaped(text) if _KEY.fullmatch(text) else None


def read_string(raw: bytes) -> str:
    return re.sub(r'\\(["\\])', r"\1", raw[1:-1].decode(errors="replace"))


def is_line_protocol(lines: Sequence[str], *, plainly: bool = False) -> bool:
    """Whether most of the first lines are. `plainly` tells them from a log such as `ok temp=3`."""
    texts = [text for line in lines if (text := line.strip()) and text[0] != "#"][:_PROBED_LINES]
    found = [match for text in texts if (match := _LINE.fullmatch(text))]
    signs = (each["tags"] or each["stamp"] or _WHOLE_NUMBER.search(each[0]) for each in found)
    return 2 * len(found) >= len(texts) > 0 and (not plainly or any(signs))


def _unescaped(name: str) -> str:
    """A backslash before anything else is itself, as in a Windows path."""
    return re.sub(r"\\([\\, =])", r"\1", name) if "\\" in name else name
