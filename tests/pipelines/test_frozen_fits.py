"""A fit that went through JSON gives the same answers, with no daemon."""

import json

import numpy as np
import pytest

import livefit
from daemons import run

T = 1_700_000_000
_rng = np.random.default_rng(2)
U, V, NOISE = _rng.normal(size=(3, 200))
STEPS = np.arange(200)

# The arguments of add, the options of fit, and where to predict.
CASES = {
    "line": ({"x": U, "y": 2 * U + NOISE}, {}, [0.5, 9]),
    "far from zero": ({"x": 1e12 + STEPS, "y": STEPS + NOISE}, {}, [1e12 + 7.5]),
    "trend": ({"y": STEPS + NOISE, "time": T + STEPS}, {}, ["2023-11-15T00:00Z"]),
    "inputs": ({"x": {"u": U, "é": V}, "y": U - V + NOISE}, {"ridge": 1}, {"u": 1, "é": 2}),
    "robust": ({"x": U, "y": U + NOISE**5}, {"robust": True}, [1]),
    "through zero": ({"x": U, "y": U + NOISE}, {"intercept": False, "level": 0.5}, [1]),
    "collinear": ({"x": {"u": U, "v": 2 * U}, "y": U + NOISE}, {}, {"u": 1, "v": 2}),
    "perfect": ({"x": STEPS, "y": 2 * STEPS}, {}, [3]),
    "flat": ({"x": STEPS, "y": 0 * STEPS}, {}, [3]),
    "two points": ({"x": [0, 1], "y": [1, 3]}, {}, [3]),
    "too few": ({"x": 0, "y": 5}, {}, [3]),
    "empty": ({"x": 0, "y": 5, "time": T}, {"last": "1m"}, [3]),
}


@pytest.fixture
def client(daemon):
    with daemon.client() as client:
        yield client


@pytest.mark.parametrize("case", CASES)
def test_a_fit_survives_json_to_the_last_bit(client, case):
    samples, options, at = CASES[case]
    client.add("a", **samples)
    fit = client.fit("a", **options)
    text = fit.to_json()
    thawed = livefit.Fit.from_json(text)
    assert thawed == fit == livefit.Fit.from_json(text.encode())
    assert repr(thawed) == repr(fit)
    np.testing.assert_equal(thawed.predict(at), fit.predict(at))
    np.testing.assert_equal(thawed.predict_interval(at), fit.predict_interval(at))
    if len(fit.inputs) == 1:
        assert thawed.crossing(500) == fit.crossing(500)


def test_a_frozen_polynomial_predicts_accurately_far_from_zero(client):
    client.configure("frozen cubic", degree=3)
    client.add("frozen cubic", 1e9 + STEPS, (STEPS - 50.0) ** 3)
    thawed = livefit.Fit.from_json(client.fit("frozen cubic").to_json())
    assert thawed.predict(1e9 + 60) == pytest.approx(1000, rel=1e-9)


def test_a_fit_of_related_streams_survives_json(client):
    client.add("u", y=U, time=T + STEPS)
    client.add("v", y=U + NOISE, time=T + STEPS)
    fit = client.relate("v", ["u"], every="1s")
    assert livefit.Fit.from_json(fit.to_json()) == fit


def test_the_commands_json_is_a_fit(client):
    client.add("a", [0, 1, 2], [1, 3, 5])
    client.flush()
    printed = run("fit", "a", "--json", "--endpoint", client.endpoint).stdout
    assert livefit.Fit.from_json(printed).predict(10) == 21


def test_fields_from_a_later_version_are_ignored(client):
    client.add("a", [0, 1, 2], [1, 3, 5])
    fit = client.fit("a")
    assert livefit.Fit.from_json(json.dumps({**fit.to_dict(), "new": 1})) == fit


@pytest.mark.parametrize("text", ["", "{", "[]", "3", "null", '"n"', '{"slope": 2}', b"\xff"])
def test_other_text_is_refused(text):
    with pytest.raises(livefit.BadRequest, match="not the JSON of a fit"):
        livefit.Fit.from_json(text)
