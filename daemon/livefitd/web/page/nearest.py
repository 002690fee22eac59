"""Asks for a span, or for the nearest that history can answer."""

from collections.abc import Callable
from typing import Any, TypeVar

from livefit import Refused

T = TypeVar("T")

_TRIES = 3  # history may coarsen between a refusal and the next try


def nearest(ask: Callable[..., T], options: dict[str, Any]) -> tuple[T, dict[str, Any]]:
    """The answer, and the options that got it."""
    for _ in range(_TRIES):
        try:
            return ask(**options), options
        except Refused as refusal:
            ways = [way["ask"] for way in refusal.ways if "ask" in way]
            if refusal.code != "span" or not ways:
                raise
        # The first way may be the newest rows, which say nothing about a span in the past.
        changed = options | ways[-1 if lies_in_past(options) else 0]
        options = {name: value for name, value in changed.items() if value is not None}
    return ask(**options), options


def lies_in_past(span: dict[str, Any]) -> bool:
    return span.get("end") not in (None, "latest")
