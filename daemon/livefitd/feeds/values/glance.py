"""Rules out codes for "no reading" quickly, so that most files are parsed only once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from livefit.values.floats import Floats
from livefitd.feeds.values.outlying import FEWEST_LEVELS, is_outlying
from livefitd.feeds.values.usual_codes import CODES, places_of_codes

_SPELT = (
    r"(?:(?:99+|9(?:[.,' ]999)+)(?:[.,]9*0*)?[^\d.]"
    r"|9[.,][89]\d*[eEdD]|99+\.\d*(?:0{9}|9{9}))"
)
"""As in 99.00, 9,999, 9.99e+02 and 99.900000000000006."""
_WINDOW = 26
"""Enough bytes to show whether a number is a code."""
_MATCHED_BYTES = 256 << 10
"""Each call of Polars has a cost of its own, so windows are gathered."""
_SAMPLED_PER_BATCH = 128


def may_repeat_in_text(blocks: Iterable[bytes]) -> bool:
    """False if no code of nines is written twice, in any column."""
    seen: Counter[int] = Counter()
    for windows in _gathered(blocks):
        found = pl.Series([windows.decode("latin-1")]).str.extract_all(rf"\x00{_SPELT}")
        seen.update(text.count("9") for text in found[0])
        if max(seen.values(), default=0) > 1:
            return True
    return False


def _gathered(blocks: Iterable[bytes]) -> Iterator[bytearray]:
    tail, windows = b"\n" * _WINDOW, bytearray()
    for block in chain(blocks, [tail]):
        data = tail + block.replace(b"\0", b"")  # in UTF-16 the digits are not side by side
        tail = data[-_WINDOW:]
        windows += _windows(data)
        if len(windows) > _MATCHED_BYTES:
            yield windows
            windows = bytearray()
    yield windows


def _windows(data: bytes) -> bytes:
    """The numbers that start like a code, each after a NUL. The last bytes start none."""
    text, size = np.frombuffer(data, np.uint8), len(data) - _WINDOW
    nine = text == ord("9")
    starts = nine[2 : size + 2] | nine[3 : size + 3]
    starts &= nine[1 : size + 1]
    starts &= text[:size] - np.uint8(ord(".")) > ord("9") - ord(".")  # no digit or point before
    every = np.ndarray((size,), f"V{_WINDOW}", data, strides=(1,))
    windows = every[np.flatnonzero(starts)].view(np.uint8)
    windows[::_WINDOW] = 0
    return windows.tobytes()


def may_repeat_in_tables(tables: Iterable[pl.DataFrame]) -> bool:
    """`may_repeat_in_text` for a source that knows its types."""
    count = 0
    for table in tables:
        for cells in table:
            if cells.dtype.is_numeric():
                count += len(places_of_codes(cells.cast(pl.Float64).to_numpy()))
            else:
                count += int((cells.cast(pl.String) + " ").str.contains(_SPELT).sum())
        if count > 1:
            return True
    return False


class Extremes:
    """A cheap look at a column as it goes by, for when a census of it is worth the time."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        """How often each batch's lowest and highest value occurred in it."""
        self._sample = np.empty(0)

    def may_hold_code(self, values: Floats) -> bool:
        """Takes in the next batch."""
        if not len(values):
            return False
        ends = {float(values.min()), float(values.max())}
        self._counts.update({end: int(np.count_nonzero(values == end)) for end in ends})
        self._sample = np.append(self._sample, values[:: len(values) // _SAMPLED_PER_BATCH + 1])
        candidates = ends | {min(self._counts), max(self._counts)}
        return any(self._is_suspect(value) for value in candidates if self._counts[value] > 1)

    def _is_suspect(self, value: float) -> bool:
        if value in CODES:
            return True
        others, counts = np.unique(self._sample[self._sample != value], return_counts=True)
        return len(others) >= FEWEST_LEVELS and is_outlying(value, others, counts)
