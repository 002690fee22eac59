import warnings
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.signal import lfilter

import livefit
import livefitd
from exact import T, digits, exact_fit

N, ZONE = 240, "America/Los_Angeles"
_RNG = np.random.default_rng(0)
TIMES = T - 10**6 + 5400 * np.arange(N)  # across the end of summer time
A, B, Y = _RNG.uniform(1, 9, N), _RNG.normal(size=N), _RNG.uniform(1, 5, N)
X = {"a": A, "b (°C)": B}
WEEKEND = np.array([datetime.fromtimestamp(t, ZoneInfo(ZONE)).weekday() >= 5 for t in TIMES]) * 1.0
ANGLE = TIMES % 86_400 * (2 * np.pi / 86_400)
MODELS = {
    "logs": (["log(a)", "log10(a + 9)", "`b (°C)`"], [np.log(A), np.log10(A + 9), B]),
    "arithmetic": (["a*`b (°C)`", "-1/a", "(a - 2)**3"], [A * B, -1 / A, (A - 2) ** 3]),
    "functions": (
        ["exp(a/9)", "sqrt(a)", "abs(a-5)", "sin(a)", "cos(a)"],
        [np.exp(A / 9), np.sqrt(A), abs(A - 5), np.sin(A), np.cos(A)],
    ),
    "hinges": (["above(a, 4)", "below(a, 3.5)"], [np.maximum(A - 4, 0), np.maximum(3.5 - A, 0)]),
    "indicators": (
        ["a > 7", "2 <= a < 4", "weekend", "weekend * a"],
        [1.0 * (A > 7), 1.0 * ((A >= 2) & (A < 4)), WEEKEND, WEEKEND * A],
    ),
    "time": (["time", "a"], [TIMES, A]),
    "cycle": (["cycle('1d', 2)"], [f(k * ANGLE) for k in (1, 2) for f in (np.sin, np.cos)]),
}
TARGETS = {"y": Y, "log(y)": np.log(Y), "sqrt(y)": np.sqrt(Y), "1/y": 1 / Y}


def assert_exact(fit, columns, y, rows=slice(None), **options):
    truth = exact_fit([each[rows].tolist() for each in columns], y[rows], **options)
    assert min(map(digits, fit.coef.values(), truth.coef)) >= 12 and len(fit.coef) == len(
        truth.coef
    )


@pytest.mark.parametrize(
    ("model", "target"), list(zip(MODELS, [*TARGETS, "y", "log(y)", "y"], strict=True))
)
def test_terms_are_exact_from_rows_buckets_a_restart_and_a_merge(tmp_path, client, model, target):
    terms, columns = MODELS[model]
    y, formula = TARGETS[target], {"terms": terms, "target": target, "tz": ZONE}
    with livefitd.embedded(tmp_path) as edge:
        edge.configure("set/*", **formula)
        edge.configure("set/folded", keep=20)
        for rows in np.array_split(np.arange(N), 3):
            each = rows.repeat(3)
            names = ["set/rows", "set/folded", "plain"] * len(rows)
            edge.add(names, {k: v[each] for k, v in X.items()}, Y[each], time=TIMES[each])
            edge.flush()
        assert_exact(edge.fit("plain", **formula), columns, y)
        assert_exact(edge.fit("plain", last=100, **formula), columns, y, slice(-100, None))
    with livefitd.embedded(tmp_path) as edge:
        client.merge(edge.export())
        for daemon in (edge, client):
            for name in ("set/rows", "set/folded"):
                assert_exact(daemon.fit(name), columns, y)
                part = daemon.fit(name, start=TIMES[40], end=TIMES[200])
                assert_exact(part, columns, y, (part.start <= TIMES) & (part.end >= TIMES))
    summary = livefitd.Summary(**formula)
    summary.add(X, Y, time=TIMES)
    assert_exact(summary.fit(), columns, y)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("target", TARGETS)
def test_a_frozen_fit_predicts_y_from_raw_inputs(model, target):
    terms, columns = MODELS[model]
    summary = livefitd.Summary(terms=terms, target=target, tz=ZONE)
    summary.add(X, Y, time=TIMES)
    fit = livefit.Fit.from_json(summary.fit().to_json())
    fitted = np.column_stack([np.ones(N), *columns]) @ list(fit.coef.values())
    back = {"y": fitted, "log(y)": np.exp(fitted), "sqrt(y)": fitted**2, "1/y": 1 / fitted}
    given = X | {"time": TIMES.astype("datetime64[s]")}
    predicted, (low, high) = fit.predict(given), fit.predict_interval(given)
    assert np.allclose(predicted, back[target], rtol=1e-9)
    assert (low < predicted).all() and (predicted < high).all()
    assert fit.predict({name: values[7] for name, values in given.items()}) == pytest.approx(
        predicted[7]
    )


def test_coefficients_are_keyed_by_the_text_as_given(client):
    client.add("s", X, Y, time=TIMES)
    fit = client.fit("s", terms=["log( a )", "a*a", "cycle('1d')"], degree=2)
    assert list(fit.coef)[1:6] == ["log( a )", "log( a )^2", "a*a", "(a*a)^2", "cycle('1d').sin1"]
    assert fit.inputs == ["a", "time"]


def test_rows_history_and_forecasts_stay_in_the_samples_own_terms(client):
    client.configure("*", keep=30)
    client.configure("termed*", target="log(y)")
    client.configure("termed", terms=["log(a)", "time"])
    client.configure("termed trend", terms=["cycle('1d', 1)"])
    for name in ("plain", "termed"):
        client.add(name, X, Y, time=TIMES)
        client.add(f"{name} trend", y=Y + np.arange(N), time=TIMES)
    for suffix in ("", " trend"):
        for listing in (client.samples, client.history):
            plain, termed = listing(f"plain{suffix}"), listing(f"termed{suffix}")
            assert list(plain.columns) == list(termed.columns)
            assert all(np.allclose(plain[name], termed[name], 1e-14) for name in plain.columns)
    crossings = client.fits("* trend", crossing=400, end="latest")["crossing"]
    assert crossings[0] == pytest.approx(crossings[1], abs=1)


def test_a_half_life_fades_terms_as_it_does_inputs(client):
    client.configure("*", half_life="2d")
    client.configure("set", terms=["log(a)", "time"], keep=20)
    for name in ("set", "plain"):
        client.add(name, X, Y, time=TIMES)
    weights = 2 ** ((TIMES - TIMES[-1]) / (2 * 86_400))
    for fit in (client.fit("set"), client.fit("plain", terms=["log(a)", "time"])):
        assert_exact(fit, [np.log(A), TIMES], Y, weights=weights)


def test_an_undefined_term_skips_its_row(client):
    client.configure("set", terms=["log(x)", "sqrt(x) > 2"], target="1/y")
    names, x, y = (
        ["set"] * 8 + ["plain"] * 8,
        [1, 0, -1, 2, 3, np.nan, 9, 7] * 2,
        [1, 1, 1, 0, 2, 1, 3, 5] * 2,
    )
    client.add(names, x, y)
    assert client.flush().reasons == {"invalid": 3, "missing": 2}
    settled, tried = (
        client.fit("set"),
        client.fit("plain", terms=["log(x)", "sqrt(x) > 2"], target="1/y"),
    )
    assert (settled.n, settled.skipped, settled.coef) == (tried.n, tried.skipped, tried.coef)
    assert (tried.n, tried.skipped) == (4, 4) and np.isnan(settled.predict([0, -1])).all()


def test_a_frozen_fit_gives_nan_for_a_missing_or_invalid_input(client):
    client.configure("s", missing=[-200], valid={"a": [0, None]})
    client.add("s", X, Y)
    for options in ({}, {"terms": ["a*`b (°C)`"]}):
        fit = livefit.Fit.from_json(client.fit("s", **options).to_json())
        given = {"a": [1, 1, -200, -1, None], "b (°C)": [-1, -200, 1, 1, 1]}
        for values in (fit.predict(given), *fit.predict_interval(given)):
            assert np.isnan(values).tolist() == [False, True, True, True, True]


def test_settings_can_change_while_nothing_is_folded(client):
    client.configure("s", missing=[-200])
    client.add("s", X, Y, weight=A, time=TIMES)
    client.add("s", {"a": -200, "b (°C)": 0}, 1)
    client.configure("s", terms=["log(a)", "time"], target="log(y)", degree=2, valid={"a": [5, 6]})
    assert_exact(client.fit("s"), [np.log(A), TIMES], np.log(Y), weights=A, degree=2)
    with pytest.raises(livefit.Refused, match=r"undefined for 1[0-9][0-9] of its rows"):
        client.configure("s", terms=["log(`b (°C)`)"])
    client.configure("s", terms=None, target=None, degree=None)
    assert_exact(client.fit("s"), [A, B], Y, weights=A)
    assert client.fit("s").skipped == 1


def test_once_folded_only_what_was_summed_can_be_fitted(client):
    client.configure("s", terms=["log(a)", "time"], keep=50)
    client.add("s", X, Y, time=TIMES)
    assert_exact(client.fit("s", terms=["a", "log( a )"]), [A, np.log(A)], Y)
    assert_exact(client.fit("s", inputs=["time"]), [TIMES], Y)
    assert_exact(
        client.fit("s", terms=["a"], degree=3, last=50), [A], Y, slice(-50, None), degree=3
    )
    client.configure("s", terms=["time", "log(a)", "a"])
    for options in ({"terms": ["a**2"]}, {"target": "log(y)"}, {"degree": 2}):
        with pytest.raises(livefit.Refused, match=f"last=50.*keep={N}"):
            client.fit("s", **options)
    with pytest.raises(livefit.Refused, match="feed it again"):
        client.configure("s", terms=["a**2"], force=True)


def test_a_fleet_tries_terms_stream_by_stream(client):
    client.configure("folded", keep=5)
    client.configure("set", terms=["log(a)", "a"], keep=5)
    for name in ("folded", "kept", "set"):
        client.add(name, X, Y, time=TIMES)
    client.add("other", A, Y)
    fits = client.fits(terms=["log(a)", "a"])
    assert fits["status"].tolist() == ["refused", "ok", "refused", "ok"]
    assert fits["coef.log(a)"][1] == fits["coef.log(a)"][3] == client.fit("set").coef["log(a)"]
    watched = client.changes("kept", terms=["log(a)"]).fits[0]
    assert watched.predict(2) == client.fit("kept", terms=["log(a)"]).predict(2)


def test_a_crossing_is_on_the_scale_of_y(client):
    client.configure("s", target="log(y)")
    client.add("s", [0, 1, 2], np.exp([0, 2, 4]))
    assert client.fit("s").crossing(np.e).at == pytest.approx(0.5)
    assert client.fits("s", crossing=np.e)["crossing"][0] == pytest.approx(0.5)
    with pytest.raises(livefit.BadRequest, match="straight line"):
        client.fit("s", terms=["exp(x)"]).crossing(1)


def test_a_merge_refuses_other_terms(client):
    with livefitd.embedded() as edge:
        for daemon, term in ((edge, "log(a)"), (client, "sqrt(a)")):
            daemon.configure("s", terms=[term])
            daemon.add("s", X, Y)
        with pytest.raises(livefit.Refused, match=r"sqrt\(a\).* here, but .*log\(a\)"):
            client.merge(edge.export())


def test_a_term_that_names_no_input_refuses_the_stream(client):
    client.configure("s", terms=["a * rh"])
    client.add("s", X, Y)
    with pytest.raises(livefit.Refused, match="character 5: there is no input 'rh'"):
        client.flush()


def test_an_input_outranks_the_time_and_the_weekend(client):
    client.add("s", {"time": A, "weekend": B, "in": A * B}, Y)
    assert_exact(client.fit("s", terms=["time", "2*weekend", "in"]), [A, 2 * B, A * B], Y)


def test_errors_can_be_a_setting(client):
    client.configure("s", errors="blocks")
    client.add("s", A, Y)
    assert client.fit("s").errors == client.fits("s")["errors"][0] == "blocks"
    assert client.fit("s", errors="classic").errors == "classic"


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda v: pd.DataFrame(v).convert_dtypes()]
)
@pytest.mark.parametrize("last", [True, None])
def test_booleans_among_a_frames_inputs_are_0_and_1(client, make, last):
    frame = make({"on": [True, False, True, False, last], "y": [5, 2, 5, 2, 5]})
    client.add_frame(frame, "s", x="on", y="y")
    client.add("direct", make({"on": [True, False, True, False, last]}), [5, 2, 5, 2, 5])
    for fit in map(client.fit, ("s", "direct")):
        assert (fit.slope, fit.n) == (3, 4 + bool(last))
        assert fit.predict(frame)[:2].tolist() == [5, 2] and fit.predict({"on": True}) == 5
    with pytest.raises(livefit.BadRequest):
        client.add_frame(frame, "other", x="y", y="on")


def test_samples_say_how_many_lie_only_in_history(client):
    client.configure("s", keep=100)
    client.add("s", X, Y, time=TIMES)
    with pytest.warns(UserWarning, match="130 older samples") as caught:
        assert client.samples("s", start=TIMES[10]).omitted == 130
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert client.samples("s", partial=True).omitted == 140
        assert (
            client.samples("s", last=100).omitted
            == client.samples("s", start=TIMES[140]).omitted
            == 0
        )


@pytest.mark.parametrize("term", ["time", "time / 86400", "a * time"])
def test_a_term_of_the_time_leaves_out_an_unset_clock(client, term):
    client.add("s", X, Y, time=[3, *TIMES[1:]])
    fit = client.fit("s", terms=[term])
    assert (fit.unset, fit.coef) == (1, client.fit("s", terms=[term], start=TIMES[1]).coef)


def test_a_rare_term_does_not_bring_back_narrow_ranges(client):
    rng, times, trials = np.random.default_rng(0), T + np.arange(600), 400
    for at in range(trials):
        x, y = lfilter([1], [1, -0.9], rng.normal(size=(2, 800)))[:, 200:]
        client.add(f"s/{at}", x, y, time=times)
    fits = client.changes(terms=["x", f"time > {times[520]}"]).fits
    for term in list(fits[0].coef)[1:]:
        assert np.mean([fit.interval[term][0] < 0 < fit.interval[term][1] for fit in fits]) >= 0.91


def test_inputs_of_unequal_length_are_refused(client):
    client.add("s", X, Y)
    with pytest.raises(livefit.BadRequest, match="differ in length"):
        client.fit("s").predict({"a": [1, 2], "b (°C)": [1, 2, 3]})


def test_a_weekend_in_a_zone_is_not_predicted_from_times_without_one(client):
    zone = "America/Los_Angeles"
    days = pd.Series(pd.date_range("2024-01-01", periods=28))
    local, y = days.dt.tz_localize(zone), 10.0 + 5 * (days.dt.weekday >= 5)
    client.configure("s", terms=["weekend"], tz=zone)
    client.add("s", y=y, time=local)
    fit = client.fit("s")
    assert fit.predict(local) == pytest.approx(y) and fit.predict(local[5]) == pytest.approx(15)
    for naive in (days, days[5], days.dt.date, days.astype(str), "2024-01-06"):
        with pytest.raises(livefit.BadRequest, match=f"no zone.*{zone}"):
            fit.predict(naive)
