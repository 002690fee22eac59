"""A river regressor over `Summary`."""

import math
from collections.abc import Collection, Hashable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from livefit.errors import BadRequest, over_limit
from livefit.values import limits
from livefit.values.floats import Floats, to_float, to_floats, to_inputs
from livefit.values.names import Inputs
from livefitd.stats.choices import Plan
from livefitd.stats.summary import NO_FLOATS, NO_TIMES, Summary, checked_choices

try:
    from river.base import Regressor as Base
    from river.utils.dataframe import into_frame, to_native_series
except ImportError as error:
    raise ImportError("livefitd.river needs river 0.28 or newer: pip install -U river") from error

_UNKNOWN = np.full(1, math.nan)


class Regressor(Base):  # type: ignore[misc]
    """Exact least squares of all samples so far. It needs no scaling and no learning rate.

    As in river's linear models, an absent feature is 0, so features may come and go, up to 64 in
    all. A sample that holds None or NaN is skipped. Until the samples determine a fit, the
    prediction is the mean of y.

    Parameters
    ----------
    ridge
        The penalty on the sum of the squared weights.
    fit_intercept
        Whether to fit one.

    """

    def __init__(self, ridge: float = 0.0, fit_intercept: bool = True) -> None:
        _plan(1, ridge, fit_intercept)  # which checks them
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self._features: dict[Hashable, None] = {}
        """In the order of the summary's inputs. Before the first, that has one input of zeros."""
        self._summary = Summary()
        self._summary._widen(_inputs(1))

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's coefficient. One that adds nothing to those before it gets 0."""
        coef = self._summary.fit(intercept=self.fit_intercept, ridge=self.ridge).coef
        names = _inputs(len(self._features))
        return {each: coef[name] or 0.0 for each, name in zip(self._features, names, strict=True)}

    @property
    def intercept(self) -> float:
        return self.predict_one({})

    @property
    def skipped(self) -> int:
        """How many samples were not learnt."""
        return self._summary.skipped

    def learn_one(self, x: Mapping[Hashable, Any], y: Any, w: float = 1.0) -> None:
        target = np.array([_number(y, "y")])
        weight = NO_FLOATS if w == 1 else np.array([to_float(w, "w")])
        if not x.keys() <= self._features.keys():
            self._admit({name: _number(value, name) for name, value in x.items()})
        self._summary._learn((NO_TIMES, self._row(x), target, weight))

    def predict_one(self, x: Mapping[Hashable, Any]) -> float:
        row = self._row(x)
        fitted: float = self._fitted(row, _UNKNOWN).item()
        return self._level() if math.isnan(fitted) and np.isfinite(row).all() else fitted

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        frame = into_frame(X)
        given = _columns(frame, frame.columns)
        target = to_inputs(y, "y")
        weight = None if w is None else to_floats(w, "w")
        if target.shape != (len(frame),):
            raise BadRequest(f"y has the shape {target.shape}, but X has {len(frame)} rows")
        self._admit(given)
        columns = self._matrix(given, len(frame))
        self._summary.add(columns.T, target, weight)

    def predict_many(self, X: Any) -> Any:
        frame = into_frame(X)
        columns = self._matrix(_columns(frame, self._features.keys() & frame.columns), len(frame))
        fitted = self._fitted(columns.reshape(-1), np.full(len(frame), math.nan))
        if (unfitted := np.isnan(fitted)).any():
            fitted[unfitted & np.isfinite(columns).all(axis=0)] = self._level()
        return to_native_series(fitted, name=None, like=frame)

    def _admit(self, names: Collection[Hashable]) -> None:
        # Sorted, so that the order of a dict cannot decide which of two collinear features counts.
        new = sorted((name for name in names if name not in self._features), key=repr)
        if (count := len(self._features) + len(new)) > limits.TERMS:
            raise over_limit(f"the number of features seen, {count},", limits.TERMS)
        if new:
            self._summary._widen(_inputs(count))
            self._features |= dict.fromkeys(new)

    def _row(self, x: Mapping[Hashable, Any]) -> Floats:
        values = [
            value if type(value := x.get(name, 0.0)) is float else _number(value, name)
            for name in self._features
        ]
        return np.array(values or [0.0])

    def _matrix(self, given: Mapping[Hashable, Floats], count: int) -> Floats:
        columns = np.zeros((len(self._features) or 1, count))
        for column, name in zip(columns, self._features, strict=False):
            column[:] = given.get(name, 0.0)
        return columns

    def _fitted(self, x: Floats, unknown: Floats) -> Floats:
        """A walk over rows with no y predicts them all from the present fit."""
        plan = _plan(len(self._features) or 1, self.ridge, self.fit_intercept)
        return self._summary._predictions(plan, (NO_TIMES, x, unknown, NO_FLOATS))

    def _level(self) -> float:
        return self._summary._mean_target() if self.fit_intercept else 0.0


def _inputs(count: int) -> Inputs:
    """The names that `Summary` gives to the columns of a matrix."""
    return tuple(f"x{at + 1}" for at in range(count))


@lru_cache(maxsize=1024)
def _plan(count: int, ridge: float, intercept: bool) -> Plan:
    summary = Summary()
    summary._widen(_inputs(count))
    return summary._plan(checked_choices("Regressor", {"ridge": ridge, "intercept": intercept}))


def _number(value: Any, name: Hashable) -> float:
    if isinstance(value, bool | np.bool_):
        return float(value)
    return to_float(value, str(name))


def _columns(frame: Any, names: Collection[Hashable]) -> dict[Hashable, Floats]:
    return {name: to_inputs(frame.get_column(name).to_native(), str(name)) for name in names}
