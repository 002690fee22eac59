"""How far the mean residual of a span may lie from 0 if nothing has changed.

Two things move it: the fit's own error where the span's inputs lie, and the span's noise. That is
taken to be like the fit's own, with its correlation, unless the span is clearly louder.
"""

import numpy as np

from livefit.values.floats import Floats
from livefitd.queries.change.references import References

CELLS = 12
_CLEAR_CORRELATION = 1.7  # standard errors
_HIGHEST_CORRELATION = 0.999
_CLEARLY_LOUDER = 2.5  # times the variance, which chance passes once in fifty
_ROUNDING = 2.0**-51  # of the coefficients, which is all that an exact fit misses by
_FEWEST_STEPS = 5
_OWN_DOF, _FEWEST_DOF = 5, 2
_SPENT_ON_MEMORY = 4  # degrees of freedom


def bias_error(
    fits: References, terms: Floats, n: Floats, weights: Floats, sums: Floats
) -> tuple[Floats, Floats]:
    """The standard error of the mean residual, and its degrees of freedom.

    `terms` are the span's means, and `weights` and `sums` those of its cells and their residuals.
    """
    weight = weights.sum(axis=1)
    of_fit = (np.einsum("ijk,ik->ij", fits.factor, terms) ** 2).sum(axis=1)
    seen = np.where(fits.correlation * np.sqrt(fits.n) > _CLEAR_CORRELATION, fits.correlation, 0)
    memory = np.minimum(seen + (seen > 0) * 3 * (1 + seen) / fits.n, _HIGHEST_CORRELATION)
    noise = fits.variance / weight * inflation(memory, n)
    # Blocks also see a slow wander, which hardly shows from one sample to the next.
    of_mean = (fits.factor[..., 0] ** 2).sum(axis=1)
    wander = np.minimum(of_mean * fits.n / n, np.maximum(fits.variance * n / weight, of_mean))
    noise = np.where(fits.has_blocks, np.maximum(noise, wander), noise)
    of_fit = np.where(fits.has_blocks, of_fit, of_fit * inflation(memory, fits.n))
    own = _own_noise(weights, sums, fits.is_unordered) / weight
    is_louder = own > _CLEARLY_LOUDER * noise
    of_fit = np.where(is_louder & fits.is_unordered & (noise > 0), of_fit * own / noise, of_fit)
    dof = np.where(is_louder, np.minimum(fits.dof, _OWN_DOF), fits.dof)
    # A baseline that is short beside the noise's memory has seen little of that noise.
    few = np.maximum(fits.n / inflation(memory, fits.n) - _SPENT_ON_MEMORY, _FEWEST_DOF)
    dof = np.where(memory > 0, np.minimum(dof, np.floor(few)), dof)
    rounding = _ROUNDING * np.abs(fits.coef * terms).sum(axis=1)
    return np.sqrt(of_fit + np.where(is_louder, own, noise) + rounding**2), dof


def inflation(memory: Floats, n: Floats) -> Floats:
    """How many times correlation multiplies the variance of a mean of n samples."""
    edges = 2 * memory * (1 - memory**n) / (n * (1 - memory) ** 2)
    times: Floats = (1 + memory) / (1 - memory) - edges
    return times


def _own_noise(weights: Floats, sums: Floats, is_unordered: Floats) -> Floats:
    """The long-run variance of the span's residuals, at weight 1."""
    # From steps between cells, so that a change inside the span hardly passes for noise.
    steps = np.diff(sums / weights) ** 2 / (1 / weights[:, 1:] + 1 / weights[:, :-1])
    count = np.isfinite(steps).sum(axis=1)
    own: Floats = np.where(count >= _FEWEST_STEPS, np.nansum(steps, axis=1) / count, 0)
    if is_unordered.any():  # steps would understate a memory that the fit does not vouch for
        weights, sums = (each[:, ::2] + each[:, 1::2] for each in (weights, sums))
        mean = sums.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        spread = np.nansum(weights * (sums / weights - mean) ** 2, axis=1) / _OWN_DOF
        own = np.maximum(own, spread)
    return own
