"""Huber's robust fit, by reweighting rows until their weights settle.

It follows the usual conventions: a threshold of 1.345, the median absolute residual as the
scale, and Huber's first correction for the covariance.
"""

import math
from typing import NamedTuple

from livefit.values.floats import Floats
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, floats_at
from livefitd.stats import sums
from livefitd.stats.accumulate import Tiles, add_rows
from livefitd.stats.order import MAD_TO_SIGMA, median
from livefitd.stats.residuals import write_residuals
from livefitd.stats.rows import Rows, reweighted
from livefitd.stats.solve import Model, Solution, solve
from livefitd.stats.sums import Sums

SCRATCH_COLUMNS = 3
"""`reweigh` needs this many doubles for each row, and leaves the weights in the first column."""

_THRESHOLD = 1.345
_TOLERANCE = 1e-9
_LEAST_SHARE = 1e-18
_MOST_ROUNDS = 300


class Huber(NamedTuple):
    scale: float
    noise: float
    """Takes the place of sigma in the classic covariance of the plain sums."""
    inflation: float
    """How much more the fit moves with its data than one whose weights stay fixed."""
    discounted: int


@kernel
def reweigh(
    total: Sums, rows: Rows, scratch: int, model: Model, solution: Solution, tiles: Tiles
) -> Huber:
    """Turn `total`, the plain sums of the rows, into their robustly weighted sums."""
    weights = floats_at(scratch)
    sizes = floats_at(scratch + rows.size * WORD)
    spare = floats_at(scratch + 2 * rows.size * WORD)
    for at in range(rows.size):
        weights[at] = _own_weight(rows, at)
    scale = 0.0
    for _ in range(_MOST_ROUNDS):
        solve(total, model, solution)
        _residual_sizes(rows, model, solution, sizes)
        for at in range(rows.size):
            spare[at] = sizes[at]
        # Where most rows lie on the line exactly, the scale stops at y's own rounding.
        y = sums.inputs_of(total.shape)
        size = abs(sums.origin(total, y)) + math.sqrt(solution.explained / sums.weight(total))
        floor = 2.0**-48 * size * math.sqrt(sums.weight(total) / rows.size) + 1e-300
        scale = max(MAD_TO_SIGMA * median(spare, rows.size), floor)
        unsettled = 0
        for at in range(rows.size):
            share = min(1.0, _THRESHOLD * scale / sizes[at])
            # Such a row has no pull left, but its square would drown the others' in rounding.
            vanishes = share < _LEAST_SHARE or (scale == floor and share < 1)
            weight = 0.0 if vanishes else _own_weight(rows, at) * share
            unsettled += abs(weight - weights[at]) > _TOLERANCE * weight
            weights[at] = weight
        if unsettled == 0:
            break
        sums.clear(total, total.shape)
        add_rows(total, reweighted(rows, scratch), tiles)
    return _describe(sizes, rows.size, scale, solution.rank)


@kernel
def _own_weight(rows: Rows, at: int) -> float:
    return floats_at(rows.weight)[at] if rows.weight else 1.0


@kernel
def _residual_sizes(rows: Rows, model: Model, solution: Solution, sizes: Floats) -> None:
    write_residuals(rows, model, solution, sizes)
    for at in range(rows.size):
        sizes[at] = abs(sizes[at]) * math.sqrt(_own_weight(rows, at))


@kernel
def _describe(sizes: Floats, count: int, scale: float, rank: int) -> Huber:
    inside, clipped_squares, shares = 0, 0.0, 0.0
    for at in range(count):
        inside += sizes[at] <= _THRESHOLD * scale
        clipped_squares += min(sizes[at], _THRESHOLD * scale) ** 2
        shares += min(1.0, _THRESHOLD * scale / sizes[at])
    share_inside = inside / count
    correction = 1 + rank / count * (1 - share_inside) / share_inside
    noise = correction * math.sqrt(clipped_squares / (count - rank)) / share_inside
    return Huber(scale, noise, shares / inside, count - inside)
