"""Whether a stream's recent samples have left its baseline's fit."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from livefit.results.display import counted, date_text, height_text, with_unit
from livefit.terms.evaluation import to_y
from livefit.values.floats import Floats
from livefit.values.times import duration_text
from livefitd.cells.cells import header
from livefitd.cells.misfit import misfit
from livefitd.engine.buckets import BASELINE_CELLS
from livefitd.engine.face import Engine, Slots
from livefitd.engine.spans import AFTER_NEWEST, ANSWERED, OPEN_END, Span
from livefitd.queries.change.references import References
from livefitd.queries.change.score import streams_at_once
from livefitd.queries.checking.findings import NOT_JUDGED, OK, UNKNOWN, WARNING, Findings, Fleet
from livefitd.queries.checking.noise import FEWEST_DOF, Noise
from livefitd.queries.fit import groups_of
from livefitd.queries.restating import route_for
from livefitd.stats.choices import Choices, Plan

_FALSE_WARNINGS = 2e-4  # a fifth of what is promised, as the noise is itself only estimated
_MOMENTS = 12
_LEAST_REST = 0.7  # of the limit, once the worst of those moments is left out
_NEAR = 0.7  # of the limit
_ROUNDING = 1e-12  # of y, which an exact fit may miss by
_CLASSIC = Choices(errors="classic")


class _Measures(NamedTuple):
    """For each stream. Sizes are in y's units."""

    bias: Floats
    reach: Floats
    """How large the bias may be; NaN if the baseline cannot tell."""
    is_lone: NDArray[Any]
    """Whether one moment of the recent time makes most of the bias."""
    is_level: NDArray[Any]
    """Whether the baseline is a trend with no clear slope."""
    baseline_n: Floats


def drift(fleet: Fleet) -> tuple[Findings, Floats]:
    """The findings, and each bias."""
    spans: dict[object, int] = {None: 0}
    keys = [
        spans.setdefault(each.baseline and (each.baseline, each.recent), len(spans))
        for each in fleet.limits
    ]
    span_of = np.array(keys, np.int64)[fleet.which]
    found = _measure_all(fleet, span_of)
    tolerance, has_fit = fleet.limit("tolerance"), ~np.isnan(found.bias)
    reach = np.where(np.isnan(tolerance) | ~has_fit, found.reach, tolerance)
    is_excused = np.isnan(tolerance) & (found.is_lone > 0)
    found = found._replace(reach=reach, is_lone=is_excused)

    def states(share: float) -> NDArray[Any]:
        warns = (np.abs(found.bias) > share * reach) & ~is_excused
        cases = [span_of == 0, np.isnan(found.bias + reach), warns]
        return np.select(cases, [NOT_JUDGED, UNKNOWN, WARNING], OK)

    return Findings(states(1), states(_NEAR), partial(_words, fleet, found)), found.bias


def _words(fleet: Fleet, found: _Measures, at: int) -> str:
    limits, slot = fleet.limits[fleet.which[at]], int(fleet.slots[at])
    bias, reach, is_lone, is_level, baseline_n = (each[at] for each in found)
    assert limits.baseline
    (start, end), last = limits.baseline, f"the last {duration_text(limits.recent)}"
    if start > fleet.now:
        return f"its baseline begins only at {date_text(start / 1e9)}"
    if np.isnan(reach):
        held = f"{counted(int(baseline_n), 'sample')} up to {date_text(end / 1e9)}"
        if cut := fleet.registry.engine.select(slot, Span(start, end)).omitted:
            held += f" ({cut:,} more are in history buckets that straddle its ends)"
        way = "lengthen it" + ", or set a tolerance" * (limits.tolerance is None)
        return f"its baseline, of {held}, is too short to show what is usual; {way}"
    if np.isnan(bias):
        return f"{last} holds no samples to compare with its baseline, or only coarse history"
    size, most = (with_unit(height_text(abs(each), 3), limits.unit) for each in (bias, reach))
    side = f"{size} above" if bias > 0 else f"{size} below" if bias else "level with"
    is_trend = not fleet.registry.engine.blueprints[slot].inputs
    what = "mean" if is_level else "trend" if is_trend else "fit"
    cause = "noise explains up to" if limits.tolerance is None else "the tolerance is"
    glitch = "; but most of that is one glitch" if is_lone and abs(bias) > reach else ""
    return f"{side} its baseline's {what} over {last}, where {cause} {most}{glitch}"


def _measure_all(fleet: Fleet, span_of: NDArray[np.int64]) -> _Measures:
    """`span_of` is equal for streams with the same spans, and 0 for those with no baseline."""
    engine, watched, steps = fleet.registry.engine, np.flatnonzero(span_of), fleet.steps()
    found = np.full((len(_Measures._fields), len(span_of)), np.nan)
    end = AFTER_NEWEST if fleet.span.end == OPEN_END else fleet.span.end
    for group in groups_of(engine.kind[fleet.slots[watched]] ^ span_of[watched]):
        first = watched[group[0]]
        limits, blueprint = fleet.limits[fleet.which[first]], engine.blueprints[fleet.slots[first]]
        plan, size = route_for(blueprint, _CLASSIC).plan, streams_at_once(blueprint, BASELINE_CELLS)
        both = Span(*limits.baseline or ()), Span(end=end, duration=limits.recent)
        for at in np.split(watched[group], range(size, len(group), size)):
            found[:, at] = _measure(engine, fleet.slots[at], *both, plan, steps[at])
    return _Measures(*found)


@np.errstate(all="ignore")
def _measure(
    engine: Engine, slots: Slots, baseline: Span, recent: Span, plan: Plan, steps: Floats
) -> _Measures:
    before, since = engine.selections(slots, baseline), engine.selections(slots, recent)
    before["refusal"] = since["refusal"] = ANSWERED  # each shrinks to the buckets inside it
    fits = References.of_baselines(engine.fit_selections(slots, before, plan))
    cells = engine.cells(slots, before, np.arange(1, BASELINE_CELLS + 1) / BASELINE_CELLS)
    noise = Noise(fits, misfit(cells, plan, fits.origins, fits.coef).products[..., 0, :], plan)
    critical = -stdtrit(noise.dof, _FALSE_WARNINGS / 2)
    cells = engine.cells(slots, since, np.arange(1, _MOMENTS + 1) / _MOMENTS)
    products, heights, _ = misfit(cells, plan, fits.origins, fits.coef)
    n, weights = header(cells, "count").sum(axis=1).astype(float), products[..., 0, 0]
    weight, misses = weights.sum(axis=1), products[..., 0, -1]
    terms = np.nan_to_num(products[..., 0, :-1].sum(axis=1) / weight[:, None])
    variance, is_level = np.nan_to_num(noise.of_mean(n, weight)), np.zeros(len(slots), bool)
    if plan.trend and plan.degree == 1:
        # A slope that may be noise would, in time, carry the fit anywhere. It counts as noise.
        ratio = np.nan_to_num(fits.coef[:, 1] ** 2 / (fits.factor[..., 1] ** 2).sum(axis=1))
        is_level = ratio <= critical**2 * noise.widening
        misses, terms[is_level, 1] = np.where(is_level[:, None], weights * heights, misses), 0
        variance += np.where(is_level, ratio * fits.variance / fits.n, 0)
    bias = misses.sum(axis=1) / weight
    variance += (np.einsum("ijk,ik->ij", fits.factor, terms) ** 2).sum(axis=1) * noise.widening
    reach = critical * np.sqrt(variance) + _ROUNDING * np.abs(fits.coef[:, 0])
    reach = np.maximum(reach, is_level * steps / 2)  # a coarse sensor may sit that far off
    rest = np.abs(bias) * weight - (misses * np.sign(bias)[:, None]).max(axis=1)
    is_lone = ((weights > 0).sum(axis=1) > 2) & (rest / weight < _LEAST_REST * reach)
    if plan.target != "y":
        predicted = fits.coef[:, 0] + (weights * heights).sum(axis=1) / weight - bias
        ends = predicted, predicted + bias, predicted + np.copysign(reach, bias)
        usual, actual, edge = (to_y(plan.target, each) for each in ends)
        bias, reach = actual - usual, np.abs(edge - usual)
    # With so little known of the noise, the range is too wide for silence to mean anything.
    reach[(noise.independent < FEWEST_DOF) & ~(np.abs(bias) > reach)] = np.nan
    return _Measures(bias, reach, is_lone, is_level, fits.n)
