"""A printed equation reproduces its fit, and tables read as they should."""

import re

import numpy as np
import pytest

import livefit
import livefitd
from livefit.results.printouts import terms
from livefit.results.units import unit_per

START = 1_700_000_000
STEPS = np.arange(200)
TIMES = START + 7200.0 * STEPS
NOISE, A, B = np.random.default_rng(0).normal(size=(3, len(STEPS)))
MS = 1.7e12 + 60_000 * STEPS
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "year": 31_557_600}


@pytest.fixture(scope="module")
def client():
    with livefitd.embedded() as client:
        yield client


def fit_of(client, x, y, **options):
    client.drop("*")
    client.add("s", x, y, time=TIMES[: len(y)])
    return client.fit("s", **options)


def heading(fit):
    return str(fit).splitlines()[0].removeprefix("s: ")


def evaluated(fit, x):
    def since(found):
        origin = np.datetime64(found[2], "s").astype(float)
        return f"((time - {origin}) / {_SECONDS[found[1]]})"

    target, text = heading(fit).replace("·", "*").replace("^", "**").split(" = ", 1)
    text = re.sub(r"\((\w+)s since ([^)]+) UTC\)", since, text)
    values = eval(text, {"log": np.log, **x})
    return {"y": np.asarray, "log(y)": np.exp}[target](values)


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ({"ms": MS[:4]}, [10, 10.7, 11.5, 12.1], {}),
        ({"ms": MS[:2]}, [10, 10.7], {}),
        ({"ms": MS}, 0.7 * STEPS / 3, {}),
        ({"ms": -MS}, 0.01 * STEPS**2 + NOISE, {"degree": 3}),
        ({"ms": MS}, 0.01 * STEPS**2 + NOISE, {"degree": 2, "errors": "blocks"}),
        ({"ms": MS}, STEPS + NOISE, {"lasso": 0.1}),
        ({"ms": MS}, STEPS + NOISE, {"quantile": 0.5}),
        ({"a": A}, 1e9 / 7 + A / 3 + NOISE / 1000, {}),
        ({"a": A}, A / 3 + NOISE / 1e9, {"intercept": False}),
        ({"a": A - A.mean(), "b": A - A.mean() + (B - B.mean()) / 1e6}, B + NOISE / 100, {}),
        ({"a": A + 5, "b": A + B / 1e6}, B + NOISE / 100, {"errors": "blocks"}),
        ({"a": A}, A + STEPS / 70 + NOISE / 1e4, {"terms": ["a", "time"]}),
        ({"a": A}, A + STEPS**2 + NOISE, {"terms": ["time", "a"], "degree": 2}),
        ({"a": A}, A + STEPS + NOISE, {"terms": ["time", "a"], "intercept": False}),
        ({"a": A}, A * STEPS + NOISE, {"terms": ["a", "a*time"]}),
        ({"a": A, "b": B}, 3 * (A - B) + NOISE, {"terms": ["a - b", "a > 0", "-b"]}),
        ({"a": A + 9}, np.exp(A + NOISE / 99), {"terms": ["log(a)"], "target": "log(y)"}),
    ],
)
def test_an_equation_reproduces_its_fit(client, x, y, options):
    fit = fit_of(client, x, y, **options)
    x = {"time": TIMES[: len(y)], **x}
    allowed = max(0.1 * np.std(y - fit.predict(x)), 1e-9)
    assert evaluated(fit, x) == pytest.approx(fit.predict(x), abs=allowed, rel=0), heading(fit)


def test_ordinary_fits_keep_six_digits(client):
    fit = fit_of(client, {"a": 20 + A, "b": B}, 100 + A / 3 + B + NOISE)
    a, b, intercept = (fit.coef[name] for name in ("a", "b", "intercept"))
    assert heading(fit) == f"y = {a:.6g}·a + {b:.6g}·b + {intercept:.6g}"
    median = client.fit("s", quantile=0.5)
    assert heading(median).startswith(f"y = {median.coef['a']:.6g}·a")


def test_a_trend_shows_the_digits_that_its_noise_leaves(client):
    client.add("meter", y=1e6 + STEPS / 7000 + NOISE / 1000, time=TIMES)
    fit = client.fit("meter")
    assert float(heading(fit).split()[-1]) == pytest.approx(fit.predict(TIMES[-1]), abs=1e-4)


def test_the_times_coefficient_is_that_of_a_fit_in_days(client):
    days = (TIMES - START // 86_400 * 86_400) / 86_400
    fit = fit_of(client, {"a": A, "d": days}, A + days + NOISE, terms=["a", "time"])
    expected = client.fit("s", errors=fit.errors)
    assert "·(days since 2023-11-14 UTC)" in heading(fit) and "time per day" in str(fit)
    for term, name in zip(terms(fit.to_dict(), unit_per("1d")), expected.coef, strict=True):
        assert term[1:3] == pytest.approx((expected.coef[name], expected.stderr[name]))


def test_the_method_and_the_correlation_are_printed(client):
    assert "lag-one correlation" in str(fit_of(client, A, A + NOISE))
    assert "quantile 0.9" in str(client.fit("s", quantile=0.9))
    assert "lasso fit" in (text := str(client.fit("s", lasso=0.1))) and "None" not in text


def test_tables_show_times_as_times(client):
    fit_of(client, {"end": STEPS + 0.5}, STEPS)
    for table in (client.samples("s"), client.streams(), client.fits(crossing=7)):
        for text in (repr(table), table._repr_html_()):
            assert "2023-11-14 22:13:20Z" in text and "1970" not in text and "e+09" not in text
    assert client.samples("s")["time"][0] == START
    partial = livefit.Table({"y": A}, omitted=1976)
    assert "1,976" in repr(partial) and "1,976" in partial._repr_html_()
