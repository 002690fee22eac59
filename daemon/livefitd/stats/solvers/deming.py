"""Deming's line, for an x that is noisy too, and its errors after Fuller."""

import math

from livefitd.native.jit import kernel
from livefitd.native.memory import address_of
from livefitd.stats import dd
from livefitd.stats.solve import Model, Solution, get, put, row_of
from livefitd.stats.sums import UNITS_PER_SECOND


@kernel
def tilt(model: Model, solution: Solution) -> bool:
    """Turn the least-squares line of one input about the means. Fails if it would be vertical."""
    if solution.sse == 0:
        return True
    coef, pivots = address_of(solution.coef), address_of(solution.pivot)
    ratio = model.deming / UNITS_PER_SECOND**2 if model.timed == 0 else model.deming
    plain, spread = get(coef, 1)[0], get(pivots, 1)[0]
    # The slope b solves plain·b² − excess·b − ratio·plain = 0. Each form avoids a cancellation.
    excess = plain * plain + solution.sse / spread - ratio
    root = math.hypot(excess, 2 * math.sqrt(ratio) * plain)
    slope = (excess + root) / (2 * plain) if excess > 0 else plain * (2 * ratio / (root - excess))
    if not math.isfinite(slope):
        return False
    mean = get(row_of(solution.lower, 1), 0)
    put(coef, 0, dd.add_product(get(coef, 0), mean, dd.add(get(coef, 1), (-slope, 0.0))))
    put(coef, 1, (slope, 0.0))
    added = spread * (slope - plain) ** 2
    solution.sse, solution.explained = solution.sse + added, solution.explained - added
    # Classic errors divide by this pivot. Only the true x informs the slope, and its noise adds.
    true_spread = spread * (plain / slope if excess > 0 else (root - excess) / (2 * ratio))
    noise = solution.sse / (ratio + slope * slope) * (ratio / (ratio + slope * slope))
    put(pivots, 1, (true_spread / (1 + noise / true_spread), 0.0))
    return True
