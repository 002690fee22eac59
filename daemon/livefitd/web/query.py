"""The parameters of an address. They mean what the fields of the same names mean on the wire."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from starlette.datastructures import QueryParams

from livefit import BadRequest
from livefit.errors import shown
from livefit.values.options import SpanOptions
from livefitd.views.threshold import SIDES, Threshold

Query = Mapping[str, str]

_FLAGS = {"true": True, "1": True, "": True, "false": False, "0": False}
_LISTS = ("inputs", "terms")


def fields_of(query: QueryParams, known: Collection[str]) -> dict[str, Any]:
    """Every parameter, in the type that the wire takes. A list repeats its name."""
    fields: dict[str, Any] = {}
    for name in query:
        texts = query.getlist(name)
        if name not in known:
            raise BadRequest(f"there is no field {shown(name)} here; there are {', '.join(known)}")
        if name in _LISTS:
            fields[name] = texts
        elif name in _PAIRS:
            fields[name] = _pair(texts, name)
        elif len(texts) > 1:
            raise BadRequest(f"{name} is given {len(texts)} times")
        elif texts[0] or _READERS.get(name) is _flag:
            fields[name] = _READERS.get(name, _number_or_text)(texts[0], name)
    return fields


def span_of(query: Query) -> dict[str, Any]:
    given = (name for name in SpanOptions.__annotations__ if query.get(name))
    return {name: _READERS.get(name, _number_or_text)(query[name], name) for name in given}


def flag_of(query: Query, name: str) -> bool:
    return name in query and _flag(query[name], name)


def number_of(query: Query, name: str) -> float | None:
    if not query.get(name):
        return None
    value = _number_or_text(query[name], name)
    if isinstance(value, str):
        raise BadRequest(f"{name} must be a number such as 10.5, not {shown(value)}")
    return value


def threshold_of(query: Query) -> Threshold | None:
    directions = {side or "": direction for direction, side in SIDES.items()}
    if (side := query.get("side", "")) not in directions:
        raise BadRequest(f'side must be "floor" or "ceiling", not {shown(side)}')
    level = number_of(query, "crossing")
    return None if level is None else Threshold(level, directions[side])


def _number_or_text(text: str, name: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return text if not math.isfinite(number) else int(number) if text.isdecimal() else number


def _text(text: str, name: str) -> str:
    return text


def _moment(text: str, name: str) -> float | str:
    """An address turns "+" into a space, and people seldom escape the one in +2d or +01:00."""
    head, space, tail = text.rpartition(" ")
    is_sign = space and (not head or ":" in head)
    return _number_or_text(f"{head}+{tail}" if is_sign else text, name)


def _zone(text: str, name: str) -> str:
    """As in `_moment`, the space before an offset's digits was a "+"."""
    return re.sub(r" (?=\d)", "+", text)


def _flag(text: str, name: str) -> bool:
    if text.lower() not in _FLAGS:
        raise BadRequest(f"{name} must be true or false, not {shown(text)}")
    return _FLAGS[text.lower()]


def _pair(texts: list[str], name: str) -> list[Any]:
    """Written LOW..HIGH, or given twice. An end that is empty is open."""
    ends = texts[0].split("..") if len(texts) == 1 else texts
    if len(ends) != 2 or not any(ends):
        raise BadRequest(f"{name} needs two ends, written {_PAIRS[name]}")
    return [_moment(end, name) if end else None for end in ends]


_PAIRS = {"baseline": "START..END", "warn_slope": "LOW..HIGH", "crit_slope": "LOW..HIGH"}
_READERS: dict[str, Callable[[str, str], Any]] = {
    **dict.fromkeys(("stream", "pattern", "sort", "target", "per"), _text),
    "tz": _zone,
    **dict.fromkeys(("intercept", "robust", "limited", "sketch"), _flag),
    **dict.fromkeys(("start", "end", "at"), _moment),
}
