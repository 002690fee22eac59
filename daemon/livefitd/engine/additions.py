"""Samples on their way into the engine."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.values.batch import Batch
from livefit.values.floats import Floats, Ints
from livefitd.engine.blueprint import Blueprint

Slots = NDArray[np.int32]


class Addition(NamedTuple):
    """Samples with their streams resolved, ready to apply or to log."""

    slots: Slots
    """One for all the samples, or one for each."""
    time: Ints
    x: Floats
    y: Floats
    weight: Floats
    latest: int
    """A later time is in the future."""

    @classmethod
    def of(cls, batch: Batch, slots: Slots, latest: int) -> "Addition":
        slots = slots if batch.name_index is None or len(slots) == 1 else slots[batch.name_index]
        return cls(slots, batch.flat_times(), *batch.flat_values(), latest)

    def take(self, rows: Ints) -> "Addition":
        x = self.x.reshape(-1, len(self.y)).take(rows, axis=1).reshape(-1)
        weight = self.weight[rows] if len(self.weight) else self.weight
        return Addition(self.slots[rows], self.time[rows], x, self.y[rows], weight, self.latest)

    def derived(
        self, derivations: Ints, blueprints: Mapping[int, Blueprint]
    ) -> Iterator[tuple[Any, "Addition"]]:
        """For each derivation among its slots: which rows, and those with their variables."""
        is_uniform = (derivations == derivations[0]).all()
        for derivation in derivations[:1] if is_uniform else np.unique(derivations):
            rows = range(len(self.y)) if is_uniform else np.flatnonzero(derivations == derivation)
            some = self if isinstance(rows, range) else self.take(rows)
            if derivation:
                x, y = blueprints[int(some.slots[0])].variables.derive(*some[1:4])
                some = some._replace(x=x, y=y)
            yield rows, some
