"""Finds the slots of thousands of joined names without making a Python string of each.

It is a cache in front of the registry's dict: a hash table over the names' bytes.
"""

import secrets

import numpy as np
from numpy.typing import NDArray

from livefit.values.names import SEPARATOR, JoinedNames, join_names
from livefitd.engine.layout import NO_SLOT
from livefitd.native.jit import entry, kernel
from livefitd.native.memory import (
    WORD,
    address_of,
    allocate,
    dtype_of,
    ints_at,
    prefetch,
    struct_at,
)
from livefitd.native.words import bytes_before, first_bytes, marks, mixed

Bytes = NDArray[np.uint8]

_SEPARATOR = ord(SEPARATOR)
_PADDING = SEPARATOR.encode() * WORD  # names are read a word at a time


class _Cell:
    start: int
    """Where the name begins among the known bytes. 0 marks an empty cell."""
    slot: int


_cell_at = struct_at(_Cell)
_CELL = dtype_of(_Cell)
_CELL_BYTES = _CELL.itemsize


class NameCache:
    def __init__(self) -> None:
        self._seed = secrets.randbits(63)
        self.misses = 0
        """How many names were looked up in vain since the cache was last filled."""
        self.fill({})

    def fill(self, slot_of: dict[str, int]) -> None:
        self._known = np.frombuffer(b"*" + join_names(list(slot_of)) + _PADDING, np.uint8)
        self._mask = (1 << (2 * len(slot_of)).bit_length()) - 1
        self._cells = allocate(_CELL, self._mask + 1)
        slots = np.fromiter(slot_of.values(), np.int32, len(slot_of))
        _insert(self._cells.address, self._mask, self._seed, self._known, slots)
        self.misses = 0

    def find(self, names: JoinedNames) -> NDArray[np.int64]:
        """NO_SLOT for a name that is not in the cache."""
        found = allocate(np.int64, len(names))
        wanted = np.frombuffer(names.data + _PADDING, np.uint8)
        table = self._cells.address, self._mask, self._seed, self._known
        _find(*table, wanted, found.address, len(names))
        return found.array


@kernel
def _word(address: int) -> tuple[int, int]:
    """Up to eight bytes of a name, with zeros from the separator on, and how many they are."""
    word = ints_at(address)[0]
    size = bytes_before(marks(word, _SEPARATOR))
    return first_bytes(word, size), size


@kernel
def _hash(address: int, seed: int) -> tuple[int, int]:
    """The hash and the length of the name at an address."""
    value, length, size = seed, 0, WORD
    while size == WORD:
        word, size = _word(address + length)
        value, length = mixed(value, word), length + size
    return mixed(value, 0) >> 32, length


@kernel
def _same(a: int, b: int) -> bool:
    while _word(a) == _word(b):
        if _word(a)[1] < WORD:
            return True
        a, b = a + WORD, b + WORD
    return False


@entry
def _insert(cells: int, mask: int, seed: int, known: Bytes, slots: NDArray[np.int32]) -> None:
    start = 1
    for slot in slots:
        at, length = _hash(address_of(known) + start, seed)
        while _cell_at(cells + (at & mask) * _CELL_BYTES).start:
            at += 1
        cell = _cell_at(cells + (at & mask) * _CELL_BYTES)
        cell.start, cell.slot, start = start, slot, start + length + 1


@entry
def _find(
    cells: int, mask: int, seed: int, known: Bytes, wanted: Bytes, found: int, count: int
) -> None:
    # Hashing first lets the cells, which are seldom in cache, load side by side.
    name = address_of(wanted)
    for row in range(count):
        at, length = _hash(name, seed)
        ints_at(found)[row], name = length << 32 | at & mask, name + length + 1
    name = address_of(wanted)
    for row in range(count):
        prefetch(cells + (ints_at(found)[min(row + 16, count - 1)] & mask) * _CELL_BYTES)
        ahead = _cell_at(cells + (ints_at(found)[min(row + 8, count - 1)] & mask) * _CELL_BYTES)
        prefetch(address_of(known) + ahead.start)
        at, length = ints_at(found)[row] & mask, ints_at(found)[row] >> 32
        cell = _cell_at(cells + at * _CELL_BYTES)
        while cell.start and not _same(name, address_of(known) + cell.start):
            at += 1
            cell = _cell_at(cells + (at & mask) * _CELL_BYTES)
        ints_at(found)[row], name = cell.slot if cell.start else NO_SLOT, name + length + 1
