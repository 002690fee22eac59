"""`Summary`: the daemon's statistics, with no daemon."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np

from livefit.errors import BadRequest, Refused
from livefit.results.fit import Fit
from livefit.results.frozen import unwrapped
from livefit.terms.evaluation import Target, checked_target, to_y
from livefit.terms.grammar import Formula, checked_terms, inputs_in, read_terms, uses_time
from livefit.terms.zones import zone_named
from livefit.values import limits
from livefit.values.batch import make_batch
from livefit.values.floats import Floats, Ints, to_floats
from livefit.values.names import PLAIN, Inputs, inputs_text
from livefit.values.options import SumsOptions, to_request
from livefit.values.times import LATEST, to_times
from livefitd.decoding import to_struct
from livefitd.native.jit import compile_entries, entry
from livefitd.native.memory import WORD, address_of, allocate, dtype_of, floats_at
from livefitd.stats import screen, sums
from livefitd.stats.accumulate import Tiles, add_rows, tiles_at
from livefitd.stats.choices import Choices, Plan, make_plan
from livefitd.stats.estimate import Result, classic_errors, estimate, result_at
from livefitd.stats.inference import describe
from livefitd.stats.rows import part, rows_of
from livefitd.stats.solve import Solution, model_at, solution_at
from livefitd.stats.sums import NO_TIME, Sums, sums_at
from livefitd.stats.variables import make_variables

Columns = tuple[Ints, Floats, Floats, Floats]
"""The time, the variables end to end, the target and the weight. What is absent is empty."""

# Kernels hold the GIL and leave nothing in these, so all threads can share them.
_TILES = allocate(dtype_of(Tiles), aligned=True)
_SOLUTION = allocate(dtype_of(Solution))
_TRANSPOSED_ROWS = 128
_PLAIN = Formula()
NO_FLOATS, NO_TIMES = np.empty(0), np.empty(0, np.int64)


class Summary:
    """The sufficient statistics of some samples, in double-double. Picklable.

    >>> summary = Summary()
    >>> summary.add([0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
    >>> summary.fit().slope
    0.9500000000000001
    """

    _formula = _PLAIN  # for a pickle that has none

    def __init__(
        self,
        degree: int = 1,
        *,
        terms: Sequence[str] | None = None,
        target: Target = "y",
        tz: str = "UTC",
    ) -> None:
        if not isinstance(degree, int) or not 1 <= degree <= limits.DEGREE:
            raise BadRequest(f"degree must be a whole number from 1 to {limits.DEGREE}")
        self._formula = Formula(
            () if terms is None else checked_terms(terms), checked_target(target), tz
        )
        zone_named(tz)
        compile_entries()
        vars(self)["degree"] = degree
        self.skipped = 0
        self._inputs: Inputs | None = None
        self._sums = NO_FLOATS

    @property
    def degree(self) -> int:
        """Read-only: the sums hold the powers up to this one, and no others."""
        return int(vars(self)["degree"])

    def add(self, x: Any = None, y: Any = None, weight: Any = None, *, time: Any = None) -> None:
        """Add one sample or many, as `Client.add` does. With no `x`, `time` is the input."""
        self._learn(self._columns(x, y, weight, time))

    def walk(
        self,
        x: Any = None,
        y: Any = None,
        weight: Any = None,
        *,
        time: Any = None,
        intercept: bool = True,
        ridge: float = 0.0,
    ) -> Any:
        """`add`, which also returns each sample's prediction from all the samples before it.

        That is NaN while they determine no fit. A skipped sample, such as one whose y is unknown,
        still gets a prediction. One sample gives a float, and many an array.

        >>> Summary().walk([0, 1, 2, 3], [1, 3, None, 8])
        array([nan, nan,  5.,  7.])
        """
        choices = checked_choices("walk", {"intercept": intercept, "ridge": ridge})
        y = to_floats(y, "y")
        columns = self._columns(x, y, weight, time)
        fitted = self._predictions(self._plan(choices), columns)
        self._learn(columns)
        return unwrapped(to_y(self._formula.target, fitted).reshape(y.shape))

    def merge(self, other: "Summary") -> Self:
        """Add the samples of `other`, which stays as it is."""
        if other.degree != self.degree:
            raise Refused(f"the degrees differ: {self.degree} and {other.degree}", "degree")
        if other._formula != self._formula:
            raise Refused(f"the terms differ: {self._formula}, and {other._formula}", "terms")
        if other._inputs is not None:
            if self._adopt(other._inputs) != other._inputs:
                raise Refused("the inputs are in another order", "inputs")
            _merge(self._sums, other._sums.copy())
            self.skipped += other.skipped
        return self

    def fit(self, **options: Unpack[SumsOptions]) -> Fit:
        """The options are those of `Client.fit` that need only the sums."""
        plan = self._plan(checked_choices("fit", options))
        result = allocate(dtype_of(Result))
        details = allocate(np.float64, plan.detail_rows * len(plan.terms)).array
        total = self._empty_sums(self._likely_inputs()) if self._inputs is None else self._sums
        _fit(total, plan.model.address, _SOLUTION.address, result.address, details)
        fields = describe(plan, Result(*result.array.item()), details.tolist())
        return Fit(stream=None, omitted=0, skipped=self.skipped, age=None, queried=None, **fields)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_sums": self._sums.copy()}  # or `copy.copy` would share them

    def __setstate__(self, state: dict[str, Any]) -> None:
        compile_entries()
        self.__dict__.update(state)

    def _columns(self, x: Any, y: Any, weight: Any, time: Any) -> Columns:
        if x is None and time is None:
            raise BadRequest("a sample needs x, or time for a trend")
        batch = make_batch("-", x, y, weight, NO_TIME if time is None else to_times(time))
        batch = batch.with_inputs(self._adopt(batch.inputs))
        times = NO_TIMES if time is None else batch.flat_times()
        if isinstance(batch.x, np.ndarray) and batch.x.T.flags.c_contiguous:
            batch = batch._replace(x=_by_column(batch.x))
        x, y, weight = batch.flat_values()
        if self._formula != _PLAIN:
            variables = make_variables(batch.inputs, self._formula)
            if time is None and any(map(uses_time, variables.codes)):
                raise BadRequest("these terms need the time of each sample")
            x, y = variables.derive(times, x, y)
        return times, x, y, weight

    def _learn(self, columns: Columns) -> None:
        self.skipped += _add(self._sums, _TILES.address, *columns)

    def _predictions(self, plan: Plan, columns: Columns) -> Floats:
        addresses = plan.model.address, _SOLUTION.address, _TILES.address
        return _walker()(self._sums, *addresses, columns)

    def _plan(self, choices: Choices) -> Plan:
        names = self._likely_inputs() if self._inputs is None else self._inputs
        return make_plan(choices, make_variables(names, self._formula), self.degree)

    def _mean_target(self) -> float:
        """What the regressors predict while there is no fit. It is 0 before the first sample."""
        total = _viewed(self._sums)
        return float(sums.mean(total, sums.inputs_of(total.shape))) if total.count else 0.0

    def _widen(self, inputs: Inputs) -> None:
        """Append inputs that have been 0 in every sample. The summary must have no terms."""
        wider = self._empty_sums(inputs)
        if self._inputs is not None:
            old, new = _viewed(self._sums), _viewed(wider)
            wider[: sums.HEADER_WORDS - 1] = self._sums[: sums.HEADER_WORDS - 1]  # all but `shape`
            for at, moved in enumerate([*range(len(self._inputs)), len(inputs)]):
                sums.set_origin(new, moved, sums.origin(old, at))
            places = [*range(sums.columns_of(old.shape) - 1), sums.columns_of(new.shape) - 1]
            for i, row in enumerate(places):
                for j, column in enumerate(places[: i + 1]):
                    sums.set_product(new, row, column, sums.product(old, i, j))
        self._sums, self._inputs = wider, inputs

    def _adopt(self, inputs: Inputs) -> Inputs:
        if self._inputs is None:
            self._sums, self._inputs = self._empty_sums(inputs), inputs
        elif inputs != self._inputs and set(inputs) != set(self._inputs):
            raise Refused(
                f"the inputs are {inputs_text(self._inputs)}, not {inputs_text(inputs)}", "inputs"
            )
        return self._inputs

    def _likely_inputs(self) -> Inputs:
        """For a fit before the first sample."""
        terms = read_terms(self._formula.terms)
        named = (name for term in terms for name in inputs_in(term.code))
        return tuple(dict.fromkeys(named)) if terms else PLAIN

    def _empty_sums(self, inputs: Inputs) -> Floats:
        shape = make_variables(inputs, self._formula).shape(self.degree)
        empty = allocate(np.float64, sums.size_bytes(shape) // WORD).array
        _clear(empty, shape)
        return empty


def checked_choices(call: str, options: Mapping[str, Any]) -> Choices:
    given = to_request(call, SumsOptions, options)
    return to_struct(given, Choices, given.pop("op"))


@functools.cache
def _walker() -> Callable[[Floats, int, int, int, Columns], Floats]:
    """Importing it compiles it, which a summary that never walks must not wait for."""
    from livefitd.stats.walk import predictions

    return predictions


def _viewed(words: Floats) -> Sums:
    """The sums as kernels see them, for those that are rare enough to run uncompiled."""
    view = Sums()
    view.count, view.first, view.last, view.shape = (
        words[: sums.HEADER_WORDS].view(np.int64).tolist()
    )
    view.cells = words[sums.HEADER_WORDS :]
    return view


def _by_column(columns: Floats) -> Floats:
    """A contiguous copy of a transposed matrix, in a third of the time that numpy takes."""
    copy = np.empty(columns.shape)
    _transpose(columns.T.reshape(-1), copy.reshape(-1), len(columns))
    return copy


@entry
def _transpose(source: Floats, target: Floats, width: int) -> None:
    count = len(source) // width
    for start in range(0, count, _TRANSPOSED_ROWS):
        for column in range(width):
            values = floats_at(address_of(source) + (start * width + column) * WORD)
            out = floats_at(address_of(target) + (column * count + start) * WORD)
            for row in range(min(_TRANSPOSED_ROWS, count - start)):
                out[row] = values[row * width]


@entry
def _clear(total: Floats, shape: int) -> None:
    sums.clear(sums_at(address_of(total)), shape)


@entry
def _add(total: Floats, tiles: int, time: Ints, x: Floats, y: Floats, weight: Floats) -> int:
    target, rows = sums_at(address_of(total)), rows_of(time, x, y, weight)
    unruled = screen.Screen(target.shape, 0, LATEST, rows.columns, rows.columns)
    start = skipped = 0
    while start < rows.size:
        clean, reason = screen.clean_stretch(rows, start, rows.size, unruled)
        add_rows(target, part(rows, start, clean), tiles_at(tiles))
        start, skipped = start + clean + 1, skipped + (reason != screen.ACCEPTED)
    return skipped


@entry
def _merge(total: Floats, other: Floats) -> None:
    sums.merge(sums_at(address_of(total)), sums_at(address_of(other)))


@entry
def _fit(
    total: Floats, model_address: int, solution_address: int, result_address: int, details: Floats
) -> None:
    summed, model = sums_at(address_of(total)), model_at(model_address)
    solution = solution_at(solution_address)
    result = result_at(result_address)
    count = float(summed.count)
    if estimate(summed, count, count, model, solution, result, address_of(details)):
        noise = math.sqrt(result.sse / result.dof)
        classic_errors(noise, model, solution, result, address_of(details))
