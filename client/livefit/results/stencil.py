"""Many dicts of one form, which travel as the first of them and columns of what varies."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@contextmanager
def collector_paused() -> Iterator[None]:
    """For building many containers with no cycles, which the collector would walk many times."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def filled(first: Any, columns: Any, count: int) -> list[Any]:
    """So many values like `first`, which share nothing that can be changed.

    `columns` is a map that mirrors the varying part of `first`. Each of its leaves is a list with
    a value for each, or the bytes of 64-bit numbers.
    """
    if isinstance(columns, list):
        return columns
    if isinstance(columns, bytes):
        numbers = np.frombuffer(columns, "<i8" if isinstance(first, int) else "<f8")
        return list(numbers.reshape(count, *np.shape(first)).tolist())
    if not isinstance(first, list | dict):
        return [first] * count
    if isinstance(first, list) and any(isinstance(each, list | dict) for each in first):
        items = (filled(each, {}, count) for each in first)
        return list(map(list, zip(*items, strict=True)))
    copies = [first.copy() for _ in range(count)]
    for key, value in first.items() if isinstance(first, dict) else ():
        if key in columns or isinstance(value, list | dict):
            values = filled(value, columns.get(key, {}), count)
            for copy, each in zip(copies, values, strict=True):
                copy[key] = each
    return copies
