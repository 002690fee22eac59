"""A baseline's noise, from sample to sample and from cell to cell.

A warning must be far rarer than a score's miss, and the six blocks behind a fit's errors say too
little of so thin a tail. So it is measured afresh, on many cells.
"""

import numpy as np

from livefit.values.floats import Floats
from livefitd.engine.buckets import BASELINE_CELLS
from livefitd.queries.change.references import References
from livefitd.queries.change.score_ranges import inflation
from livefitd.stats.choices import Plan

FEWEST_DOF = 3
_HIGHEST_MEMORY = 0.99
_SHORT_DOUBT = 2.5  # a short baseline that happens to look calm is the likeliest to warn falsely


class Noise:
    def __init__(self, fits: References, sums: Floats, plan: Plan) -> None:
        weights, size = sums[..., 0], len(plan.terms)
        scaled = np.nan_to_num(sums[..., -1] / np.sqrt(weights))
        cells, squares = (weights > 0).sum(axis=1), (scaled**2).sum(axis=1)
        self._variance, self._memory = (
            fits.variance,
            _memory(fits.correlation, fits.n / _SHORT_DOUBT),
        )
        self._of_cell = squares / np.maximum(cells - 1 - plan.model.array["trend"][0], 1)
        self._cell_n = fits.n / cells
        self._cell_memory = _memory((scaled[:, 1:] * scaled[:, :-1]).sum(axis=1) / squares, cells)
        self.widening = np.nan_to_num(self._long_run(fits.n) / fits.variance, nan=1).clip(min=1)
        """How many times larger the fit's variances are than the classic ones."""
        self.independent = np.minimum(fits.n / self.widening, 4 * cells) - size - 1
        self.dof = np.minimum(np.maximum(self.independent, FEWEST_DOF), fits.dof)

    def of_mean(self, n: Floats, weight: Floats) -> Floats:
        """The variance of the mean of n samples."""
        hidden = 1 / (1 - np.minimum(2 * self.widening / (self._cell_n * BASELINE_CELLS), 0.5))
        variance: Floats = np.minimum(self._long_run(n), self._variance * n) * hidden / weight
        return variance

    def _long_run(self, n: Floats) -> Floats:
        slow = self._of_cell * inflation(self._cell_memory, np.maximum(n / self._cell_n, 1))
        variance: Floats = np.maximum(self._variance * inflation(self._memory, n), slow)
        return variance


def _memory(seen: Floats, n: Floats) -> Floats:
    """A correlation of residuals, with what fitting hides of it put back."""
    memory: Floats = np.nan_to_num(seen + 2 * (1 + seen) / n).clip(0, _HIGHEST_MEMORY)
    return memory
