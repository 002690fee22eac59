import numpy as np
import pandas as pd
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


def hourly(start, end):
    return np.arange(start, end, dtype="datetime64[h]").astype("datetime64[s]").astype(int)


def test_history_that_is_too_coarse_is_counted(client):
    client.configure("*", keep=100)
    times = hourly("2024-01-01", "2024-11-02")
    client.add("a", y=np.sin(times), time=times)
    fit = client.relate("a", "a", every="1h")
    assert fit.n + fit.omitted == fit.n + fit.pairing["unresolved"] == len(times) > 2 * fit.n
    assert f"{fit.omitted:,} earlier intervals left out" in str(fit)
    assert client.relate("a", "a", every="1h", last=50).omitted == 0
    assert client.relate("a", "a", every="1d").omitted == 0


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kolkata", "America/Havana"])
@pytest.mark.parametrize("keep", [10, 100_000])
def test_a_meters_use_in_each_local_day_against_terms(client, zone, keep):
    client.configure("*", keep=keep, resolution="30m", retain="1y")
    times = np.arange(*hourly("2024-02-20", "2024-11-20")[[0, -1]], 1800)
    local = pd.to_datetime(times, unit="s", utc=True).tz_convert(zone)
    day, names = pd.factorize(local.date)
    temperature = np.random.default_rng(0).uniform(0, 30, len(names))[day]
    use = 5 + 2 * np.maximum(15 - temperature, 0) - 3 * (local.day_of_week >= 5)
    step = use / np.bincount(day)[day]
    client.add("out/t", y=temperature, time=times)
    client.add("meter", y=1e4 + np.cumsum(step) - step, time=times)
    terms = ["below(`out/t`, 15)", "weekend"]
    fit = client.relate(y="meter", x="out/t", every="1d", tz=zone, increase=True, terms=terms)
    assert np.allclose(list(fit.coef.values()), [5, 2, -3], 1e-9)
    assert (fit.n, fit.pairing["unpaired"]) == (len(names) - 2, 2)
    assert fit.predict({"out/t": 5, "time": "2024-03-09T20:00Z"}) == pytest.approx(22)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata"])
def test_the_hour_that_autumn_repeats_is_two_intervals(client, zone):
    times = hourly("2024-10-26", "2024-10-29")
    client.add("a", y=np.sin(times), time=times)
    fit = client.relate("a", "a", every="1h", tz=zone)
    assert (fit.n, fit.pairing["start"] % 3600) == (72, 1800 * (zone == "Asia/Kolkata"))


def test_the_idle_days_of_a_meter_that_reports_only_changes_count(client):
    times = hourly("2024-01-01", "2024-02-01")
    client.configure("meter", tz="Europe/Berlin")
    local = pd.to_datetime(times, unit="s", utc=True).tz_convert("Europe/Berlin")
    is_open = (local.day_of_week < 5) & (local.hour >= 8) & (local.hour < 18)
    steps = np.where(local.hour == 8, 0.01, 1.0)
    client.add("meter", y=np.cumsum(steps[is_open]), time=times[is_open])
    client.add("other", y=np.sin(times), time=times)
    fit = client.relate("meter", "other", every="1d", increase=True, terms=["weekend"])
    assert fit.n == 29 and fit.coef == pytest.approx({"intercept": 9, "weekend": -9}, abs=0.01)


def test_resets_dropouts_and_gaps_of_a_meter(client):
    times = hourly("2024-01-01", "2024-01-31")
    rate = np.random.default_rng(0).uniform(1, 2, 30).repeat(24)
    reading = 500 + np.cumsum(rate) - rate
    reading[200:] -= reading[199]
    reading[[100, 300, 301, 302, 303, 610]] = 0, 0, 0, 0.1, 0, 99_999
    kept = np.r_[:400, 460 : len(times)]
    client.add("meter", y=reading[kept], time=times[kept])
    client.add("rate", y=rate, time=times)
    fit = client.relate(y="rate", x="meter", every="1d", increase=["meter"])
    assert fit.slope == pytest.approx(1 / 24) and fit.r2 > 1 - 1e-12
    assert (fit.n, fit.pairing["unpaired"]) == (25, 5)
