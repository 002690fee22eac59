"""How a fit does on a span of a stream, or of many: from the span's sums, with no rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values.times import to_seconds
from livefitd.cells.cells import header
from livefitd.cells.misfit import misfit
from livefitd.engine.blueprint import Blueprint
from livefitd.engine.face import Engine, Slots
from livefitd.engine.spans import ANSWERED, NEEDS_ROWS, STRADDLED, Selection
from livefitd.queries.change.references import GivenFit, References
from livefitd.queries.change.score_ranges import CELLS, bias_error
from livefitd.queries.columns import Labelled, WireColumn, critical_of
from livefitd.queries.fit import groups_of
from livefitd.queries.restating import Route, in_batches, restated, route_for
from livefitd.stats.choices import Choices, Plan
from livefitd.stats.sums import NO_TIME, columns_of
from livefitd.streams.advice import advice, finer_since, refusal
from livefitd.streams.registry import Matches, Registry
from livefitd.streams.spans import ZonedSpan

STATUSES = ("ok", "empty", "no_baseline", "refused")
OK, EMPTY, NO_BASELINE, REFUSED = range(len(STATUSES))

_FLOATS = (
    *("start", "end", "bias", "bias_low", "bias_high", "rmse", "r2"),
    *("total", "total_low", "total_high", "expected"),
)
_SHARES = np.arange(1, CELLS + 1) / CELLS
_PRODUCTS_AT_ONCE = 1 << 18


class Scoring(NamedTuple):
    against: GivenFit | ZonedSpan
    """A fit, or the span of each stream's baseline."""
    span: ZonedSpan
    choices: Choices


def score_columns(registry: Registry, matches: Matches, scoring: Scoring) -> dict[str, WireColumn]:
    """If no stream can answer, the first refusal is raised."""
    engine, count, first_refusal = registry.engine, len(matches.names), None
    blanks: dict[str, Any] = {"status": np.int8(REFUSED), "n": 0, "omitted": 0, "baseline_n": 0}
    blanks |= dict.fromkeys(_FLOATS, np.nan)
    columns = {name: np.full(count, blank) for name, blank in blanks.items()}
    targets = np.full(count, None)
    for group in groups_of(engine.kind[matches.slots]):
        first = int(matches.slots[group[0]])
        try:
            route = route_for(engine.blueprints[first], scoring.choices)
        except Refused as error:
            first_refusal = first_refusal or error
            continue
        targets[group] = route.plan.target
        for positions in _batches(engine, matches.slots, group, route):
            for name, values in _scores(engine, matches.slots[positions], scoring, route).items():
                columns[name][positions] = values
        if first_refusal is None and (columns["status"][group] == REFUSED).all():
            first_refusal = _refusal(registry, first, scoring, route)
    if first_refusal and (columns["status"] == REFUSED).all():
        raise first_refusal
    status = Labelled(columns["status"], STATUSES)
    shared = {"target": targets.tolist(), "level": np.full(count, scoring.choices.level)}
    return {"stream": matches.names, **columns, "status": status, **shared}


def streams_at_once(blueprint: Blueprint, cells: int) -> int:
    """So that their cells stay in cache."""
    return max(_PRODUCTS_AT_ONCE // (cells * columns_of(blueprint.shape) ** 2), 1)


def _batches(
    engine: Engine, slots: Slots, group: NDArray[np.intp], route: Route
) -> list[NDArray[np.intp]]:
    if route.on_rows:
        return [group[each] for each in in_batches(engine, slots[group])]
    size = streams_at_once(engine.blueprints[int(slots[group[0]])], CELLS)
    return [group[at : at + size] for at in range(0, len(group), size)]


@contextmanager
def _opened(
    engine: Engine, slots: Slots, zoned: ZonedSpan, on_rows: Blueprint | None
) -> Iterator[tuple[Slots, NDArray[Any]]]:
    """Streams that hold the sums for the span, and where it falls on them."""
    span = zoned.on(engine, int(slots[0]))
    if on_rows is None:
        yield slots, engine.selections(slots, span)
        return
    with restated(engine, slots, span, on_rows) as copies:
        selections = engine.selections(copies.slots, copies.span)
        selections["refusal"] = copies.originals["refusal"]
        yield copies.slots, selections


def _scores(engine: Engine, slots: Slots, scoring: Scoring, route: Route) -> dict[str, Any]:
    is_refused = np.zeros(len(slots), bool)
    if isinstance(scoring.against, GivenFit):
        fits = References.of_given(scoring.against, route.plan, len(slots))
    else:
        with _opened(engine, slots, scoring.against, route.on_rows) as (held, selections):
            # As history coarsens, a baseline shrinks to the buckets that still lie inside it.
            selections["refusal"][selections["refusal"] == STRADDLED] = ANSWERED
            fits = References.of_baselines(engine.fit_selections(held, selections, route.plan))
        is_refused = selections["refusal"] != ANSWERED
    with _opened(engine, slots, scoring.span, route.on_rows) as (held, selections):
        cells = engine.cells(held, selections, _SHARES)
    with np.errstate(all="ignore"):
        columns = _figures(cells, fits, route.plan)
    status = np.where(np.isnan(fits.coef[:, 0]), NO_BASELINE, np.where(columns["n"], OK, EMPTY))
    columns["status"] = np.where(is_refused | (selections["refusal"] != ANSWERED), REFUSED, status)
    columns["omitted"] = selections["omitted"] + selections["unset"]
    return columns | {"baseline_n": np.rint(fits.n).clip(max=2**62)}


def _figures(cells: NDArray[Any], fits: References, plan: Plan) -> dict[str, Any]:
    products, heights, spreads = misfit(cells, plan, fits.origins, fits.coef)
    counts, weights, sums = header(cells, "count"), products[..., 0, 0], products[..., 0, -1]
    n, weight, total = counts.sum(axis=1), weights.sum(axis=1), sums.sum(axis=1)
    weight = np.where((n > 0) & np.isfinite(fits.coef[:, 0]), weight, np.nan)
    terms = products[:, :, 0, :-1].sum(axis=1) / weight[:, None]
    height, sse = (weights * heights).sum(axis=1) / weight, products[..., -1, -1].sum(axis=1)
    spread = (spreads + weights * (heights - height[:, None]) ** 2).sum(axis=1)
    error, dof = bias_error(fits, terms, n, weights, sums)
    bias, reach = total / weight, error * critical_of(dof, plan.choices.level)
    first = np.min(header(cells, "first"), axis=1, where=counts > 0, initial=2**63 - 1)
    return {
        "n": n,
        "start": to_seconds(np.where(n > 0, first, NO_TIME)),
        "end": to_seconds(header(cells, "last").max(axis=1)),
        "bias": bias,
        "bias_low": bias - reach,
        "bias_high": bias + reach,
        "rmse": np.sqrt(sse / weight),
        "r2": np.where(spread > 0, 1 - sse / spread, np.nan),
        "total": np.where(np.isnan(weight), np.nan, total),
        "total_low": (bias - reach) * weight,
        "total_high": (bias + reach) * weight,
        "expected": (fits.coef[:, 0] + height - bias) * weight,
    }


def _refusal(registry: Registry, slot: int, scoring: Scoring, route: Route) -> Refused:
    span = scoring.span.on(registry.engine, slot)
    found: Selection = registry.engine.select(slot, span)
    in_history = found.stop_bucket > found.first_bucket or found.omitted
    if route.on_rows and in_history and isinstance(scoring.against, GivenFit):
        cause = (
            f"the stream does not sum that fit's {' and '.join(route.needing)}, and older samples "
            "are no longer rows; score a newer span, or configure the stream like the fit's own "
            "before adding samples"
        )
        return advice(cause, finer_since(registry, slot, found.wider_start))
    if route.on_rows and in_history:
        found.refusal = NEEDS_ROWS
    if found.refusal != ANSWERED:
        return refusal(registry, slot, span, found, route.needing)
    assert isinstance(scoring.against, ZonedSpan)
    cause = f"a fit with {' and '.join(route.needing)} needs rows, but the baseline is in history"
    return advice(
        cause, finer_since(registry, slot, scoring.against.on(registry.engine, slot).start)
    )
