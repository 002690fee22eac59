import dataclasses
import pickle

import numpy as np
import pytest

import livefit
from exact import T


@pytest.fixture
def noisy(client):
    x = np.arange(20.0)
    client.add("<b>\x1b[2J", x, 3 - 0.5 * x + np.random.default_rng(0).normal(size=20))
    return client.fit("<b>\x1b[2J")


def test_it_is_frozen_picklable_and_survives_json(noisy):
    with pytest.raises(dataclasses.FrozenInstanceError):
        noisy.slope = 0
    assert pickle.loads(pickle.dumps(noisy)) == noisy == livefit.Fit.from_json(noisy.to_json())


def test_names_stay_text_in_terminals_and_notebooks(noisy):
    assert "\x1b" not in str(noisy) and f"{noisy.slope:.6g}" in str(noisy)
    assert "<b>" not in noisy._repr_html_() and "&lt;b&gt;" in noisy._repr_html_()


def test_the_crossings_range_is_where_the_band_meets_the_level(noisy):
    crossing = noisy.crossing(-20)
    assert noisy.predict(crossing.at) == pytest.approx(-20)
    assert noisy.predict_interval(crossing.low, "mean")[0] == pytest.approx(-20)
    assert noisy.predict_interval(crossing.high, "mean")[1] == pytest.approx(-20)
    assert (crossing.state, crossing.remaining) == (None, None)


def test_a_slope_that_may_be_zero_leaves_the_far_side_unbounded(client):
    client.add("s", [0, 1, 2, 3, 4], [1, 3, 0, 2, 2])
    fit = client.fit("s")
    crossing = fit.crossing(100)
    assert crossing.high is None
    assert fit.predict_interval(crossing.low, "mean")[1] == pytest.approx(100)
    assert (fit.crossing(1.7).low, fit.crossing(1.7).high) == (None, None)


def test_a_trend_approaches_or_recedes(client):
    client.add("t", y=[10, 9, 8], time=[T, T + 1, T + 2])
    fit = client.fit("t")
    assert (fit.crossing(0).at, fit.crossing(0).state) == (T + 10, "approaching")
    assert fit.crossing(0).remaining == T + 10 - fit.queried
    assert fit.crossing(20).state == "receding"
    assert fit.predict(np.datetime64(T + 5, "s")) == fit.predict("2023-11-14T22:13:25Z") == 5


def test_wrong_questions_are_refused(client):
    client.add("s", {"a": [0, 1, 2, 5], "b": [1, 0, 4, 2]}, [1, 2, 3, 5])
    fit = client.fit("s")
    assert fit.slope is None
    assert fit.predict([1, 2]) == fit.predict({"b": 2, "a": 1, "other": 0})
    for wrong in (
        lambda: fit.crossing(1),
        lambda: fit.predict([1, 2, 3]),
        lambda: fit.predict({"a": 1}),
    ):
        with pytest.raises(livefit.BadRequest):
            wrong()
