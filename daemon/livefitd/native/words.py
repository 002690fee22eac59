"""Eight bytes of text at a time, and hashes of them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from livefit.values.floats import Ints
from livefitd.native.jit import entry, kernel
from livefitd.native.memory import WORD, ints_at

ONES = 0x0101010101010101
HIGH_BITS = (ONES << 7) - 2**64
_MIXER = 0x2545F4914F6CDD1D


@kernel
def marks(word: int, character: int) -> int:
    """Its lowest bit that is set lies in the first byte that is this character."""
    differences = word ^ (character * ONES)
    return (differences - ONES) & ~differences & HIGH_BITS


@kernel
def bytes_before(marked: int) -> int:
    return int(trailing_zeros(marked) >> 3) if marked else WORD


@kernel
def first_bytes(word: int, count: int) -> int:
    return word if count >= WORD else word & ((1 << 8 * count) - 1)


@kernel
def mixed(code: int, word: int) -> int:
    code = (code ^ word) * _MIXER
    return code ^ ((code >> 32) & 0xFFFFFFFF)


def grouped(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, and each one's place among them. `np.unique` would sort, at a cost."""
    table = np.zeros(2 << len(keys).bit_length(), np.int64)
    distinct, places = np.empty((2, len(keys)), np.int64)
    count = group(keys, table.ctypes.data, len(table) - 1, distinct.ctypes.data, places.ctypes.data)
    return distinct[:count], places


@entry
def group(keys: NDArray[np.int64], table: int, mask: int, distinct: int, places: int) -> int:
    cells, found, count = ints_at(table), ints_at(distinct), 0
    for row in range(len(keys)):
        at = mixed(mixed(0, keys[row]), 0) & mask
        while cells[at] and found[cells[at] - 1] != keys[row]:
            at = (at + 1) & mask
        if not cells[at]:
            found[count], count = keys[row], count + 1
            cells[at] = count
        ints_at(places)[row] = cells[at] - 1
    return count
