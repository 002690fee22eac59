"""The answer to a query. It holds plain values only, so it works without a daemon."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np

from livefit.errors import BadRequest
from livefit.results import printouts
from livefit.results.crossing import Crossing, crossings, to_level
from livefit.results.frozen import Frozen, seconds_after, unwrapped
from livefit.terms.evaluation import SCALES, evaluate, to_y
from livefit.terms.grammar import TIME, input_code, inputs_in, uses_time
from livefit.terms.zones import is_local
from livefit.values.batch import labels_of
from livefit.values.floats import Floats, to_floats, to_inputs
from livefit.values.times import MISSING, to_times

Status = Literal["ok", "empty", "too_few", "no_variation", "collinear", "refused"]


@dataclass(frozen=True, repr=False)
class Fit(Frozen):
    """A linear fit. What the data do not determine is None."""

    stream: str | None
    status: Status
    n: int
    omitted: int
    """Samples left out: in buckets that straddle an edge of the span, or from an unset clock."""
    skipped: int
    start: float | None
    end: float | None
    age: float | None
    """Seconds between the stream's newest sample and the query."""
    slope: float | None
    intercept: float | None
    coef: dict[str, float | None]
    stderr: dict[str, float | None]
    pvalue: dict[str, float | None]
    interval: dict[str, list[float] | None]
    level: float
    errors: Literal["classic", "blocks"] | None
    """None for a method that has no sound errors."""
    r: float | None
    r2: float | None
    adj_r2: float | None
    f: float | None
    sse: float | None
    mse: float | None
    sigma: float | None
    n_effective: float
    inputs: list[str]
    """What `predict` needs."""
    degree: int
    trend: bool
    queried: float | None
    """The daemon's clock at the query, in Unix seconds."""
    model: dict[str, Any] | None
    """The centred form that predictions use; see docs/protocol.md."""
    pairing: dict[str, Any] | None = None
    """From `relate`: the range used, and how many intervals were paired and unpaired."""
    discounted: int | None = None
    """From a robust fit: how many samples got less than their full weight."""
    outliers: dict[str, list[float]] | None = None
    """From a robust fit: the time, y and share of weight of the most discounted samples."""
    terms: list[str] | None = None
    """What was fitted, unless that is the inputs as they are."""
    target: str = "y"
    """What they were fitted to. Predictions are of y itself."""
    unset: int = 0
    """How many of the omitted samples come from an unset clock."""
    unset_start: float | None = None
    """The time of the oldest of those."""
    method: Literal["least squares", "huber", "quantile", "deming", "lasso"] = "least squares"
    quantile: float | None = None
    """From a quantile fit: the share of the samples that lie below it."""
    autocorrelation: float | None = None
    """The correlation of each residual with the next, among the kept rows."""
    unit: str | None = None
    """Of y, if the stream has that setting."""

    def predict(self, x: Any) -> Any:
        """The fitted y: a float for one point, an array for many, None if there is no fit."""
        if self.model is None:
            return None
        with np.errstate(all="ignore"):
            fitted = self._terms(x, self.model) @ np.array(self.model["coef"])
            return unwrapped(to_y(self.target, fitted))

    def predict_interval(self, x: Any, kind: Literal["sample", "mean"] = "sample") -> Any:
        """(low, high) at `level`, for a new sample of weight 1 or for the line itself."""
        if kind not in ("sample", "mean"):
            raise BadRequest('kind must be "sample" or "mean"')
        if self.model is None or self.model["factor"] is None:
            return None
        if kind == "sample" and self.model["scatter"] is None:
            return None  # a quantile fit says nothing of the scatter around it
        terms = self._terms(x, self.model)
        centre = terms @ np.array(self.model["coef"])
        factor = np.reshape(self.model["factor"], (-1, terms.shape[-1]))
        reach = self.model["critical"] * np.linalg.norm(terms @ factor.T, axis=-1)
        if kind == "sample":
            reach = np.hypot(reach, self.model["scatter"])
        low, high = centre - reach, centre + reach
        ends = [to_y(self.target, each) for each in (low, high)]
        if self.target == "1/y":  # which falls, and leaps where the fit passes 0
            leaps = low * high <= 0
            ends = [
                np.where(leaps & (centre < 0), -np.inf, ends[1]),
                np.where(leaps & (centre >= 0), np.inf, ends[0]),
            ]
        return tuple(map(unwrapped, ends))

    def can_predict(self) -> bool:
        """False with no model, or with one that was damaged, as in edited JSON."""
        try:
            point = dict.fromkeys(self.inputs, 1.0)
            float(self.predict(point))
            self.predict_interval(point)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            return False
        return True

    def screened(self, y: Any) -> Floats:
        """Readings of y, with NaN for those that the stream's `missing` and `valid` would skip."""
        return _screened(to_floats(y, "y"), (self.model or {}).get("y_rule"))

    def crossing(self, y: float) -> Crossing | None:
        """Where the line reaches `y`. None if it is flat, or if there is no line."""
        with np.errstate(all="ignore"):
            level = float(SCALES[self.target].there(to_level(y)))
        is_derived = any(len(code) > 1 for code in (self.model or {}).get("codes", ()))
        if len(self.terms or self.inputs) * self.degree != 1 or is_derived:
            raise BadRequest("a crossing needs a straight line: one input as it is, and degree=1")
        if (model := self.model) is None:
            return None
        factor = np.array(model["factor"] or [math.nan] * 2).reshape(-1, 2)
        critical = model["critical"] or math.nan
        found = crossings(level, model["origin"][0], np.array(model["coef"]), factor, critical)
        at, low, high = (float(value) if np.isfinite(value) else None for value in found)
        if at is None:
            return None
        if not self.trend or self.end is None or self.queried is None:
            return Crossing(at, low, high)
        state: Any = "approaching" if at >= self.end else "receding"
        return Crossing(at, low, high, state, at - self.queried)

    def __repr__(self) -> str:
        return printouts.fit_text(self.to_dict())

    def _repr_html_(self) -> str:
        return printouts.fit_html(self.to_dict())

    def _terms(self, x: Any, model: dict[str, Any]) -> Floats:
        """[1, (x − origin), (x − origin)², …] along the last axis."""
        offsets = self._offsets(self._columns(x), model)
        powers = [offset**power for offset in offsets for power in range(1, self.degree + 1)]
        return np.stack(np.broadcast_arrays(1.0, *powers), axis=-1)

    def _columns(self, x: Any) -> dict[str, Any]:
        if (present := labels_of(x, len(self.inputs) > 1)) is not None:
            if absent := [name for name in self.inputs if name not in present]:
                raise BadRequest(f"x lacks the inputs {absent}")
            return {name: x[name] for name in self.inputs}
        if len(self.inputs) == 1:
            return {self.inputs[0]: x}
        values = to_floats(x, "x")
        if values.shape[-1:] != (len(self.inputs),):
            raise BadRequest(f"x needs one column for each of {self.inputs}")
        return dict(zip(self.inputs, np.moveaxis(values, -1, 0), strict=True))

    def _offsets(self, given: dict[str, Any], model: dict[str, Any]) -> list[Floats]:
        """Each term less its origin. It is NaN for a sample that the stream would have skipped."""
        plain = [TIME] if self.trend else map(input_code, self.inputs)
        codes, rules = list(map(tuple, model.get("codes", plain))), model.get("rules", {})
        names = {name for code in codes for name in inputs_in(code)}
        inputs = {name: _screened(to_inputs(given[name], name), rules.get(name)) for name in names}
        time = np.asarray(to_times(given["time"]) if any(map(uses_time, codes)) else MISSING)
        if len(sizes := {each.shape for each in (*inputs.values(), time)} - {()}) > 1:
            try:
                np.broadcast_shapes(*sizes)
            except ValueError:
                raise BadRequest(f"the inputs differ in length: {sorted(sizes)}") from None
        zone = model.get("tz", "UTC")
        if zone != "UTC" and any("weekend" in code for code in codes) and time.size:
            _require_zone(given["time"], zone)
        columns = evaluate(codes, inputs, time, zone)
        return [
            seconds_after(given["time"], origin)
            if code == TIME
            else np.where(np.isfinite(column), column - origin, np.nan)
            for code, column, origin in zip(codes, columns, model["origin"], strict=True)
        ]


def _require_zone(times: Any, zone: str) -> None:
    """Read as UTC, a local date could fall on another day of the week."""
    is_column = hasattr(times, "__len__") and not isinstance(times, str)
    first = next(iter(times)) if is_column and getattr(times, "shape", None) != () else times
    first = first.as_py() if hasattr(first, "as_py") else first
    if is_local(first) or (isinstance(first, datetime) and first.tzinfo is None):
        raise BadRequest(
            f"time has no zone, but this fit's weekend is that of {zone}; give the times their "
            "zone, as pandas' tz_localize does, or pass Unix seconds"
        )


def _screened(values: Floats, rule: dict[str, Any] | None) -> Floats:
    if rule is None:
        return values
    low, high = np.array(rule["valid"], float)  # an open side is NaN, which nothing passes
    is_skipped = np.isin(values, rule["missing"]) | (values < low) | (values > high)
    return np.where(is_skipped, np.nan, values)
