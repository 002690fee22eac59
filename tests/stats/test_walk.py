import math
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import livefit
from exact import T, exact_fit
from livefitd import Summary


def refits(x, y, weight=None, degree=1, **options):
    """Each row's prediction by a fit of the rows before it."""
    summary, predictions = Summary(degree), []
    for at in range(len(y)):
        fit = summary.fit(**options)
        predictions.append(fit.predict(x[at : at + 1]).item() if fit.model else math.nan)
        summary.add(x[at], y[at], None if weight is None else weight[at])
    return np.array(predictions)


def assert_close(walked, expected):
    """To 11 digits of the prediction or, near a zero, of the typical one."""
    typical = np.nanmedian(np.abs(expected))
    np.testing.assert_allclose(walked, expected, rtol=1e-11, atol=1e-11 * typical)


def hard_case(name, count=400):
    rng = np.random.default_rng(5)
    x, weight = rng.normal(size=(count, 3)), None
    y = x @ [1, -2, 3] + 10 + rng.normal(size=count)
    match name:
        case "unix times":
            x[:, 0] = T + np.arange(count) / 10
        case "spike in x":
            x[100, 1] = 1e12
        case "spike in y":
            y[100] = 1e12
        case "spike first":
            x[0, 0] = 1e12
        case "constant at first":
            x[:150], x[:250, 1] = 0.1, 0.1
        case "collinear at first":
            x[:200, 2] = x[:200, 0] + 0.3 * x[:200, 1]
        case "collinear":
            x[:, 1] = x[:, 0] * 1.8 + 32
        case "badly scaled":
            x *= [1e-80, 1, 1e80]
        case "nearly collinear":
            x[:, 1] = x[:, 0] + 1e-9 * x[:, 1]  # the sums hold its square to 14 digits
        case "wild weights":
            weight = 10.0 ** rng.uniform(-6, 6, count)
        case "growing weights":
            weight = 1.2 ** np.arange(count)
        case "gaps":
            y[rng.random(count) < 0.5], x[rng.random(count) < 0.1, 1] = np.nan, np.nan
            weight = rng.integers(0, 4, count).astype(float)
    return x, y, weight


FULL_RANK = ["unix times", "spike in x", "spike in y", "spike first", "badly scaled"]
FULL_RANK += ["wild weights", "growing weights"]


@pytest.mark.parametrize(
    "name", [*FULL_RANK, "constant at first", "collinear at first", "collinear", "gaps"]
)
def test_a_walk_equals_a_refit_at_each_row(name):
    x, y, weight = hard_case(name)
    walker, adder = Summary(), Summary()
    assert_close(walker.walk(x, y, weight), refits(x, y, weight))
    adder.add(x, y, weight)
    assert walker.fit() == adder.fit()


@pytest.mark.parametrize("name", [*FULL_RANK, "nearly collinear"])
def test_a_walk_equals_exact_arithmetic(name):
    x, y, weight = hard_case(name, 120)
    walked = Summary().walk(x, y, weight)
    for at in (4, 40, 101, 119):
        first, *coef = exact_fit(x[:at].T, y[:at], None if weight is None else weight[:at]).coef
        truth = first + sum(c * Fraction(value) for c, value in zip(coef, x[at], strict=True))
        assert walked[at] == pytest.approx(float(truth), rel=1e-10)


@pytest.mark.parametrize(
    ("inputs", "degree", "options"),
    [
        (1, 3, {}),
        (2, 2, {"ridge": 2.0}),
        (3, 1, {"ridge": 0.5}),
        (2, 1, {"intercept": False}),
        (31, 1, {}),
        (64, 1, {}),
    ],
)
def test_other_models(inputs, degree, options):
    rng = np.random.default_rng(inputs)
    x, y = rng.normal(5, 1, (130, inputs)), rng.normal(20, 1, 130)
    assert_close(Summary(degree).walk(x, y, **options), refits(x, y, None, degree, **options))


def test_an_input_that_sinks_into_its_rounding_is_left_out_as_by_a_refit():
    rng = np.random.default_rng(6)
    x, y = rng.normal(size=(600, 2)), rng.normal(9, 1, 600)
    x[:, 1] = 1.0
    x[2, 1] += 2.0**-47
    x[9::10, 1], y[9::10] = 2.0, np.nan
    walked = Summary().walk(x, y)
    assert abs(walked[19]) > 1e9 > 20 > abs(walked[599])
    assert_close(walked, refits(x, y))


def test_a_million_rows_in_pieces_do_not_drift():
    rng = np.random.default_rng(7)
    x = T + np.arange(1e6)
    y = 1e-3 * (x - T) + rng.normal(50, 1, len(x))
    summary = Summary()
    summary.add(x[:10], y[:10])
    summary = pickle.loads(pickle.dumps(summary))
    pieces = [(10, 10), (10, 33), (33, None)]
    walked = np.concatenate([y[:10], *(summary.walk(x[a:b], y[a:b]) for a, b in pieces)])
    for at in (10, 8191, 500_001, 999_999):
        before = Summary()
        before.add(x[:at], y[:at])
        assert walked[at] == pytest.approx(before.fit().predict(x[at]), rel=1e-13)


@pytest.mark.parametrize("target", ["y", "log(y)", "1/y"])
def test_terms_times_and_frames(target):
    rng = np.random.default_rng(8)
    frame = pd.DataFrame({"a": rng.uniform(1, 9, 60), "b": rng.normal(size=60)})
    time = np.datetime64(T, "s") + np.arange(60) * np.timedelta64(10**12 + 1, "ns")
    y = rng.uniform(5, 6, 60)
    frame.loc[20, "a"], time[30], y[40] = -1, np.datetime64("NaT", "ns"), -1
    formula = {"terms": ["log(a)", "a*b", "time"], "target": target}
    walked, summary = Summary(**formula).walk(frame, y, time=time), Summary(**formula)
    assert np.flatnonzero(np.isnan(walked)).tolist() == [0, 1, 2, 3, 20, 30]
    for at, row in enumerate(frame.to_dict("records")):
        if at > 3:
            expected = summary.fit().predict(row | {"time": time[at]})
            assert walked[at] == pytest.approx(expected, rel=1e-11, nan_ok=True)
        summary.add(row, y[at], time=time[at])


def test_a_trend_and_single_samples():
    summary = Summary()
    assert np.isnan(summary.walk(y=[1, 3], time=[T, T + 1])).all()
    assert summary.walk(y=None, time=T + 10) == 21
    assert (summary.fit().n, summary.skipped) == (2, 1)


def test_a_refused_walk_learns_nothing():
    summary = Summary()
    with pytest.raises(livefit.BadRequest, match="ridge"):
        summary.walk([1, 2], [1, 2], ridge=-1)
    summary.walk({"t": [1, 2]}, [1, 2])
    with pytest.raises(livefit.Refused, match="the inputs are 't'"):
        summary.walk([1, 2], [1, 2])
    assert summary.fit().n == 2


@pytest.mark.slow
def test_nothing_else_compiles_the_walk_or_imports_the_regressors_libraries():
    code = """if True:
        import sys, livefitd, livefitd.server.embedded
        livefitd.Summary().add(1, 1)
        assert not {"livefitd.stats.walk", "river", "sklearn"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
