"""A scikit-learn regressor over `Summary`."""

import copy
from typing import Any, Self

import numpy as np

from livefit.errors import BadRequest, Refused
from livefit.results.fit import Fit
from livefit.values import limits
from livefit.values.floats import Floats
from livefitd.stats.summary import Summary

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "livefitd.sklearn needs scikit-learn 1.7 or newer: pip install -U scikit-learn"
    ) from error

_HARMLESS_CANCELLATION = 100


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Exact least squares, which `partial_fit` reaches in any batches and in constant memory.

    Parameters
    ----------
    degree : the highest power of each feature. There are no products of features.
    fit_intercept : whether to fit one.
    ridge : the `alpha` of `Ridge`.
    lasso : the `alpha` of `Lasso`. Give this or `ridge`.

    Attributes
    ----------
    coef_ : the powers of the first feature, then of the next. A term that adds nothing to those
        before it gets 0.
    intercept_ : a float.
    summary_ : the `Summary` of the samples, whose inputs are named x1, x2 and so on.
    """

    def __init__(
        self, *, degree: int = 1, fit_intercept: bool = True, ridge: float = 0.0, lasso: float = 0.0
    ) -> None:
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.ridge = ridge
        self.lasso = lasso

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget all samples, and learn these."""
        self.__dict__.pop("summary_", None)
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these samples too. If it raises, it has learnt none of them."""
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=is_first, dtype=np.float64, y_numeric=True)
        try:
            summary = self._summarised(X, y.astype(np.float64, copy=False), sample_weight)
            if not is_first:
                summary.merge(self.summary_)
            fit = self._solved(summary)
        except Refused as error:  # scikit-learn's callers expect a ValueError
            raise BadRequest(str(error), error.code) from None
        self.summary_: Summary = summary
        level = summary._mean_target() if self.fit_intercept and fit.model is None else 0.0
        self.intercept_ = fit.intercept or level
        self.coef_ = np.array(
            [value or 0.0 for value in fit.coef.values()][-X.shape[1] * summary.degree :]
        )
        self._centred = fit.model if _cancels(fit) else None
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        level, coef = self.intercept_, self.coef_
        if (model := self._centred) is not None:
            X, level, coef = X - model["origin"], model["coef"][0], np.array(model["coef"][1:])
        first, *higher = coef.reshape(X.shape[1], -1).T
        fitted: Floats = X @ first
        for power, factors in enumerate(higher, 2):
            fitted += X**power @ factors
        fitted += level
        return fitted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "summary_")

    def _summarised(self, X: Floats, y: Floats, weight: Any) -> Summary:
        if weight is not None:
            weight = _check_sample_weight(weight, X, dtype=np.float64, ensure_non_negative=True)
            if not (counts := weight > 0).all():
                X, y, weight = X[counts], y[counts], weight[counts]
        # A grid of parameters may hold numpy's integers.
        summary = Summary(int(self.degree) if isinstance(self.degree, np.integer) else self.degree)
        summary.add(X, y, weight)
        if summary.skipped:
            raise BadRequest(
                f"{summary.skipped} of the samples hold a term or y beyond {limits.LARGEST_TERM:g},"
                f" or a weight outside {limits.SMALLEST_WEIGHT:g} to {limits.LARGEST_WEIGHT:g}"
            )
        return summary

    def _solved(self, summary: Summary) -> Fit:
        """Unlike livefit, scikit-learn expects an answer from any samples."""
        intercept = self.fit_intercept
        fit = summary.fit(intercept=intercept, ridge=self.ridge, lasso=self.lasso)
        while fit.status == "too_few":  # counted twice, they have the same least squares
            summary = copy.copy(summary).merge(summary)
            fit = summary.fit(intercept=intercept, ridge=self.ridge, lasso=self.lasso)
        return fit


def _cancels(fit: Fit) -> bool:
    """Whether `coef_` would lose digits that the centred form, which is slower, keeps."""
    if fit.model is None:
        return False
    level, *coef = np.abs(fit.model["coef"])
    return fit.degree > 1 or np.abs(fit.model["origin"]) @ coef > _HARMLESS_CANCELLATION * level
