"""What is done for a fleet at once equals what is done for each stream."""

import gc
import json

import numpy as np
import pytest

import livefit
from daemons import Daemon, Wire, run
from exact import T
from livefit.results.forecast import crossings_of
from livefit.values import limits
from livefitd.streams import editing


def timeless(fields):
    return {name: value for name, value in fields.items() if name not in ("age", "queried")}


@pytest.fixture
def fleet(client):
    """Three kinds of stream, each with empty, short, flat, exact and noisy members."""
    rng = np.random.default_rng(0)
    client.configure("*7", unit="°C")
    client.configure("wide/*", missing=[-200])
    for at in range(40):
        n = 1 + at % 14
        x, time = rng.normal(size=(n, 2)) * (at % 5 > 0), T + 60 * np.arange(n) + rng.random()
        y = 2 * x[:, 0] + rng.normal(size=n) * (at % 3) + (np.nan if at == 8 else 0)
        time[0] = 5.1 if at % 4 == 1 else time[0]  # from an unset clock
        client.add(f"trend/{at}", y=y, time=time)
        client.add(f"line/{at}", x[:, 0], y, time=time)
        client.add(f"wide/{at}", {"type": x[:, 0], "b": x[:, at % 2]}, y, time=time)
    client.add("alone", {"c": [0, 1, 2]}, [0, 1, 3])
    client.flush()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"last": 4, "level": 0.8},
        {"robust": True},
        {"intercept": False},
        {"quantile": 0.3},
        {"errors": "blocks"},
        {"target": "log(y)"},
    ],
    ids=str,
)
def test_changes_gives_each_streams_own_fit(client, fleet, options):
    fits = client.changes(**options).fits
    with Wire(client.endpoint) as wire:
        plain = wire.ask({"op": "changes", **options})
        assert wire.ask({"op": "changes", "stencils": True, **options})["stencils"]
    assert "stencils" not in plain and len(fits) == 121 and gc.isenabled()
    for fit, fields in zip(fits, plain["fits"], strict=True):
        assert repr(timeless(vars(fit))) == repr(timeless(fields))
        single = client.fit(fit.stream, **options)
        assert timeless(fit.to_dict()) == timeless(single.to_dict()) | {"outliers": None}
        assert (fit.age is None) == (single.age is None)
        if fit.age is not None:
            assert fit.queried - fit.age == pytest.approx(single.queried - single.age, abs=1e-5)
    assert len({id(fit.inputs) for fit in fits}) == len(fits)


@pytest.mark.filterwarnings("ignore")
def test_a_piped_watch_prints_each_fit_in_ascii(client, fleet):
    lines = run("watch", "--count", "1", "--endpoint", client.endpoint).stdout.splitlines()
    assert all(line.isascii() for line in lines)
    fits = [timeless(fit.to_dict()) for fit in client.changes().fits]
    assert [timeless(json.loads(line)) for line in lines] == fits


def test_streams_are_renewed_a_few_at_a_time(client, monkeypatch):
    monkeypatch.setattr(editing, "_RENEWED_BYTES", 4000)
    x = np.random.default_rng(0).normal(size=600)
    client.add([f"s/{at}" for at in range(20)] * 30, x, x**2, time=T + np.arange(600))
    before = client.fits()
    assert client.configure("s/*", keep=5, force=True) == 20
    assert all(len(client.samples(name, partial=True)) == 5 for name in before["stream"])
    assert client.fits()["slope"] == pytest.approx(before["slope"], rel=1e-12)


@pytest.mark.parametrize("settings", [{"keep": 500}, {"keep": 20}, {"missing": [3]}], ids=str)
def test_new_settings_survive_a_crash_with_rows_in_the_log(tmp_path, settings):
    with Daemon(tmp_path) as daemon:
        with daemon.client() as client:
            client.configure("*", keep=50)
            for turn in range(4):
                names = ["short"] + ["long"] * 30
                client.add(names, y=np.full(31, turn), time=T + 100 * turn + np.arange(31))
                client.flush()
            mark = client.changes().mark
            client.configure("*", force=True, **settings)
            assert len(client.changes(since=mark).fits) == 2
            before = [
                (len(client.samples(name, partial=True)), client.fit(name).n) for name in names[:2]
            ]
        daemon.kill()
        daemon.start()
        with daemon.client() as client:
            assert [
                (len(client.samples(name, partial=True)), client.fit(name).n) for name in names[:2]
            ] == before


@pytest.mark.parametrize("span", [{}, {"last": 3}, {"end": "2023-11-14T23:20", "level": 0.8}])
def test_forecasts_and_their_crossings(client, fleet, span):
    hours = np.arange(24 * 9)
    client.configure("daily", tz="Europe/Berlin")
    client.add(
        "daily", y=50 - hours / 9 + np.sin(hours * np.pi / 12), time=T + 3600 * (hours - 200)
    )
    span = {"end": "latest"} | span
    found = client.forecasts(**span)
    singles = [client.forecast(name, **span) for name in client.streams()["stream"]]
    assert [timeless(vars(each)) for each in found] == [timeless(vars(each)) for each in singles]
    assert crossings_of(found, -1, "floor") == [each.crossing(-1, "floor") for each in singles]
    assert "last" in span or {each.period for each in found} == {None, 86_400}
    assert client.forecasts("none/*") == []


def test_forecasts_refuse_as_one_does_and_beyond_their_limit(client, fleet, monkeypatch):
    client.configure("trend/13", keep=5, force=True)
    with pytest.raises(livefit.Refused, match="'trend/13' holds only 5"):
        client.forecasts("trend/*", last=9)
    monkeypatch.setattr(limits, "FORECASTS", 39)
    with pytest.raises(livefit.Refused, match="limit of 39"):
        client.forecasts("trend/*")
