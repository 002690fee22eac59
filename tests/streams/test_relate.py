import numpy as np
import pytest

import livefit

START = 1_700_006_400  # midnight
HOURS = 100


@pytest.fixture
def truth(client):
    """A cheap sensor that reports every 10 s, mostly in buckets, and an hourly reference."""
    rng = np.random.default_rng(0)
    raw = np.repeat(rng.uniform(0, 50, HOURS), 360) + rng.normal(size=360 * HOURS)
    client.add("cheap", y=raw, time=START + 10 * np.arange(len(raw)))
    reference = 3 * raw.reshape(HOURS, 360).mean(axis=1) - 2
    client.add("reference", y=reference[:-1], time=START + 3600 * np.arange(1, HOURS))
    return reference


def test_a_late_reference_that_stamps_the_end_of_its_hour(client, truth):
    for shift in ("-1h", {"reference": "-1h"}, {"cheap": "1h"}):
        fit = client.relate("reference", ["cheap"], every="1h", shift=shift)
        assert fit.coef == pytest.approx({"intercept": -2, "cheap": 3}, rel=1e-13)
        assert (fit.pairing["paired"], fit.pairing["unpaired"]) == (HOURS - 1, 1)
    assert client.relate("reference", "cheap", every="1h").r2 < 0.2


def test_with_no_span_it_uses_what_every_stream_resolves(client, truth):
    client.add("twin", y=np.arange(HOURS * 60.0), time=START + 60 * np.arange(HOURS * 60))
    fit = client.relate("twin", ["cheap"], every="5m")
    buckets = client.history("cheap")
    assert (
        fit.pairing["start"] > buckets["end"][buckets["end"] - buckets["start"] > 300].max() > START
    )
    assert fit.n == (fit.pairing["end"] - fit.pairing["start"]) / 300
    assert client.relate("twin", ["cheap"], every="5m", start=fit.pairing["start"]).coef == fit.coef
    with pytest.raises(livefit.Refused, match="resolution=5m"):
        client.relate("twin", ["cheap"], every="5m", start=START)


def test_spans_hold_whole_intervals_only(client, truth):
    options = {"every": "1h", "shift": "-1h"}
    assert (
        client.relate("reference", "cheap", start=START + 1, end=START + 36_001, **options).n == 9
    )
    assert client.relate("reference", "cheap", last=7, **options).n == 7
    assert client.relate("reference", "cheap", last="10h", end="latest", **options).n == 9
    assert client.relate("reference", "cheap", min_samples=2, **options).status == "empty"


def test_the_options_of_a_fit_apply(client, truth):
    client.add("reference", y=1e4, time=START + 3600 * HOURS)
    options = {"every": "1h", "shift": "-1h"}
    assert client.relate("reference", "cheap", robust=True, **options).slope == pytest.approx(3)
    assert (
        client.relate("reference", "cheap", errors="blocks", degree=2, **options).errors == "blocks"
    )
    assert client.streams()["stream"].tolist() == ["cheap", "reference"]
    with pytest.raises(livefit.UnknownStream):
        client.relate("reference", "absent", every="1h")


def test_a_stream_against_its_own_past(client):
    minutes = np.arange(50)
    client.add("s", y=minutes**2, time=START + 60 * minutes)
    fit = client.relate("s", "s", every="1m", shift="-1m")
    assert fit.slope == pytest.approx(np.polyfit(minutes[:-1] ** 2, minutes[1:] ** 2, 1)[0])
