import asyncio
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import livefit
import livefitd
from change_trials import bias_coverage, minutes, noise
from exact import T
from livefitd.views.listing import score_columns

N = 3000
TIMES = minutes(N)


def assert_like_numpy(score, actual, predicted, weights=None):
    weights = np.ones(len(actual)) if weights is None else weights
    residuals = actual - predicted
    squares = weights @ residuals**2
    spread = weights @ (actual - np.average(actual, weights=weights)) ** 2
    assert score.n == len(actual)
    assert [score.bias, score.rmse, score.r2, score.total, score.expected] == pytest.approx(
        [
            np.average(residuals, weights=weights),
            np.sqrt(squares / weights.sum()),
            1 - squares / spread,
            weights @ residuals,
            weights @ predicted,
        ],
        rel=1e-10,
    )


@pytest.mark.parametrize("keep", [10_000, 50])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({}, {"inputs": ["b b"], "intercept": False}),
        ({"degree": 3}, {"degree": 2}),
        ({}, {"lasso": 0.01}),
        (
            {"terms": ["log(a)", "`b b`", "time", "cycle('1d', 2)", "weekend"], "tz": "Asia/Tokyo"},
            {},
        ),
        ({"terms": ["a"], "target": "log(y)"}, {}),
    ],
)
def test_a_score_equals_numpy_on_the_raw_rows(client, keep, settings, options):
    rng = np.random.default_rng(1)
    x = {"a": rng.uniform(1, 9, N), "b b": rng.normal(50, 2, N)}
    y, weights = 3 * x["a"] + x["b b"] + noise(rng, N) + (np.arange(N) > 1500), rng.uniform(1, 2, N)
    client.configure("s", keep=keep, **settings)
    client.add("s", x, y, time=TIMES, weight=weights)
    fit = livefit.Fit.from_json(client.fit("s", end=TIMES[1400], **options).to_json())
    score = client.score("s", fit, start=TIMES[1600])
    used, scale = score.start <= TIMES, np.log if fit.target != "y" else np.asarray
    predicted = fit.predict({**x, "time": TIMES})
    assert_like_numpy(score, scale(y)[used], scale(predicted)[used], weights[used])
    own = client.score("s", baseline=(None, TIMES[1400]), start=TIMES[1600], **options)
    assert own.bias == pytest.approx(score.bias, rel=1e-12)
    if "lasso" in options:
        assert score.bias_interval is own.bias_interval is score.changed is None
    else:
        assert own.bias_interval == pytest.approx(score.bias_interval, rel=1e-9)


def test_a_trend_far_above_its_noise_keeps_its_digits(client):
    misses = np.random.default_rng(2).integers(-8, 12, N) / 1024
    client.add("s", y=1e9 + 4096.0 * np.arange(N) + misses * (np.arange(N) > 1024), time=TIMES)
    score = client.score("s", client.fit("s", end=TIMES[1025]), start=TIMES[1025])
    # The fit's slope is a rounded float, which alone moves these by 1e-7 of themselves.
    assert score.bias == pytest.approx(misses[1025:].mean(), rel=1e-5)
    assert score.rmse == pytest.approx(np.sqrt(np.mean(misses[1025:] ** 2)), rel=1e-5)


def test_exact_data_have_not_changed(client):
    rng = np.random.default_rng(6)
    for at, slope in enumerate(rng.uniform(-9, 9, 20)):
        x = rng.uniform(20, 50, N)
        client.add(f"s{at}", x, slope * x + 0.3, time=TIMES)
        assert client.score(f"s{at}", baseline=(None, TIMES[1000])).changed is False


def test_a_fit_from_elsewhere_is_scored_on_rows_or_says_why_not(client):
    x = np.random.default_rng(3).uniform(1, 9, N)
    summary = livefitd.Summary(terms=["sqrt(x)"])
    summary.add(x, x)
    client.configure("old", keep=100)
    for name in ("new", "old"):
        client.add(name, x, x + 1, time=TIMES)
    assert_like_numpy(client.score("new", summary.fit()), x + 1, summary.fit().predict(x))
    with pytest.raises(livefit.Refused, match="does not sum that fit's terms"):
        client.score("old", summary.fit())
    assert client.score("*", summary.fit())["status"].tolist() == ["ok", "refused"]
    client.add("other", {"raw": x}, x)
    with pytest.raises(livefit.Refused, match="no input 'x'"):
        client.score("other", summary.fit())


def test_a_fleet_is_scored_against_each_baseline(client):
    rng = np.random.default_rng(4)
    x = rng.normal(size=N)
    client.add("p/same", x, 2 * x + noise(rng, N), time=TIMES)
    client.add("p/worn", x, 5 * x + noise(rng, N) - (np.arange(N) > 2000), time=TIMES)
    client.add("p/new", x[-9:], x[-9:], time=TIMES[-9:])
    client.add("p/gone", y=x[:99], time=TIMES[:99])
    rows = {row["stream"][2:]: row for row in client.score("p/*", baseline=(T, TIMES[1000]))}
    assert {name: row["status"] for name, row in rows.items()} == {
        **{"gone": "empty", "new": "no_baseline", "same": "ok", "worn": "ok"}
    }
    assert rows["same"]["bias_low"] < 0 < rows["same"]["bias_high"]
    assert rows["worn"]["bias_high"] < 0 and rows["worn"]["n"] == 2000
    assert rows["new"]["bias"] is rows["new"]["total"] is rows["gone"]["total"] is None
    score = client.score("p/worn", baseline=(T, TIMES[1000]))
    assert score.changed and "below the fit" in str(score) and "<td>bias" in score._repr_html_()
    assert pickle.loads(pickle.dumps(score)) == livefit.Score.from_json(score.to_json()) == score


@pytest.mark.parametrize("kind", ["trend", "relation", "slow relation"])
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize(("baseline", "span"), [(300, 100), (1000, 5), (500, 2000)])
@pytest.mark.slow
def test_ranges_hold_zero_where_nothing_changed(client, kind, correlation, baseline, span):
    holds, width = bias_coverage(client, baseline, span, correlation, kind)
    assert holds >= 0.92 and width < 2.5


@pytest.mark.slow
def test_a_fit_that_knows_no_order_takes_the_correlation_from_the_span(client):
    rng, changed = np.random.default_rng(5), []
    for at in range(200):
        x, y, summary = rng.normal(size=2000), noise(rng, 2000, 0.9), livefitd.Summary()
        summary.add(x[:1000], y[:1000])
        client.add(f"s{at}", x[1000:], y[1000:])
        changed.append(client.score(f"s{at}", summary.fit()).changed)
    assert np.mean(changed) <= 0.08


def test_the_building_saved_what_its_publishers_found(client, reference_data):
    days = pd.read_csv(reference_data / "sensors/nmecr_building.csv", parse_dates=["time"])
    client.configure("building", terms=["below(temp, 61)", "weekend"])
    client.add_frame(days, "building", x=["temp"], y="eload", time="time")
    score = client.score("building", client.fit("building", end="2013-03-01"), start="2014-03-01")
    assert round(score.total) == -421_019 and score.total_interval[1] < 0


def test_samples_carry_predictions(client):
    client.configure("ruled", missing=[-200])
    for name in ("ruled", "plain"):
        client.add(name, {"low": [1, 2, 3, 4, 5]}, [2.1, 3.9, 6, 8, -200], time=TIMES[:5])
    fit = client.fit("ruled")
    table = client.samples("plain", fit=fit)
    assert table["predicted"] == pytest.approx(fit.predict(table["x.low"]))
    assert table["residual"][:4] == pytest.approx((table["y"] - table["predicted"])[:4])
    assert np.isnan(table["residual"][4]) and (table["low"] < table["high"]).all()
    client.add("trend", y=[1, 2, 3], time=TIMES[:3])
    assert client.samples("trend", fit=client.fit("trend"))["predicted"] == pytest.approx([1, 2, 3])
    with pytest.raises(livefit.BadRequest, match="needs the input 'low'"):
        client.samples("trend", fit=fit)


def test_wrong_questions_are_named(client):
    client.add("s", [1, 2, 3], [1, 2, 4])
    fit = client.fit("s")
    cut = livefit.Fit.from_dict(json.loads(fit.to_json()) | {"model": {"origin": [], "coef": [1]}})
    for words, arguments in {
        "either a fit, or a baseline": {},
        "needs an end": {"baseline": (T, None)},
        "a start and an end": {"baseline": "1d"},
        "brings its own model": {"fit": fit, "robust": True},
        "predicts nothing": {"fit": client.fit("s", last=1)},
        "do not agree": {"fit": cut},
        "one or more names": {"fit": livefit.Fit.from_dict(vars(fit) | {"inputs": []})},
        "0 to 1e150": {"fit": livefit.Fit.from_dict(vars(fit) | {"sigma": 1e200})},
        "must be a Fit": {"fit": fit.to_dict()},
    }.items():
        with pytest.raises(livefit.BadRequest, match=words):
            client.score("s", **arguments)
    with pytest.raises(livefit.UnknownStream):
        client.score("absent", fit)


def test_asyncio_gets_the_same_answers(client):
    client.add("s", np.arange(99), np.arange(99) % 7, time=TIMES[:99])

    async def ask(fit):
        async with livefit.AsyncClient(client.endpoint) as other:
            return await other.score("s", fit), await other.rolling("s", 9), await other.breaks("s")

    score, windows, stretches = asyncio.run(ask(client.fit("s")))
    assert score == client.score("s", client.fit("s"))
    assert list(windows) == list(client.rolling("s", 9))
    assert list(stretches) == list(client.breaks("s"))


def test_a_vast_range_is_no_agreement_and_a_log_bias_is_a_percentage(client):
    client.configure("*", target="log(y)")
    x = np.arange(200.0) % 10
    y = np.exp(x / 9 + 1e-4 * np.sin(np.arange(200))) * np.where(np.arange(200) < 100, 1, 1.25)
    client.add("up", x, y, time=T + np.arange(200))
    client.add("vague", [0, 1, 2, 50], [1, 9, 2, 7], time=T + np.array([0, 1, 2, 100]))
    assert "y is off by +25% (+25% to +25%)" in str(client.score("up", baseline=(T, T + 100)))
    assert "no clear difference" in str(client.score("vague", baseline=(T, T + 100)))
    table = score_columns(list(client.score("*", baseline=(T, T + 100))))
    assert table["bias"][0].endswith("(+25%)") and "no clear difference" in table["verdict"][1]
