"""Decodes msgpack from outside, within limits, and reads its fields by type."""

from typing import Any, TypeVar

import msgpack
import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, over_limit, shown
from livefit.values import limits
from livefitd.native.jit import entry
from livefitd.native.memory import ints_at, release, resize

T = TypeVar("T")

_HARMLESS_BYTES = 128
_NESTING = limits.MESSAGE_NESTING
_VALUES = limits.MESSAGE_VALUES
_CONTAINERS = limits.MESSAGE_CONTAINERS
_LIMITS = (
    ("the nesting", _NESTING),
    ("the number of values", _VALUES),
    ("the number of lists and maps", _CONTAINERS),
)
_WITHIN_LIMITS = -1

# For each type byte from 0xc0 to 0xdf: the bytes that hold a length, and the fixed bytes after it.
_LENGTH_BYTES = (0, 0, 0, 0, 1, 2, 4, 1, 2, 4, *[0] * 15, 1, 2, 4, 2, 4, 2, 4)
_FIXED_BYTES = (*[0] * 7, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17, *[0] * 7)

_KIND_NAMES = {
    int: "a whole number",
    str: "text",
    bool: "true or false",
    dict: "a map",
    list: "a list",
}


def decode(data: bytes | memoryview, what: str) -> dict[str, Any]:
    """One msgpack map. Its shape is measured first: a megabyte of empty maps decodes to 72."""
    if len(data) > _HARMLESS_BYTES:
        if len(data) > limits.MESSAGE_BYTES:
            raise over_limit(f"{what} of {len(data):,} bytes", limits.MESSAGE_BYTES)
        if (passed := _limit_passed(np.frombuffer(data, np.uint8))) != _WITHIN_LIMITS:
            raise over_limit(f"{_LIMITS[passed][0]} in {what}", _LIMITS[passed][1])
    try:
        value = msgpack.unpackb(data, timestamp=3)
    except (ValueError, OverflowError):
        value = None
    if type(value) is not dict:
        raise BadRequest(f"{what} must be one msgpack map with text keys")
    return value


def field(message: dict[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    """A field that must have this type. With no default it must be present."""
    value = message.get(name)
    if value is None and default is not None:
        return default
    if type(value) is not kind:
        found = "is missing" if value is None else f"is {shown(value)}"
        raise BadRequest(f"{name} must be {_KIND_NAMES.get(kind, kind.__name__)}, but {found}")
    return value


@entry
def _limit_passed(data: NDArray[np.uint8]) -> int:
    """Which of `_LIMITS` the data pass first. Malformed data are left for msgpack to refuse."""
    awaited = resize(0, 8 * (_NESTING + 2))  # how many more values each open container holds
    ints_at(awaited)[0] = 1
    at = depth = values = containers = 0
    passed = _WITHIN_LIMITS
    while at < len(data) and depth >= 0 and passed == _WITHIN_LIMITS:
        kind, length, at = int(data[at]), 0, at + 1
        if 0x80 <= kind < 0xC0:
            length = kind & (0x0F if kind < 0xA0 else 0x1F)
        elif 0xC0 <= kind < 0xE0:
            for position in range(at, min(at + _LENGTH_BYTES[kind - 0xC0], len(data))):
                length = length << 8 | int(data[position])
            at += _LENGTH_BYTES[kind - 0xC0] + _FIXED_BYTES[kind - 0xC0]
        ints_at(awaited)[depth] -= 1
        if 0x80 <= kind < 0xA0 or 0xDC <= kind < 0xE0:
            members = 2 * length if kind < 0x90 or kind >= 0xDE else length
            depth, values, containers = depth + 1, values + members, containers + 1
            ints_at(awaited)[depth] = members
        else:
            at += length
        if depth > _NESTING or values > _VALUES or containers > _CONTAINERS:
            passed = 0 if depth > _NESTING else 1 if values > _VALUES else 2
        while depth >= 0 and ints_at(awaited)[depth] == 0:
            depth -= 1
    release(awaited)
    return passed
