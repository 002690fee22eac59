"""Long columns of ISO 8601 text. numpy reads the usual layouts, and `to_times` all the others."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Ints
from livefit.values.times import to_time, to_times

# A layout is a text with every digit as 0. numpy alone would also take "2024" and "now".
_USUAL_LAYOUT = re.compile(rb"(0000-00-00[T ]00:00(?::00(?:\.0{1,9})?)?)(Z|[+-]00(?::?00)?)?")
_WIDTH = 40  # well beyond the longest, so that a text which is cut short matches none
_ROWS_AT_ONCE = 1 << 15


def iso_times(texts: list[Any], what: str) -> Ints:
    """Nanoseconds from ISO 8601 texts, as `to_times` gives them but several times as fast."""
    times = np.empty(len(texts), np.int64)
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        some = np.array(texts[start : start + _ROWS_AT_ONCE], object)
        unread = np.ones(len(some), bool)
        with suppress(ValueError):  # `to_times` will say what is wrong
            _read_usual(some.astype(f"S{_WIDTH}"), times[start:], unread)
        times[start + np.flatnonzero(unread)] = to_times(some[unread].tolist(), what)
    return times


def _read_usual(texts: NDArray[np.bytes_], times: Ints, unread: NDArray[np.bool_]) -> None:
    characters = texts.view(np.uint8).reshape(len(texts), _WIDTH)
    digits = characters - np.uint8(ord("0"))
    layouts = (characters - digits * (digits < 10)).view(texts.dtype)[:, 0]
    while unread.any() and (match := _USUAL_LAYOUT.fullmatch(layouts[unread.argmax()])):
        rows, zone_at = np.flatnonzero(layouts == match[0]), match.end(1)
        local = texts[rows].astype(f"S{zone_at}")
        # Near the ends of the range, nanoseconds could wrap around or a zone could cross it.
        if not (((years := local.astype("S4")) > b"1800") & (years < b"2254")).all():
            return
        zones = characters[rows, zone_at : zone_at + 8].copy().view("<u8")[:, 0]
        distinct, index = np.unique(zones, return_inverse=True)
        shifts = [to_time(f"1970-01-01T00:00{zone.decode()}") for zone in distinct.view("S8")]
        times[rows] = local.astype("datetime64[ns]").view(np.int64) + np.array(shifts)[index]
        unread[rows] = False
