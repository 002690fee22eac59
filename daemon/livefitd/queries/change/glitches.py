"""Sets aside the cells that hold a glitch, which would otherwise pass for two breaks."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from livefit.values.floats import Floats, Ints
from livefitd.cells.misfit import Misfit, misfit
from livefitd.cells.windows import fit_windows
from livefitd.stats.choices import Plan
from livefitd.stats.estimate import CENTRED, ORIGIN

Flags = NDArray[np.bool_]

_CLEANINGS = 4  # each can uncover spikes that a far larger one hid
# A cell is wild beyond (this × its samples + that) × the variance around it: 5σ for a lone sample.
_WILD_PER_SAMPLE, _WILD_AT_LEAST = 4, 50
_WILD_LEVER = 1000  # times the squared distance of a term in all but a few cells
_MOST_LEVERS = 5  # any more, and it is how the machine runs


def without_glitches(cells: Floats, counts: Ints, plan: Plan) -> tuple[Misfit, float, Flags] | None:
    """The misfit to one fit of the sound cells, its y at its origins, and which cells those are."""
    is_kept = np.ones(len(cells), bool)
    for _ in range(_CLEANINGS):
        results, details = fit_windows(
            cells[is_kept], np.array([0]), np.array([is_kept.sum()]), plan
        )
        if not results["dof"][0] > 0:
            return None
        found = misfit(cells, plan, details[:, ORIGIN], details[:, CENTRED])
        is_sound = _is_sound(found.products, counts, is_kept)
        if not is_sound.any() or is_sound[is_kept].all():
            break
        # Only a glitch that swamps the rest spoils the fit as a reference.
        squares = np.diagonal(found.products, axis1=1, axis2=2)
        swamps = (squares[is_kept & ~is_sound].sum(0) > squares[is_sound].sum(0)).any()
        is_kept = is_sound
        if not swamps:
            break
    return found, details[0, CENTRED, 0], is_kept


def _is_sound(products: Floats, counts: Ints, is_kept: Flags) -> Flags:
    """Whether each cell is like its neighbours. A change lasts, and a glitch does not."""
    weight, total, squares = products[:, 0, 0], products[:, 0, -1], products[:, -1, -1]
    mean = total / weight
    within = np.maximum(squares - total * mean, 0)
    steps = np.diff(mean, prepend=mean[1]) ** 2 / 2
    variance = (within + weight * steps) / counts
    variance = np.maximum(median_filter(variance, 9, mode="mirror"), _typical(variance, counts))
    # Beside a jump, a cell on a slope is far from the median, but carries on from one side.
    around = np.pad(mean, 2, constant_values=np.inf)
    away = [np.abs(around[2 + by :][: len(mean)] - mean) / abs(by) for by in (-2, -1, 1, 2)]
    sides = np.minimum(np.maximum(*away[:2]), np.maximum(*away[2:]))
    offset = np.minimum(np.abs(mean - median_filter(mean, 5, mode="mirror")), sides)
    deviation = within + weight * offset**2
    rounding = 1e-14 * squares
    is_usual = deviation <= variance * (_WILD_PER_SAMPLE * counts + _WILD_AT_LEAST) + rounding
    is_sound: Flags = is_kept & is_usual & ~_has_wild_input(products)
    return is_sound


def _typical(values: Floats, counts: Ints) -> float:
    return float(np.quantile(values, 0.5, weights=counts, method="inverted_cdf"))


def _has_wild_input(products: Floats) -> Flags:
    """Such a cell draws the fit through itself, so its residual does not give it away."""
    weight, totals = products[:, 0, :1], products[:, 0, 1:-1]
    means, squares = totals / weight, np.diagonal(products, axis1=1, axis2=2)[:, 1:-1] / weight
    centre = np.sort(means, axis=0)[len(means) // 2]
    distances = np.maximum(squares - means**2, 1e-14 * squares) + (means - centre) ** 2
    is_varied = (means == centre).mean(axis=0) < 0.5  # a rare event is no glitch
    usual = np.sort(distances, axis=0)[max(len(means) * 9 // 10, len(means) - 1 - _MOST_LEVERS)]
    is_wild: Flags = np.any(distances > _WILD_LEVER * usual, axis=1, where=is_varied)
    return is_wild
