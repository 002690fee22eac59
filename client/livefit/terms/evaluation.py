"""Evaluates the codes of terms on columns. Where a term is undefined, it is not finite."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.terms.grammar import Code
from livefit.terms.zones import local_times
from livefit.values.floats import Floats, Ints
from livefit.values.times import DAY, MISSING, to_seconds

Target = Literal["y", "log(y)", "sqrt(y)", "1/y"]


class Scale(NamedTuple):
    """From y to what is fitted, and back."""

    there: Callable[[Any], Any]
    back: Callable[[Any], Any]


SCALES: dict[str, Scale] = {
    "y": Scale(np.asarray, np.asarray),
    "log(y)": Scale(np.log, np.exp),
    "sqrt(y)": Scale(np.sqrt, lambda root: np.maximum(root, 0) ** 2),
    "1/y": Scale(np.reciprocal, np.reciprocal),
}


def to_y(target: str, fitted: Any) -> Floats:
    """From the target's scale back to y's own."""
    with np.errstate(all="ignore"):
        return np.asarray(SCALES[target].back(fitted))


def checked_target(given: object) -> str:
    if not isinstance(given, str) or given not in SCALES:
        raise BadRequest(f"target must be one of {', '.join(SCALES)}, not {shown(given)}")
    return given


def _indicator(test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: test(a, b) + (a * 0 + b * 0)  # NaN where either side is undefined


_UNARY: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name)
    for name in ("log", "log10", "exp", "sqrt", "abs", "sin", "cos", "negative")
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": operator.pow},
    **{"<": _indicator(np.less), "<=": _indicator(np.less_equal), "==": _indicator(np.equal)},
    **{">": _indicator(np.greater), ">=": _indicator(np.greater_equal)},
    "!=": _indicator(np.not_equal),
    "above": lambda x, knot: np.maximum(x - knot, 0.0),
    "below": lambda x, knot: np.maximum(knot - x, 0.0),
}
_WAVES: dict[str, Callable[[Any], Any]] = {"sine": np.imag, "cosine": np.real}
_THURSDAY = 3  # 1970-01-01, counting from Monday


def evaluate(
    codes: Iterable[Code], inputs: Mapping[str, Floats], time: Ints, zone: str
) -> Iterator[Floats]:
    """Each term's column. What several terms share is computed once."""
    known: dict[Code, Any] = {(f"`{name}",): column for name, column in inputs.items()}
    for code in codes:
        stack: list[Code] = []
        for step in code:
            count = 1 if step in _UNARY else 2 if step in _BINARY or step in _WAVES else 0
            operands = [stack.pop() for _ in range(count)][::-1]
            stack.append(key := (*sum(operands, ()), step))
            if key not in known:
                with np.errstate(all="ignore"):
                    known[key] = _value(key, [known[each] for each in operands], known, time, zone)
        yield known[stack.pop()]


def _value(key: Code, operands: list[Any], known: dict[Code, Any], time: Ints, zone: str) -> Any:
    if not isinstance(step := key[-1], str):
        return np.float64(step)
    if step in _WAVES:
        return _WAVES[step](_rotation(int(key[0]), int(key[1]), known, time))
    if operands:
        return _UNARY[step](*operands) if step in _UNARY else _BINARY[step](*operands)
    if step == "time":
        return to_seconds(time.reshape(-1)).reshape(time.shape)
    is_weekend = (local_times(time, zone) // DAY + _THURSDAY) % 7 >= 5
    return np.where(time == MISSING, np.nan, is_weekend)


def _rotation(period: int, harmonic: int, known: dict[Code, Any], time: Ints) -> Any:
    """cos + i·sin. The phase is taken in whole nanoseconds, and the higher harmonics by powers."""
    if (key := (period, harmonic, "rotation")) not in known:
        if harmonic > 1:
            first, lower = (_rotation(period, each, known, time) for each in (1, harmonic - 1))
            known[key] = lower * first
        else:
            angle = np.where(time == MISSING, np.nan, time - time // period * period)
            angle *= 2 * np.pi / period
            known[key] = turned = np.empty(time.shape, complex)
            np.cos(angle, out=turned.real)
            np.sin(angle, out=turned.imag)
    return known[key]
