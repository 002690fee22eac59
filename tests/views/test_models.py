"""Every view, with terms, targets and the other solvers."""

import json
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from test_plot import texts_of
from test_scene import scene_of

import livefitd
from livefitd.views.board import Board
from livefitd.views.terminal import terminal_table
from livefitd.web.metrics import metrics_text
from livefitd.web.page.detail import stream_detail
from livefitd.web.page.overview import stream_list
from livefitd.web.stream_metrics import Export
from viewing import command

HOURS = np.arange(24 * 21)
TIMES = round(time.time()) - 3600.0 * HOURS[::-1]
X = np.random.default_rng(0).uniform(30, 90, len(HOURS))
NOISE = np.random.default_rng(1).normal(0, 0.01, len(HOURS))


@pytest.fixture(scope="module")
def client():
    with livefitd.embedded() as client:
        weekend = ~np.is_busday(TIMES.astype("datetime64[s]").astype("datetime64[D]"))
        falling = 80 - HOURS / 12
        for stream, terms, target, x, y in [
            ("office", ["below(x, 61)", "weekend"], "y", X, np.maximum(61 - X, 0) - 5 * weekend),
            ("gas", ["log(x)"], "log(y)", X, X**2),
            ("drift", ["x", "time"], "y", X, 2 * X + HOURS / 8),
            ("t/cycle", ["time", "cycle('1d')"], "y", None, falling + np.sin(HOURS * np.pi / 12)),
            ("t/log", None, "log(y)", None, falling),
        ]:
            client.configure(stream, terms=terms, target=target)
            client.add(stream, y=y + NOISE, time=TIMES, **({} if x is None else {"x": x}))
        client.flush()
        yield client


def test_curves_are_of_y_against_the_raw_input(client):
    gas, office, drift = (scene_of(client, name) for name in ("gas", "office", "drift"))
    assert gas.curve.y == pytest.approx(gas.curve.x**2, rel=1e-4)
    assert office.curve.y == pytest.approx(np.maximum(61 - office.curve.x, 0), abs=0.01)
    assert office.second.y == pytest.approx(office.curve.y - 5, abs=0.01)
    assert drift.curve.y - drift.second.y == pytest.approx(HOURS[-1] / 8, abs=0.01)
    for scene in (gas, office, drift, scene_of(client, "t/cycle")):
        assert abs(scene.samples.residual).max() < 0.1


def test_rows_for_which_a_term_is_undefined_are_not_drawn(client):
    scene = scene_of(client, "drift", terms=["log(x - 60)"])
    assert len(scene.samples.x) == (X > 60).sum()


@pytest.mark.parametrize("stream", ["t/cycle", "t/log"])
def test_a_stream_with_no_inputs_keeps_its_forecast(client, stream):
    expected = client.forecast(stream).crossing(10)
    fields = json.loads(command(client, "fit", stream, "--crossing=10", "--json").stdout)
    assert fields["crossing"]["at"] == expected.at and expected.state == "approaching"
    assert command(client, "check", stream, "--crossing=10", "--warn-within=30d").exit_code == 1
    charts = stream_detail(client, {"stream": stream, "crossing": "10"})["charts"]
    assert charts["x_is_time"] and charts["crossing"] == expected.at


def test_fleets_show_their_coefficients(client):
    heading = command(client, "fit", "*").stdout.splitlines()[0]
    assert "coef.below(x, 61)" in heading and "coef.time" in heading
    assert "x 2" in stream_list(client, {})["rows"][0]["cells"]["slope"].split(", ")
    board = Board(client, "*", {})
    board.refresh(9)
    assert board.rows(9)[0][-1] == "x 2, time 3/day"
    assert (
        terminal_table(board.heading(), board.rows(9), 80).columns[-1].header.plain
        == "coefficients"
    )


def test_metrics_have_the_coefficients_of_every_model(client):
    families = text_string_to_metric_families(metrics_text(client, [Export("*", {})]).decode())
    [gauge] = (each for each in families if "coef" in each.name)
    found = {(each.labels["stream"], each.labels["term"]): each.value for each in gauge.samples}
    fits = client.changes().fits
    assert found == {(fit.stream, term): value for fit in fits for term, value in fit.coef.items()}
    assert found["drift", "time"] == pytest.approx(3 / 86_400, rel=1e-3)


def test_the_times_coefficient_has_a_unit_in_tables(client):
    assert "/day" in command(client, "fit", "dri*").stdout
    assert command(client, "check", "t/log", "--per=1d", "--warn-slope=-0.01:").exit_code == 1


def test_the_page_follows_each_term_over_time(client):
    for stream in ("office", "gas", "t/cycle", "drift"):
        detail = stream_detail(client, {"stream": stream})
        json.dumps(detail, allow_nan=False)
    x, drift = detail["charts"]["slopes"]
    assert (x["slope"][0], drift["slope"][0]) == pytest.approx((2, 3), abs=0.05)


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--quantile=0.9", "quantile 0.9"), ("--deming=1", "deming"), ("--lasso=0.1", "lasso")],
)
def test_other_solvers(client, tmp_path, flag, words):
    model = ["gas", "--term=x", "--target=y", flag]
    assert words in " ".join(filter(None, texts_of(client, tmp_path / "fit.svg", *model)))
    assert "at x = " in command(client, "fit", *model, "--crossing=4000").stdout
    assert command(client, "check", *model, "--warn-slope=0:1").exit_code == 1
    assert json.loads(command(client, "watch", *model, "--count=1").stdout)["slope"] > 100


def test_what_is_left_out_is_said(tmp_path):
    with livefitd.embedded() as client:
        client.configure("old", keep=100)
        client.add("old", y=HOURS, time=TIMES)
        client.add("unset", y=[1, 2, 3, 4, 5], time=[3, *TIMES[:4]])
        client.flush()
        result = command(client, "samples", "old", "--json")
        assert f"left out {len(HOURS) - len(json.loads(result.stdout))} older" in result.stderr
        assert "unset clock" in str(texts_of(client, tmp_path / "fit.svg", "unset"))
        assert "omitted" in command(client, "fit", "u*").stdout


def test_relate_takes_a_meters_increase(client):
    flags = ["--every=1d", "--tz=Asia/Tokyo", "--increase", "--increase-of=t/cycle", "--json"]
    fit = json.loads(command(client, "relate", "t/log", "t/cycle", "--no-intercept", *flags).stdout)
    assert fit["slope"] == pytest.approx(1, abs=0.01)
