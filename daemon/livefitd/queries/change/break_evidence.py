"""How many breaks the data bear out, among the best partitions with each number of them.

A break's gain is the squared error that it saves. Noise that remembers its past yields large gains
by chance, so a gain is measured against the noise's long-run variance, which a first-order
autoregression of the cells' residuals gives. Where the residuals wander, as around a smooth curve,
nothing is noise, and a break must instead be large enough to see on a chart.
"""

from typing import NamedTuple

import numpy as np

from livefit.values.floats import Floats, Ints
from livefitd.cells.partition import Partitions

_LONGEST_MEMORY = 0.9
"""The highest correlation between neighbouring cells that is put down to noise."""
_SETTLED = 10
"""Independent cells' worth in each stretch, below which the noise is poorly known."""
_VISIBLE_POINTS = 500
"""A chart shows about so many, and more samples make no break easier to see."""
# A short series must also beat one fit with correlated noise, by the first as a likelihood ratio,
# or by the second in long-run variances at the longest memory. Set for 5% false breaks.
_LIKELIHOOD_RATIO, _BEYOND_ANY_MEMORY = 17, 12
_RATIO_PER_MEMORY = 16  # times its square, as chance gives higher ratios near a random walk
_SUMS_ROUNDING, _VALUE_ROUNDING = 1e-12, 1e-30


class Series(NamedTuple):
    counts: Ints
    weights: Floats
    even: Ints
    """The cells at which groups of about equal size begin. The noise is measured on those."""
    parameters: int
    trend_squares: float | None
    """Of y around its mean, if y is fitted against time alone."""
    squares: float
    """Of y around 0."""


class _Noise(NamedTuple):
    """For each partition."""

    variance: Floats
    long_run: Floats
    independent: Floats
    """How many independent cells its residuals are worth."""
    is_better: Floats
    """Whether it beats a single fit with correlated noise."""


def count_breaks(best: Partitions, series: Series) -> int:
    breaks, n, size = np.arange(len(best.totals)), series.counts.sum(), series.parameters
    with np.errstate(all="ignore"):
        noise = _noise(best, series)
        # What each of its breaks saves, against the best with any fewer.
        fewer = (best.totals - best.totals[:, None]) / (breaks[:, None] - breaks)
        gain = np.min(fewer, axis=1, where=breaks[:, None] > breaks, initial=np.inf)
        evidence = np.minimum(gain, _weakest(best, series, noise.variance)) / noise.long_run
        chance = size + 4.4 * np.sqrt(size) + 8.8  # about the 99.5% point of the largest χ²
        doubt = np.maximum(_SETTLED * (breaks + 1) / noise.independent, 1) ** 2
    points = min(n, _VISIBLE_POINTS)
    visible = 2 * np.log(points) * (series.trend_squares or best.totals[0]) / points
    holds = noise.is_better & (evidence > chance * np.where(gain > visible, 1, doubt))
    return int(breaks[holds].max(initial=0))


def _noise(best: Partitions, series: Series) -> _Noise:
    breaks, n, size = np.arange(len(best.totals)), series.counts.sum(), series.parameters
    weights = np.add.reduceat(series.weights, series.even)
    sums = np.add.reduceat(best.residuals, series.even, axis=1)
    scaled = sums[:, weights > 0] / np.sqrt(weights[weights > 0])
    cells = scaled.shape[1]
    floor = _SUMS_ROUNDING * best.totals[0] + _VALUE_ROUNDING * series.squares
    left = n - (breaks + 1) * size - breaks
    variance = np.where(left > 1, np.maximum(best.totals / left, floor), np.inf)
    # Fitting uses up some of the cells' freedom, and so hides some of their correlation.
    used = (breaks + 1) * (min(size, 2) + max(size - 2, 0) * cells / n) + breaks
    squares = np.einsum("ij,ij->i", scaled, scaled) + floor
    seen = np.einsum("ij,ij->i", scaled[:, 1:], scaled[:, :-1]) / squares
    memory = np.maximum(seen + (1 + seen) * used / cells, 0)
    freedom = np.maximum(cells - used, 1)

    def long_run(fitted: Floats | float, assumed: Floats | float) -> Floats:
        surprises: Floats = squares / freedom * (1 + fitted**2 - 2 * fitted * seen)
        return surprises / (1 - assumed) ** 2

    unexplained = squares * (1 - seen.clip(0, 1) ** 2)
    ratio = freedom * np.log(unexplained[0] / unexplained)
    worst = (best.totals[0] - best.totals) / long_run(_LONGEST_MEMORY, _LONGEST_MEMORY)
    needed = _LIKELIHOOD_RATIO + _RATIO_PER_MEMORY * seen[0].clip(0, 1) ** 2
    is_better = (ratio > needed * (breaks + 1) / 2) | (worst > _BEYOND_ANY_MEMORY * breaks)
    usual = long_run(seen.clip(0, _LONGEST_MEMORY), memory.clip(max=_LONGEST_MEMORY))
    return _Noise(
        variance,
        np.maximum(usual, variance),
        cells * (1 - memory.clip(max=0.999)) / (1 + memory),
        is_better | (n > cells),  # the ratio sees only the means of cells, so they must be samples
    )


def _weakest(best: Partitions, series: Series, variance: Floats) -> Floats:
    """The least gain of any one break, discounted where a stretch beside it is louder than most."""
    edges, places = best.edges, np.concatenate([[0], np.cumsum(series.counts)])
    errors = best.errors[edges[:, :-1], edges[:, 1:]]
    loudness = errors / (np.diff(places[edges]) - series.parameters) / variance[:, None]
    louder = np.maximum(np.maximum(loudness[:, 1:], loudness[:, :-1]), 1)
    gains = best.errors[edges[:, :-2], edges[:, 2:]] - errors[:, 1:] - errors[:, :-1]
    is_break = edges[:, 1:-1] < edges[:, -1:]
    weakest: Floats = np.min(gains / louder, axis=1, where=is_break, initial=np.inf)
    return weakest
