"""The typed face of the compiled code. It adds to streams, reads them and fits them, by slot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.errors import Error
from livefit.values.floats import Floats, Ints
from livefitd.engine import cloning, solving, state, summing, tracing, upkeep
from livefitd.engine.additions import Addition as Addition
from livefitd.engine.additions import Slots as Slots
from livefitd.engine.blueprint import ADJUSTABLE, Blueprint
from livefitd.engine.ingest import ingest
from livefitd.engine.layout import NO_SLOT as NO_SLOT
from livefitd.engine.layout import REPORTED_SKIPS
from livefitd.engine.pool import StreamPool
from livefitd.engine.pool import slot_array as slot_array
from livefitd.engine.spans import OPEN_END, WHOLE, Selection, Span
from livefitd.engine.upkeep import Inventory
from livefitd.native.memory import WORD, allocate, dtype_of, packed
from livefitd.stats import sums
from livefitd.stats.choices import Plan
from livefitd.stats.estimate import Result
from livefitd.stats.screen import REASONS
from livefitd.trends.projection import Projection
from livefitd.trends.sketch import SKETCH_PARTS

PROJECTION = dtype_of(Projection)
_INVENTORY, _SELECTION, _RESULT = map(dtype_of, (Inventory, Selection, Result))
_WHOLE_SPAN = packed(WHOLE)


class HalfApplied(Error):
    """Memory may hold part of a change, so nothing more may be answered or committed."""

    code = "internal"

    def __init__(self, cause: Exception) -> None:
        super().__init__(f"stopped, so that a change which failed is not stored in part: {cause!r}")


class KeptRows(NamedTuple):
    time: Ints
    x: list[Floats]
    y: Floats
    weight: Floats


class Buckets(NamedTuple):
    n: Ints
    first: Ints
    last: Ints
    weight: Floats
    means: list[Floats]
    """The means of each input, or of a trend's time, then of y."""


class Fitted(NamedTuple):
    """For each of some streams: a `Selection`, a `Result` and the rows of its details."""

    selections: NDArray[Any]
    results: NDArray[Any]
    details: Floats


class Engine(StreamPool):
    def __init__(self) -> None:
        super().__init__()
        # Single fits are asked for too often to allocate these each time.
        self._slot = np.zeros(1, np.int32)
        self._selection, self._result = allocate(_SELECTION), allocate(_RESULT)
        self._details = allocate(np.float64, 2 * sums.MAX_COLUMNS**2)

    def reserve_rows(self, slot: int, size: int) -> None:
        """Have the system provide so many bytes for an empty stream's rows. Other threads run."""
        cloning.reserve_rows(self._address, slot, size)

    def clone(self, slot: int, source: "Engine", original: int) -> None:
        """Make an empty stream a copy, to be queried, of one in another engine."""
        if self.blueprints[slot] is not source.blueprints[original]:
            self.empty([slot], source.blueprints[original])
        source.settle(slot_array([original]))
        cloning.clone_stream(self._address, slot, source._address, original)

    def adjust(self, slots: list[int], blueprint: Blueprint) -> None:
        """Swap in a blueprint under which the streams hold what they do now."""
        chosen = slot_array(slots)
        self.settle(chosen)
        for name in ADJUSTABLE:
            self._headers[name][chosen] = blueprint.header.array[name]
        self.blueprints.update(dict.fromkeys(slots, blueprint))
        self.settle(chosen)  # which sets the clock for the new `keep`

    def add(self, addition: Addition, number: int) -> dict[str, tuple[int, list[int]]]:
        """Apply change `number`. Returns, by reason, how many rows were skipped and the first."""
        if not self._deriving:
            return self._ingest(addition, number)
        slots, skips = addition.slots, dict[str, tuple[int, list[int]]]()
        # In a replay, a slot that was saved later may hold another stream by now.
        derivations = self.derivation[slots] * (self.saved[slots] < number)
        for rows, some in addition.derived(derivations, self.blueprints):
            for why, (count, firsts) in self._ingest(some, number).items():
                earlier, named = skips.get(why, (0, []))
                named = sorted([*named, *(int(rows[at]) for at in firsts)])
                skips[why] = earlier + count, named[:REPORTED_SKIPS]
        return skips

    def copy_rows(self, slots: Sequence[int], selections: NDArray[Any], targets: Slots) -> int:
        """Add each stream's selected rows to a new one with the same inputs. Returns the skips."""
        edges = selections[["first_row", "stop_row"]].tolist()
        pieces = [self._columns(slot, *each) for slot, each in zip(slots, edges, strict=True)]
        time, x, y, weight = _kept_rows(self.blueprints[slots[0]], np.concatenate(pieces, axis=1))
        owners = targets.repeat([stop - first for first, stop in edges])
        weight = weight if (weight != 1).any() else weight[:0]
        addition = Addition(owners, time, np.ravel(x), y, weight, OPEN_END)
        return sum(count for count, _ in self.add(addition, 1).values()) if len(y) else 0

    def _ingest(self, addition: Addition, number: int) -> dict[str, tuple[int, list[int]]]:
        if not ingest(self._address, *addition, number, self.running):
            return {}
        skips = zip(REASONS, self._pool["skips"].tolist(), self._pool["skipped_rows"], strict=True)
        return {why: (n, rows[: min(n, REPORTED_SKIPS)].tolist()) for why, n, rows in skips if n}

    def set_frugal(self, frugal: bool) -> None:
        self._pool["frugal"] = frugal

    def growth(
        self, slots: Slots, arriving: Ints, weighted: bool, times: Sequence[int] = ()
    ) -> Ints:
        """About how many more bytes each stream's rows, and its history, take for so many more.

        History is judged only if `times` gives their range, and the streams must be settled.
        """
        out, ends = allocate(np.int64, (2, len(slots))), np.array(times, np.int64)
        upkeep.measure_growth(self._address, slots, arriving, weighted, ends, out.address)
        return out.array

    def absorb(self, slot: int, data: bytes | memoryview) -> None:
        state.absorb_state(self._address, slot, np.frombuffer(data, np.uint8))

    def remove(self, slot: int, found: Selection) -> None:
        edges = found.first_bucket, found.stop_bucket, found.first_row, found.stop_row
        upkeep.remove_samples(self._address, slot, *edges)

    def settle(self, slots: Slots) -> None:
        """Do the work that adds put off. A query changes a stream in no other way."""
        _settle(self._address, slots, True)

    def inventories(self, slots: Slots) -> NDArray[Any]:
        self.settle(slots)
        inventories = allocate(_INVENTORY, len(slots))
        upkeep.take_inventories(self._address, slots, inventories.address)
        return inventories.array

    def inventory(self, slot: int) -> Inventory:
        return Inventory(*self.inventories(slot_array([slot])).item())

    def count_buckets(self, slot: int, blueprint: Blueprint) -> int:
        """How many buckets a settled stream would soon be left with under these settings."""
        return upkeep.count_buckets(self._address, slot, blueprint.header.address)

    def state_bytes(self, slot: int) -> int:
        """The size of `state`: exact for a settled stream, and otherwise close."""
        return state.state_bytes(self._address, slot)

    def state(self, slot: int) -> memoryview:
        self.settle(slot_array([slot]))
        return self.settled_state(slot)

    def settled_state(self, slot: int) -> memoryview:
        """`state`, for a caller that has settled many streams at once."""
        out = bytearray(state.state_bytes(self._address, slot))
        state.write_state(self._address, slot, np.frombuffer(out, np.uint8))
        return memoryview(out)

    def selections(self, slots: Slots, span: Span) -> NDArray[Any]:
        selections = allocate(_SELECTION, len(slots))
        _select(self._address, slots, span, selections.address, True)
        return selections.array

    def select(self, slot: int, span: Span) -> Selection:
        return Selection(*self.selections(slot_array([slot]), span).item())

    def rows(self, slot: int, found: Selection) -> KeptRows:
        return _kept_rows(
            self.blueprints[slot], self._columns(slot, found.first_row, found.stop_row)
        )

    def times(self, slot: int, found: Selection) -> Ints:
        """The times of the selected rows."""
        out = allocate(np.int64, found.stop_row - found.first_row)
        upkeep.read_times(self._address, slot, found.first_row, found.stop_row, out.address)
        return out.array

    def newest(self, slots: Slots, selections: NDArray[Any], count: int) -> Floats:
        """The last so many readings of y up to each selection's end, after NaN if it has fewer."""
        out, stops = allocate(np.float64, (len(slots), count)), selections["stop_row"].copy()
        upkeep.read_newest(self._address, slots, stops, count, out.address)
        return out.array

    def cells(self, slots: Slots, selections: NDArray[Any], shares: Floats) -> Floats:
        """For streams of one shape: the `Sums` of cells that end at these shares of the samples."""
        words = sums.size_bytes(self.blueprints[int(slots[0])].shape) // WORD
        out = allocate(np.float64, (len(slots), len(shares), words))
        summing.sum_cells(self._address, slots, selections.ctypes.data, shares, out.address)
        return out.array

    def _columns(self, slot: int, first: int, stop: int) -> Floats:
        variables = self.blueprints[slot].variables
        out = allocate(np.float64, (len(variables.codes) - variables.timed + 3, stop - first))
        upkeep.read_rows(self._address, slot, first, stop, out.address)
        return out.array

    def buckets(self, slot: int, found: Selection) -> Buckets:
        variables, first, stop = (
            self.blueprints[slot].variables,
            found.first_bucket,
            found.stop_bucket,
        )
        out = allocate(np.float64, (len(variables.codes) + 5, stop - first))
        upkeep.read_buckets(self._address, slot, first, stop, out.address)
        (n, earliest, latest), (weight, *means) = out.array[:3].view(np.int64), out.array[3:]
        x = means[: len(variables.inputs)] or [means[-2]]
        return Buckets(n, earliest, latest, weight, [*x, means[variables.reading]])

    def fit(
        self, slot: int, span: Span, plan: Plan
    ) -> tuple[Selection, Result, list[float], Floats | None]:
        """Fit one stream. The list is its details, and the array a robust fit's weights."""
        self._slot[0] = slot
        _select(self._address, self._slot, span, self._selection.address, plan.timed)
        weights = None
        if plan.choices.robust:
            rows = Selection(*self._selection.array.item())
            weights = allocate(np.float64, rows.stop_row - rows.first_row)
        out = self._selection.address, self._result.address, self._details.address
        arguments = self._address, self._slot, span.whole, plan.model.address, *out
        solving.fit_selections(*arguments, 0, weights.address if weights else 0)
        details = self._details.array[: plan.detail_rows * len(plan.terms)].tolist()
        found, result = Selection(*self._selection.array.item()), Result(*self._result.array.item())
        return found, result, details, weights.array if weights else None

    def fit_many(self, slots: Slots, span: Span, plan: Plan) -> Fitted:
        """Fit distinct streams that all have the shape for which `plan` was made."""
        fitted = _blank_fits(allocate(_SELECTION, len(slots)).array, plan)

        def fit_share(pool: int, share: slice) -> None:
            _select(pool, slots[share], span, fitted.selections[share].ctypes.data, plan.timed)
            _fit(pool, slots, fitted, share, plan, span.whole)

        self._workspace.share(len(slots), fit_share)
        return fitted

    def fit_selections(self, slots: Slots, selections: NDArray[Any], plan: Plan) -> Fitted:
        """No stream may have changed since the selections were made."""
        fitted = _blank_fits(selections, plan)
        self._workspace.share(
            len(slots), lambda pool, share: _fit(pool, slots, fitted, share, plan, False)
        )
        return fitted

    def forecast(self, slots: Slots, span: Span, z: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """A `Selection` and a `Projection` for each, with paths `z` standard deviations apart."""
        selections, out = (allocate(each, len(slots)).array for each in (_SELECTION, PROJECTION))

        def forecast_share(pool: int, share: slice) -> None:
            found, made = selections[share].ctypes.data, out[share].ctypes.data
            _select(pool, slots[share], span._replace(run=False), found, True)
            tracing.forecast_selections(pool, slots[share], found, z, made)

        self._workspace.share(len(slots), forecast_share)
        return selections, out

    def sketches(self, slots: Slots, selections: NDArray[Any]) -> Floats:
        """For each stream, the means of y that picture the end of its selection."""
        out = allocate(np.float64, (len(slots), SKETCH_PARTS))
        tracing.sketch_selections(self._address, slots, selections.ctypes.data, out.address)
        return out.array


def _settle(pool: int, slots: Slots, with_buckets: bool) -> None:
    try:
        upkeep.settle_streams(pool, slots, with_buckets)
    except Exception as error:
        raise HalfApplied(error) from error


def _select(pool: int, slots: Slots, span: Span, out: int, with_buckets: bool) -> None:
    _settle(pool, slots, with_buckets or not span.whole)
    in_memory = _WHOLE_SPAN if span is WHOLE else packed(span)
    solving.select_spans(pool, slots, in_memory.address, out)


def _blank_fits(selections: NDArray[Any], plan: Plan) -> Fitted:
    details = allocate(np.float64, (len(selections), plan.detail_rows, len(plan.terms)))
    return Fitted(selections, allocate(_RESULT, len(selections)).array, details.array)


def _fit(pool: int, slots: Slots, fitted: Fitted, share: slice, plan: Plan, whole: bool) -> None:
    selections, results, details = (each[share].ctypes.data for each in fitted)
    out = selections, results, details, plan.detail_rows * len(plan.terms) * WORD
    solving.fit_selections(pool, slots[share], whole, plan.model.address, *out, 0)


def _kept_rows(blueprint: Blueprint, stored: Floats) -> KeptRows:
    (time, *columns, weight), variables = stored, blueprint.variables
    x, y = columns[: len(variables.inputs)], columns[min(variables.reading, len(columns) - 1)]
    return KeptRows(time.view(np.int64), x, y, weight)
