"""The answer to a query. It holds plain values only, so it works without a daemon."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from livefit.errors import BadRequest
from livefit.results import printouts
from livefit.results.crossing import Crossing, crossings, to_level
from livefit.results.frozen import Frozen, seconds_after, unwrapped
from livefit.values.batch import labels_of
from livefit.values.floats import Floats, to_floats

Status = Literal["ok", "empty", "too_few", "no_variation", "collinear", "refused"]


@dataclass(frozen=True, repr=False)
class Fit(Frozen):
    """A least-squares fit. What the data do not determine is None."""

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
    errors: Literal["classic", "blocks"]
    r: float | None
    r2: float | None
    adj_r2: float | None
    f: float | None
    sse: float | None
    mse: float | None
    sigma: float | None
    n_effective: float
    inputs: list[str]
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
    unset: int = 0
    """How many of the omitted samples come from an unset clock."""
    unset_start: float | None = None
    """The time of the oldest of those."""

    def predict(self, x: Any) -> Any:
        """The fitted y: a float for one point, an array for many, None if there is no fit."""
        if self.model is None:
            return None
        return unwrapped(self._terms(x, self.model) @ np.array(self.model["coef"]))

    def predict_interval(self, x: Any, kind: Literal["sample", "mean"] = "sample") -> Any:
        """(low, high) at `level`, for a new sample of weight 1 or for the line itself."""
        if kind not in ("sample", "mean"):
            raise BadRequest('kind must be "sample" or "mean"')
        if self.model is None or self.model["factor"] is None:
            return None
        terms = self._terms(x, self.model)
        centre = terms @ np.array(self.model["coef"])
        factor = np.reshape(self.model["factor"], (-1, terms.shape[-1]))
        reach = self.model["critical"] * np.linalg.norm(terms @ factor.T, axis=-1)
        if kind == "sample":
            reach = np.hypot(reach, self.model["scatter"])
        return unwrapped(centre - reach), unwrapped(centre + reach)

    def crossing(self, y: float) -> Crossing | None:
        """Where the line reaches `y`. None if it is flat, or if there is no line."""
        level = to_level(y)
        if len(self.inputs) * self.degree != 1:
            raise BadRequest("a crossing needs a straight line: one input, and degree=1")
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
        offsets = self._offsets(x, model["origin"])
        powers = [offset**power for offset in offsets for power in range(1, self.degree + 1)]
        return np.stack(np.broadcast_arrays(1.0, *powers), axis=-1)

    def _offsets(self, x: Any, origin: list[float]) -> list[Floats]:
        if (present := labels_of(x, len(self.inputs) > 1)) is not None:
            if absent := [name for name in self.inputs if name not in present]:
                raise BadRequest(f"x lacks the inputs {absent}")
            columns = [x[name] for name in self.inputs]
        elif len(self.inputs) == 1:
            columns = [x]
        else:
            values = to_floats(x, "x")
            if values.shape[-1:] != (len(self.inputs),):
                raise BadRequest(f"x needs one column for each of {self.inputs}")
            columns = list(np.moveaxis(values, -1, 0))
        if self.trend:
            return [seconds_after(columns[0], origin[0])]
        return [to_floats(column, "x") - at for column, at in zip(columns, origin, strict=True)]
