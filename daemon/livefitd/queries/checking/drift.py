"""Whether a stream's recent samples have left its baseline's fit.

A warning must be far rarer than a score's miss, and the six blocks behind a fit's errors say too
little of so thin a tail. So the baseline's noise is measured afresh, on many cells.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from livefit.results.display import counted, date_text, height_text, with_unit
from livefit.terms.evaluation import SCALES
from livefit.values.floats import Floats
from livefit.values.times import duration_text
from livefitd.cells.cells import header
from livefitd.cells.misfit import misfit
from livefitd.engine.face import Engine, Slots
from livefitd.engine.spans import AFTER_NEWEST, ANSWERED, OPEN_END, Span
from livefitd.queries.checking.findings import NOT_JUDGED, OK, UNKNOWN, WARNING, Findings, Fleet
from livefitd.queries.fit import groups_of
from livefitd.queries.references import References
from livefitd.queries.restating import route_for
from livefitd.queries.score import streams_at_once
from livefitd.queries.score_ranges import inflation
from livefitd.stats.choices import Choices, Plan

_CELLS = 48
_FALSE_WARNINGS = 2e-4  # a fifth of what is promised, as the noise is itself only estimated
_HIGHEST_MEMORY, _FEWEST_DOF = 0.99, 3
_SHORT_DOUBT = 2.5  # a short baseline that happens to look calm is the likeliest to warn falsely
_CLEAR_SLOPE = 3  # standard errors
_NEAR = 0.7  # of the limit
_ROUNDING = 1e-12  # of y, which an exact fit may miss by
_CLASSIC = Choices(errors="classic")


def drift(fleet: Fleet) -> tuple[Findings, Floats]:
    """The findings, and each bias in y's units."""
    engine, count = fleet.registry.engine, len(fleet.slots)
    bias, reach, baseline_n = (np.full(count, np.nan) for _ in range(3))
    spans: dict[object, int] = {None: 0}
    keys = [
        spans.setdefault(e.baseline and (e.baseline, e.recent), len(spans)) for e in fleet.limits
    ]
    span_of, tolerance = np.array(keys, np.int64)[fleet.which], fleet.limit("tolerance")
    watched = np.flatnonzero(span_of)
    for group in groups_of(engine.kind[fleet.slots[watched]] ^ span_of[watched]):
        first = watched[group[0]]
        limits, blueprint = fleet.limits[fleet.which[first]], engine.blueprints[fleet.slots[first]]
        plan, size = route_for(blueprint, _CLASSIC).plan, streams_at_once(blueprint, _CELLS)
        end = AFTER_NEWEST if fleet.span.end == OPEN_END else fleet.span.end
        both = Span(*limits.baseline or ()), Span(end=end, duration=limits.recent)
        for at in np.split(watched[group], range(size, len(group), size)):
            with np.errstate(all="ignore"):
                found = _measure(engine, fleet.slots[at], *both, plan, tolerance[at])
            bias[at], reach[at], baseline_n[at] = found

    def states(share: float) -> NDArray[Any]:
        cases = [span_of == 0, np.isnan(bias + reach), np.abs(bias) > share * reach]
        return np.select(cases, [NOT_JUDGED, UNKNOWN, WARNING], OK)

    def words(at: int) -> str:
        limits = fleet.limits[fleet.which[at]]
        last = f"the last {duration_text(limits.recent)}"
        if np.isnan(reach[at]) and limits.baseline:
            end = date_text(limits.baseline[1] / 1e9)
            held = f"{counted(int(baseline_n[at]), 'sample')} up to {end}"
            way = "lengthen it" + ", or set a tolerance" * (limits.tolerance is None)
            return f"its baseline, of {held}, is too short to show what is usual; {way}"
        if np.isnan(bias[at]):
            return f"{last} holds no samples to compare with its baseline, or only coarse history"
        size, most = (with_unit(height_text(abs(v[at]), 3), limits.unit) for v in (bias, reach))
        side = "above" if bias[at] > 0 else "below"
        cause = "noise explains up to" if limits.tolerance is None else "the tolerance is"
        return f"{size} {side} its baseline's fit over {last}, where {cause} {most}"

    return Findings(states(1), states(_NEAR), words), bias


def _measure(
    engine: Engine, slots: Slots, baseline: Span, recent: Span, plan: Plan, tolerance: Floats
) -> tuple[Floats, Floats, Floats]:
    """The bias, how large it may be, and the number of samples in the baseline."""
    before, since = engine.selections(slots, baseline), engine.selections(slots, recent)
    before["refusal"] = since["refusal"] = ANSWERED  # each shrinks to the buckets inside it
    fits = References.of_baselines(engine.fit_selections(slots, before, plan))
    cells = engine.cells(slots, before, np.arange(1, _CELLS + 1) / _CELLS)
    noise = _Noise(fits, misfit(cells, plan, fits.origins, fits.coef).products[..., 0, :], plan)
    cell = engine.cells(slots, since, np.ones(1))
    products, height, _ = misfit(cell, plan, fits.origins, fits.coef)
    n, weight = header(cell, "count")[:, 0].astype(float), products[:, 0, 0, 0]
    means = products[:, 0, 0] / weight[:, None]
    bias, terms = means[:, -1], np.nan_to_num(means[:, :-1])
    if plan.trend and plan.degree == 1:
        # A slope that is only noise would, in time, carry the fit anywhere.
        chance = np.sqrt((fits.factor[..., 1] ** 2).sum(axis=1) * noise.widening)
        is_level = np.abs(fits.coef[:, 1]) < _CLEAR_SLOPE * chance
        bias, terms[is_level, 1] = np.where(is_level & (n > 0), height[:, 0], bias), 0
    predicted = fits.coef[:, 0] + height[:, 0] - bias
    of_fit = (np.einsum("ijk,ik->ij", fits.factor, terms) ** 2).sum(axis=1)
    error = np.sqrt(of_fit * noise.widening + np.nan_to_num(noise.of_mean(n, weight)))
    reach = -stdtrit(noise.dof, _FALSE_WARNINGS / 2) * error + _ROUNDING * np.abs(fits.coef[:, 0])
    if plan.target != "y":
        back = SCALES[plan.target].back
        reach = np.abs(back(predicted + np.copysign(reach, bias)) - back(predicted))
        bias = back(predicted + bias) - back(predicted)
    # With so little known of the noise, the range is too wide for silence to mean anything.
    reach[(noise.independent < _FEWEST_DOF) & ~(np.abs(bias) > reach)] = np.nan
    is_fitted = np.isfinite(fits.coef[:, 0])
    return bias, np.where(is_fitted & ~np.isnan(tolerance), tolerance, reach), fits.n


class _Noise:
    """That of a baseline, from sample to sample and from cell to cell."""

    def __init__(self, fits: References, sums: Floats, plan: Plan) -> None:
        weights, size = sums[..., 0], len(plan.terms)
        scaled = np.nan_to_num(sums[..., -1] / np.sqrt(weights))
        cells, squares = (weights > 0).sum(axis=1), (scaled**2).sum(axis=1)
        self._variance, self._memory = fits.variance, _memory(fits.correlation, fits.n / _SHORT_DOUBT)
        self._of_cell = squares / np.maximum(cells - 1 - plan.model.array["trend"][0], 1)
        self._cell_n = fits.n / cells
        self._cell_memory = _memory((scaled[:, 1:] * scaled[:, :-1]).sum(axis=1) / squares, cells)
        self.widening = np.nan_to_num(self._long_run(fits.n) / fits.variance, nan=1).clip(min=1)
        """Of the fit's classic variances."""
        self.independent = np.minimum(fits.n / self.widening, 4 * cells) - size - 1
        self.dof = np.minimum(np.maximum(self.independent, _FEWEST_DOF), fits.dof)

    def of_mean(self, n: Floats, weight: Floats) -> Floats:
        """The variance of the mean of n samples."""
        hidden = 1 / (1 - np.minimum(2 * self.widening / (self._cell_n * _CELLS), 0.5))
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
