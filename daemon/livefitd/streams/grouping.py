"""A fleet has many streams of few kinds, so work is done once for each kind."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def grouped(values: Iterable[V], keys: Iterable[K]) -> dict[K, list[V]]:
    """The values under each one's key, in the order in which they came."""
    groups = defaultdict(list)
    for value, key in zip(values, keys, strict=True):
        groups[key].append(value)
    return groups
