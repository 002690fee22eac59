import math
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, preprocessing

import livefit
import livefitd
from livefitd.river import Regressor


def test_rivers_own_checks():
    model = livefitd.river.Regressor()
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("options", [{}, {"ridge": 3.0}, {"fit_intercept": False}])
def test_features_that_come_and_go_are_zero_while_absent(options):
    rng = np.random.default_rng(0)
    x, y, weight = rng.normal(9, 1, (200, 4)), rng.normal(50, 1, 200), rng.uniform(1, 2, 200)
    x[:40, 2], x[:90, 3], x[150:, 0] = 0, 0, 0
    names, model, predictions = ["a", "intercept", 7, ("t", 1)], Regressor(**options), []
    for row, target, w in zip(x, y, weight, strict=True):
        features = {name: value for name, value in zip(names, row, strict=True) if value}
        predictions.append(model.predict_one(features))
        model.learn_one(features, target, w)
    summary = livefitd.Summary()
    same = {"ridge": model.ridge, "intercept": model.fit_intercept}
    assert predictions[5:] == pytest.approx(summary.walk(x, y, weight, **same)[5:], rel=1e-11)
    fit = summary.fit(**same)
    assert list(model.weights) == names
    assert list(model.weights.values()) == pytest.approx(list(fit.coef.values())[-4:], rel=1e-11)
    assert model.intercept == pytest.approx(fit.intercept or 0, rel=1e-11)


def test_the_mean_until_there_is_a_fit():
    model = Regressor()
    assert model.predict_one({"a": 1}) == 0
    model.learn_one({}, 2)
    model.learn_one({"a": 0}, 6, w=3)
    assert model.predict_one({"a": 1}) == 5
    model.learn_one({"a": True}, 7)
    assert model.predict_one({"a": 2, "unseen": 5}) == 9


def test_missing_values_are_skipped_and_bad_ones_refused():
    model = Regressor()
    for x, y in [(0, 1), (1, 3), (None, 9), (math.nan, 9), (5, None)]:
        model.learn_one({"a": x}, y)
    with pytest.raises(livefit.BadRequest, match="city must be a number"):
        model.learn_one({"a": 1, "city": "Oslo"}, 1)
    with pytest.raises(livefit.Refused, match="features seen, 65, is over the limit of 64"):
        model.learn_one(dict.fromkeys(range(64), 1.0), 1)
    assert (model.weights, model.skipped) == ({"a": 2}, 3)
    assert math.isnan(model.predict_one({"a": None}))
    with pytest.raises(livefit.BadRequest, match="ridge"):
        Regressor(ridge=-1)


@pytest.mark.parametrize("library", [pd, pl])
def test_mini_batches(library):
    model = Regressor()
    model.learn_many(library.DataFrame({"a": [1, 2]}), library.Series([3, 5]))
    later = library.DataFrame({"on": [True, True], "a": [1.0, None]})
    model.learn_many(later, library.Series([13, 0]), w=2)
    predicted = model.predict_many(library.DataFrame({"on": [True], "a": [4], "id": ["p"]}))
    assert isinstance(predicted, library.Series) and predicted.to_list() == [19]


def test_in_a_pipeline_with_every_category_encoded():
    model = preprocessing.OneHotEncoder() | Regressor()
    for city, y in [("Oslo", 1), ("Rome", 20), ("Oslo", 3), ("Lima", 9), ("Rome", 22)]:
        model.learn_one({"city": city}, y)
    assert [model.predict_one({"city": each}) for each in ("Oslo", "Rome", "Lima")] == [2, 21, 9]


def test_without_river(monkeypatch):
    monkeypatch.setitem(sys.modules, "river.base", None)
    monkeypatch.delitem(sys.modules, "livefitd.river")
    with pytest.raises(ImportError, match="needs river"):
        __import__("livefitd.river")
