"""The parameters of a page's address. They mean what the options of `livefit fit` mean."""

import math
from collections.abc import Mapping
from typing import Any

from livefit import BadRequest
from livefit.errors import shown
from livefitd.views.threshold import SIDES, Threshold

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


def threshold_of(query: Query) -> Threshold | None:
    directions = {side or "": direction for direction, side in SIDES.items()}
    if (side := query.get("side", "")) not in directions:
        raise BadRequest(f'side must be "floor" or "ceiling", not {shown(side)}')
    level = number_of(query, "crossing")
    return None if level is None else Threshold(level, directions[side])


def _number_or_text(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return text if not math.isfinite(number) else int(number) if text.isdecimal() else number
