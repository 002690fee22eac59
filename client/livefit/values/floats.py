"""Turns what callers pass into float64, refusing what numpy would convert silently."""

import math
import struct
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.errors import BadRequest, shown

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_EXACT_INTEGERS = 2**53


def is_null(value: object) -> bool:
    """Whether this is None or one of pandas' markers, without importing pandas."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def to_float(value: object, what: str) -> float:
    """One number. A missing one is NaN."""
    if isinstance(value, float) or (type(value) is int and abs(value) < _EXACT_INTEGERS):
        return float(value)
    if is_null(value):
        return math.nan
    if isinstance(value, bool) or not isinstance(value, int | Real | Decimal):
        raise BadRequest(f"{what} must be a number, not {shown(value)}")
    if isinstance(value, int | Integral):
        whole = int(value)
        if whole.bit_length() > 1023 or float(whole) != whole:
            raise BadRequest(
                f"{what} holds an integer that float64 would round, {shown(whole)}; "
                "subtract an offset, or pass it as time if it is one"
            )
    return float(value)


def to_floats(values: Any, what: str) -> Floats:
    """Numbers in any shape, as an array that may share memory with `values`."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if isinstance(values, bytes):
        return from_bytes(values, "<f8", what)
    if isinstance(values, list | tuple):
        return _from_sequence(values, what)
    if not hasattr(values, "__array__") and not isinstance(values, range):
        return np.array(to_float(values, what))
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, to_floats(values.filled(0), what))
    array = np.asarray(values)
    if array.dtype.kind == "O":
        return _from_sequence(array.ravel().tolist(), what).reshape(array.shape)
    if array.dtype.kind not in "fiu":
        raise BadRequest(f"{what} must hold numbers, not {array.dtype.name}")
    floats = array.astype(np.float64, copy=False)
    if array.dtype.kind != "f":
        _refuse_rounded(array[np.abs(floats) >= _EXACT_INTEGERS].tolist(), what)
    elif (
        "int" in str(getattr(values, "dtype", "")).lower()
        and (np.abs(floats) >= _EXACT_INTEGERS).any()
    ):
        _refuse_rounded(list(values), what)  # a null has already turned these integers into floats
    return floats


def to_inputs(values: Any, what: str) -> Floats:
    """`to_floats` for an input of a frame, where a boolean is an indicator: 0 or 1."""
    try:
        return to_floats(values, what)
    except BadRequest:
        array = np.asarray(values, None if hasattr(values, "__array__") else object)
        if array.dtype.kind == "b":
            return array.astype(np.float64)
        cells = array.ravel().tolist()
        if array.dtype.kind != "O" or not all(
            is_null(v) or isinstance(v, bool | np.bool_) for v in cells
        ):
            raise
        return np.array([math.nan if is_null(v) else v for v in cells], float).reshape(array.shape)


def packed(values: Sequence[Any], code: str) -> NDArray[Any]:
    """Plain floats ("d") or integers ("q") as an array, in half the time that numpy takes."""
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def from_bytes(data: bytes, dtype: str, what: str) -> NDArray[Any]:
    try:
        return np.frombuffer(data, dtype)
    except ValueError:
        raise BadRequest(f"{what} holds {len(data)} bytes: not whole values of {dtype}") from None


def _from_sequence(values: list[Any] | tuple[Any, ...], what: str) -> Floats:
    kinds = set(map(type, values))
    if kinds == {float}:
        return packed(values, "d")
    if kinds <= {float, np.float64, np.float32, type(None)}:
        return np.array(values, np.float64)
    if kinds <= {float, int} and max(map(abs, values)) < _EXACT_INTEGERS:
        return np.array(values, np.float64)
    if str in kinds:
        raise _text_refusal([value for value in values if type(value) is str], what)
    if not kinds <= {list, tuple, np.ndarray}:
        return np.array([to_float(value, what) for value in values], np.float64)
    widths = {len(row) for row in values}
    if len(widths) > 1:
        raise BadRequest(f"the rows of {what} differ in length")
    flat = _from_sequence([value for row in values for value in row], what)
    return flat.reshape(len(values), widths.pop(), *flat.shape[1:])


def _text_refusal(texts: list[str], what: str) -> BadRequest:
    """One bad cell makes a reader keep its whole column as text, so that is the one to quote."""
    for text in texts:
        try:
            float(text)
        except ValueError:
            return BadRequest(f"{what} must be a number, not {shown(text)}")
    return BadRequest(f"{what} must be a number, not text such as {shown(texts[0])}; convert it")


def _refuse_rounded(integers: list[int], what: str) -> None:
    for integer in integers:
        to_float(integer, what)
