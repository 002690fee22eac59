"""The options of queries, and their form on the wire. The daemon checks their values."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal, TypedDict

import numpy as np

from livefit.errors import BadRequest
from livefit.values.times import Duration, Time, duration_text, time_text, to_duration, to_time

Message = dict[str, Any]
"""A request or a reply, as msgpack carries it."""

_DEEPEST = 4


class SpanOptions(TypedDict, total=False):
    last: int | Duration | None
    """The newest samples: a count, a duration, or "run" for those since the last refill."""
    start: Time | None
    """Inclusive."""
    end: Time | None
    """Exclusive, or "latest" for just after the stream's newest sample."""
    tz: str | None
    """Of a date, and of text with no zone. The default is each stream's setting."""


class SumsOptions(TypedDict, total=False):
    """The options of a fit that need nothing but sums."""

    inputs: Sequence[str] | None
    terms: Sequence[str] | None
    target: Literal["y", "log(y)", "sqrt(y)", "1/y"] | None
    tz: str | None
    intercept: bool
    degree: int | None
    ridge: float
    lasso: float
    deming: float | None
    level: float


class FitOptions(SpanOptions, SumsOptions, total=False):
    errors: Literal["classic", "blocks"] | None
    robust: bool
    quantile: float | None


class ScoreOptions(FitOptions, total=False):
    baseline: Sequence[Time | None] | None
    """(start, end): the span whose fit is scored, where no fit is given."""


def to_request(op: str, allowed: type, options: Mapping[str, Any], **fields: Any) -> Message:
    request = {"op": op}
    for name, value in {**fields, **options}.items():
        if name not in fields and name not in allowed.__annotations__:
            known = ", ".join(allowed.__annotations__)
            raise BadRequest(f"{op} has no option {name!r}; it has {known}")
        if value is not None:
            request[name] = value if type(value) is str and value.isascii() else plain(value, name)
    return request


def plain(value: Any, what: str, depth: int = 0) -> Any:
    """A value in the types that the daemon decodes, with times and durations as exact text."""
    if depth > _DEEPEST:
        raise BadRequest(f"{what} is nested too deeply")
    if isinstance(value, timedelta | np.timedelta64):
        return duration_text(to_duration(value, what, signed=True))
    if isinstance(value, datetime | np.datetime64):
        return time_text(to_time(value, what))
    if isinstance(value, date):
        return value.isoformat()  # only the daemon knows where that day begins
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist(), what, depth + 1)
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise BadRequest(f"the keys of {what} must be names")
        return {plain(key, what): plain(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, what, depth + 1) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if value is None or isinstance(value, float | bytes):
        return value
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    raise BadRequest(f"{what} cannot be a {type(value).__name__} like this one")
