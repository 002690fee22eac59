"""Fits of streams, one or many, as the fields of `Fit`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Refused
from livefit.values.floats import Floats
from livefit.values.times import to_seconds
from livefitd.engine.face import SlotArray
from livefitd.engine.solving import answer, locate
from livefitd.native.memory import WORD, allocate, dtype_of
from livefitd.stats.choices import Choices, Plan, make_plan
from livefitd.stats.estimate import REFUSED, Result
from livefitd.stats.inference import describe
from livefitd.stats.sums import MAX_COLUMNS, NO_TIME
from livefitd.streams.registry import Registry
from livefitd.streams.spans import SELECTION, WHOLE, Extent, read_rows, refusal, select

_RESULT = dtype_of(Result)
_WHOLE_SPAN = WHOLE.block()
_LISTED_OUTLIERS = 1000
_STREAMS_AT_ONCE = 16_384
_OMITTED, _NEWEST, _SKIPPED, _DISCOUNTED = map(
    (SELECTION.names or ()).index, ("omitted", "newest", "skipped", "discounted")
)


class Answers(NamedTuple):
    """For the streams of one shape."""

    positions: NDArray[np.intp]
    plan: Plan
    selections: NDArray[Any]
    results: NDArray[Any]
    details: Floats


class Fitter:
    """Holds the buffers for single fits, which are asked for too often to allocate them."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._slot = np.zeros(1, np.int32)
        self._selection, self._result = allocate(SELECTION), allocate(_RESULT)
        self._details = allocate(np.float64, 2 * MAX_COLUMNS**2)

    def fit(
        self, slot: int, name: str, extent: Extent, choices: Choices, now: int
    ) -> dict[str, Any]:
        slots, chosen, selection = self.registry.engine, self._slot, self._selection
        blueprint = slots.blueprints[slot]
        plan = make_plan(choices, blueprint.inputs, blueprint.settings.degree)
        span = _WHOLE_SPAN if extent is WHOLE else extent.block()
        chosen[0] = slot
        slots.settle(chosen, with_buckets=_reads_buckets(plan, extent))
        locate(slots.address, chosen, span.address, selection.address)
        weights = None
        if choices.robust:
            weights = allocate(
                np.float64, selection.array[0]["stop_row"] - selection.array[0]["first_row"]
            )
        answer(
            slots.address,
            chosen,
            extent.whole,
            plan.model.address,
            selection.address,
            self._result.address,
            self._details.address,
            0,
            weights.address if weights else 0,
        )
        result = self._result.array.item()
        if result[0] == REFUSED:
            raise refusal(self.registry, slot, extent, selection.array[0])
        details = self._details.array[: plan.detail_rows * len(plan.terms)].tolist()
        fields = fit_fields(name, plan, selection.array.item(), result, details, now)
        if weights and fields["model"]:
            fields["outliers"] = self._outliers(slot, weights.array)
        return fields

    def _outliers(self, slot: int, weights: Floats) -> dict[str, list[float]]:
        found = self._selection.array[0]
        rows = read_rows(self.registry.engine, slot, found["first_row"], found["stop_row"])
        shares = weights / rows.weight
        worst = np.argsort(shares, kind="stable")[: min(found["discounted"], _LISTED_OUTLIERS)]
        return {
            "time": to_seconds(rows.time[worst]).tolist(),
            "y": rows.y[worst].tolist(),
            "weight": shares[worst].tolist(),
        }


def fit_fields(
    name: str,
    plan: Plan,
    selection: tuple[int, ...],
    result: tuple[Any, ...],
    details: list[float],
    now: int,
) -> dict[str, Any]:
    fields = describe(plan, result, details)
    fields["stream"], fields["queried"] = name, now / 1e9
    fields["omitted"], fields["skipped"] = selection[_OMITTED], selection[_SKIPPED]
    fields["age"] = None if selection[_NEWEST] == NO_TIME else (now - selection[_NEWEST]) / 1e9
    if plan.choices.robust:
        fields["discounted"] = selection[_DISCOUNTED]
    return fields


def answer_many(
    registry: Registry, chosen: SlotArray, extent: Extent, choices: Choices, *, insist: bool = True
) -> Iterator[Answers]:
    """One call of the kernel for each run of streams of one shape.

    Streams that the choices do not suit are left out, and those that cannot answer the span are
    marked. If that leaves none and the caller insists, the first refusal is raised at the end.
    """
    slots, first_refusal, answered = registry.engine, None, False
    for positions in _by_shape(slots.headers, chosen):
        some = chosen[positions]
        blueprint = slots.blueprints[int(some[0])]
        try:
            plan = make_plan(choices, blueprint.inputs, blueprint.settings.degree)
        except Refused as error:
            first_refusal = first_refusal or error
            continue
        selections = select(slots, some, extent, _reads_buckets(plan, extent))
        results = allocate(_RESULT, len(some))
        details = np.empty((len(some), plan.detail_rows, len(plan.terms)))
        addresses = plan.model.address, selections.address, results.address, details.ctypes.data
        answer(slots.address, some, extent.whole, *addresses, details[0].size * WORD, 0)
        answered = answered or bool((results.array["status"] != REFUSED).any())
        if not answered and first_refusal is None:
            first_refusal = refusal(registry, int(some[0]), extent, selections.array[0])
        yield Answers(positions, plan, selections.array, results.array, details)
    if insist and first_refusal and not answered:
        raise first_refusal


def _reads_buckets(plan: Plan, extent: Extent) -> bool:
    return not extent.whole or plan.trend or plan.choices.errors == "blocks"


def _by_shape(headers: NDArray[Any], chosen: SlotArray) -> Iterator[NDArray[np.intp]]:
    """Positions in `chosen`, in runs short enough that their results stay in cache."""
    keys = headers["family"][chosen] ^ headers["shape"][chosen]
    order = np.argsort(keys, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield from (
            same[at : at + _STREAMS_AT_ONCE] for at in range(0, len(same), _STREAMS_AT_ONCE)
        )
