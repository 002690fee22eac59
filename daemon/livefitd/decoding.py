"""Decodes msgpack from outside, within limits, into typed structs."""

import functools
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, over_limit, shown
from livefit.values import limits
from livefit.values.times import EARLIEST, LATEST
from livefitd.native.jit import entry
from livefitd.native.memory import ints_at, release, resize

S = TypeVar("S", bound=msgspec.Struct)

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
    bytes: "bytes",
    list: "a list",
}

UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, OverflowError)


def check_limits(data: bytes | memoryview, what: str) -> None:
    """Call this before decoding: a megabyte of empty maps decodes to 72."""
    if len(data) > _HARMLESS_BYTES:
        if len(data) > limits.MESSAGE_BYTES:
            raise over_limit(f"{what} of {len(data):,} bytes", limits.MESSAGE_BYTES)
        if (passed := _limit_passed(np.frombuffer(data, np.uint8))) != _WITHIN_LIMITS:
            raise over_limit(f"{_LIMITS[passed][0]} in {what}", _LIMITS[passed][1])


def to_map(data: bytes | memoryview, what: str) -> dict[str, Any]:
    try:
        return msgspec.msgpack.decode(data, type=dict[str, Any])
    except UNDECODABLE:
        raise BadRequest(f"{what} must be one msgpack map with text keys") from None


def exact_times(data: bytes | memoryview, name: str) -> Any:
    """A field that holds timestamps, read again because msgspec rounds them to microseconds."""

    def exact(value: Any) -> Any:
        if not isinstance(value, msgpack.Timestamp):
            return value
        nanoseconds = value.to_unix_nano()
        fits = EARLIEST <= nanoseconds <= LATEST
        return np.datetime64(nanoseconds, "ns") if fits else np.datetime64(value.seconds, "s")

    # As pairs, a map takes any key that msgspec took.
    field = dict(msgpack.unpackb(data, strict_map_key=False, object_pairs_hook=list))[name]
    return list(map(exact, field)) if type(field) is list else exact(field)


def to_struct(values: dict[str, Any], struct: type[S], what: str) -> S:
    """Check a field at a time, so that a refusal can say what its field must be."""
    fields, checked = _fields_of(struct), {}
    for name in (
        values.keys() - fields.keys() if struct.__struct_config__.forbid_unknown_fields else ()
    ):
        raise BadRequest(f"{what} has no field {shown(name)}")
    for name, field in fields.items():
        value = values.get(name)
        if field.type is Any and name in values:
            checked[name] = value
        elif value is not None or field.required:
            checked[name] = _checked(name, value, field.type)
    return struct(**checked)


@functools.cache
def _fields_of(struct: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(struct)}


def _checked(name: str, value: Any, kind: Any) -> Any:
    """The `description` of an annotated type completes the sentence "… must be"."""
    kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
    if isinstance(kind, msgspec.StructMeta) and type(value) is dict:
        return to_struct(value, kind, name)  # type: ignore[arg-type]
    if value is None:
        raise BadRequest(f"{name} is missing")
    try:
        return msgspec.convert(value, kind, builtin_types=(bytes,))
    except msgspec.ValidationError:
        described = get_origin(kind) is Annotated and get_args(kind)[-1].description
        wanted = described or _KIND_NAMES.get(get_origin(kind) or kind, "a map")
        raise BadRequest(f"{name} must be {wanted}, not {shown(value)}") from None


@entry
def _limit_passed(data: NDArray[np.uint8]) -> int:
    """Which of `_LIMITS` the data pass first. Malformed data are left for the decoder to refuse."""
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
