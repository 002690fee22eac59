"""The parameters of a page's address. They mean what the options of `livefit fit` mean."""

import math
from collections.abc import Mapping
from typing import Any

from livefit import BadRequest
from livefit.errors import shown

Query = Mapping[str, str]


def span_of(query: Query) -> dict[str, Any]:
    return {
        name: _number_or_text(query[name]) for name in ("last", "start", "end") if query.get(name)
    }


def number_of(query: Query, name: str) -> float | None:
    if not query.get(name):
        return None
    value = _number_or_text(query[name])
    if isinstance(value, str):
        raise BadRequest(f"{name} must be a number, not {shown(value)}")
    return value


def _number_or_text(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return text if not math.isfinite(number) else int(number) if text.isdecimal() else number
