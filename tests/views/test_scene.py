import numpy as np
import pytest

from livefit.results.units import Unit
from livefitd.views.points import MOST_FETCHED_ROWS, fetch_evidence
from livefitd.views.prospect import look_ahead
from livefitd.views.scene import MOST_DRAWN_ROWS, compose
from livefitd.views.slopes import slopes_over_time
from livefitd.views.threshold import Threshold

T = 1_700_000_000.123456


def scene_of(client, stream, level=None, **options):
    fit = client.fit(stream, **options)
    evidence = fetch_evidence(client, stream, fit, isinstance(options.get("last"), int))
    threshold = None if level is None else Threshold(level)
    return compose(fit, evidence, *look_ahead(client, fit, threshold, options))


def test_a_line_with_its_residuals_and_bands(client):
    client.add("s", [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
    scene = scene_of(client, "s")
    assert scene.samples.residual == pytest.approx([-0.25, 0.5, -0.25, 0], abs=1e-12)
    assert scene.curve.y == pytest.approx(0.95 * scene.curve.x - 0.75)
    assert (scene.curve.sample_band[0] < scene.curve.line_band[0]).all()
    assert (scene.curve.line_band[0] < scene.curve.y).all()


def test_weighted_samples_have_no_band_for_a_sample(client):
    client.add("s", [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1], weight=[1, 2, 3, 4])
    assert set(scene_of(client, "s").keys) == {"samples", "line", "line_band"}


def test_several_inputs_show_actual_against_predicted_whatever_their_names(client):
    a, b, c = np.random.default_rng(0).normal(size=(3, 3000))
    client.configure("s", keep=1024)
    client.add("s", {"y": a, "n": b, "time": c}, 2 * a - b + 3 * c, time=T + np.arange(3000))
    scene = scene_of(client, "s")
    assert len(scene.means.x) and scene.means.x == pytest.approx(scene.means.y)
    assert scene.samples.x == pytest.approx(scene.samples.y)
    assert scene_of(client, "s", inputs=["n"], last=5).samples.x.tolist() == b[-5:].tolist()


def test_a_curve_leaves_out_means_that_would_not_lie_on_it(client):
    x = np.random.default_rng(0).uniform(-1, 1, 5000)
    client.configure("s", degree=2, keep=1024)
    client.add("s", x, x * x, time=T + np.arange(5000))
    scene = scene_of(client, "s")
    assert scene.curve.y == pytest.approx(scene.curve.x**2, abs=1e-12)
    assert "means" not in scene.keys and scene.keys["samples"] == "1,024 of 5,000 samples"


def test_a_count_among_equal_times_shows_just_those_samples(client):
    client.add("s", np.arange(5000), np.arange(5000), time=T)
    scene = scene_of(client, "s", last=10)
    assert scene.samples.x.tolist() == list(range(4990, 5000)) and not len(scene.means.x)


def test_thinning_keeps_a_spike(client):
    y = np.random.default_rng(0).normal(size=50_000)
    y[12_345] = 99
    client.configure("s", keep=len(y))
    client.add("s", y=y, time=T + np.arange(len(y)))
    samples = scene_of(client, "s").samples
    assert len(samples.y) <= MOST_DRAWN_ROWS and samples.y.max() == 99


@pytest.mark.parametrize("spacing", [1, 0])
def test_a_long_stream_is_sampled_not_fetched(client, spacing):
    x = np.arange(3 * MOST_FETCHED_ROWS)
    client.configure("s", keep=len(x) - 20_000)
    client.add("s", x, 2.0 * x, time=T + spacing * x)
    rows = fetch_evidence(client, "s", client.fit("s"), False).rows
    assert 1000 < len(rows.y) == len(set(rows.y)) < MOST_FETCHED_ROWS / 10
    assert rows.x.max() == x[-1] and (rows.x.min() < 25_000 or not spacing)
    assert len(scene_of(client, "s", last=50).samples.x) == 50


def test_a_line_is_drawn_on_to_a_crossing_that_is_near(client):
    client.add("s", [0, 10, 20], [30, 20, 10])
    near, far = (scene_of(client, "s", level) for level in (0, -1000))
    assert near.crossing == near.curve.x[-1] == pytest.approx(30)
    assert far.crossing is near.projection is None and far.curve.x[-1] == 20


def test_a_trend_goes_on_as_its_forecast_and_not_as_its_line(client):
    client.add("s", y=np.linspace(30, 10, 21), time=T + np.arange(21))
    near, far, behind = (scene_of(client, "s", level) for level in (0, -1000, 50))
    forecast = client.forecast("s")
    assert near.crossing == forecast.crossing(0).at <= near.projection.x[-1]
    assert far.crossing is behind.crossing is scene_of(client, "s").projection is None
    for scene in (near, far, behind):
        x, y, band, _ = scene.projection
        assert scene.curve.x[-1] == pytest.approx(T + 20, abs=1e-5) == x[0]
        assert np.array_equal([y, *band], [forecast.predict(x), *forecast.predict_interval(x)])


def test_parts_reach_into_the_history_and_show_a_turn(client):
    seconds = np.arange(20_000) * 7.3
    client.add("s", y=abs(seconds - seconds.mean()), time=T + seconds)
    fit = client.fit("s")
    [parts] = slopes_over_time(client, "s", fit, Unit())
    assert len(parts["time"]) == 24 and parts["time"] == sorted(parts["time"])
    assert [parts["slope"][0], parts["slope"][-1]] == pytest.approx([-1, 1])
    assert client.status()["refused"] == {}
