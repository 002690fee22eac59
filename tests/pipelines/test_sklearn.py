import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import livefitd
from exact import T
from livefitd.sklearn import Regressor


def samples():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(3, 1, (200, 3)), columns=["a", "b", "intercept"])
    return x, x @ [1, 0, -2] + rng.normal(size=200), rng.integers(0, 4, 200)


def test_scikit_learns_own_checks():
    results = check_estimator(livefitd.sklearn.Regressor(), on_skip=None)
    others = {each["check_name"] for each in results if each["status"] != "passed"}
    assert others <= {"check_array_api_input"}  # which runs only if SCIPY_ARRAY_API is set


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, LinearRegression()),
        ({"fit_intercept": False}, LinearRegression(fit_intercept=False)),
        ({"ridge": 30}, Ridge(30)),
        ({"lasso": 0.2}, Lasso(0.2, tol=1e-14)),
    ],
)
def test_batches_and_pickles_end_at_scikit_learns_fit(options, peer):
    x, y, weight = samples()
    model = Regressor(**options)
    for rows in np.split(np.flatnonzero(weight), [1, 2, 50]):
        model.partial_fit(x.iloc[rows], y[rows], weight[rows])
        model = pickle.loads(pickle.dumps(model))
    peer.fit(x, y, weight)
    assert [model.intercept_, *model.coef_] == pytest.approx([peer.intercept_, *peer.coef_], 1e-9)
    assert model.predict(x) == pytest.approx(peer.predict(x), 1e-9)
    assert list(model.feature_names_in_) == list(x)


def test_a_grid_search_over_a_pipeline():
    x, y, _ = samples()
    grid = {"regressor__degree": np.arange(1, 3), "regressor__ridge": np.array([0, 1e4])}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), grid, error_score="raise")
    search.fit(x, y + 3 * x["b"] ** 2)
    assert search.best_params_ == {"regressor__degree": 2, "regressor__ridge": 0}


@pytest.mark.parametrize("degree", [1, 3])
def test_unix_times_keep_their_digits(degree):
    x = T + np.arange(100.0)[:, None]
    y = (x[:, 0] - T - 40) ** degree / 3
    assert Regressor(degree=degree).fit(x, y).predict(x) == pytest.approx(y, abs=1e-9)


def test_samples_that_determine_no_fit_still_give_one():
    flat = Regressor().fit([[1], [1]], [2, 6], sample_weight=[3, 1])
    assert (flat.intercept_, flat.coef_.tolist(), flat.predict([[9]]).tolist()) == (3, [0], [3])
    wide = Regressor().fit([[0, 5, 1], [1, 7, 0]], [1, 3])
    assert (wide.intercept_, wide.coef_.tolist(), wide.summary_.fit().n) == (1, [2, 0, 0], 2)


@pytest.mark.parametrize(
    ("options", "x", "weight", "message"),
    [
        ({}, np.ones((2, 65)), None, "limit of 64"),
        ({"degree": 2}, np.ones((2, 33)), None, "limit of 64"),
        ({"degree": 11}, [[1], [2]], None, "degree"),
        ({"ridge": -1}, [[1], [2]], None, "ridge"),
        ({"ridge": 1, "lasso": 1}, [[1], [2]], None, "give one"),
        ({}, [[1], [1e101]], None, "beyond 1e"),
        ({}, [[1], [2]], [1, 1e60], "weight outside"),
        ({}, [[1], [2]], [1, -1], "Negative"),
    ],
)
def test_refusals_name_their_cause(options, x, weight, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(x, [1, 2], weight)


def test_a_refused_batch_is_not_learnt():
    model = Regressor().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError):
        model.partial_fit([[2], [3]], [9, 1e101])
    assert model.summary_.fit().n == 2


def test_without_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "livefitd.sklearn")
    with pytest.raises(ImportError, match="needs scikit-learn"):
        __import__("livefitd.sklearn")
