"""What a page that asks about a fleet again and again relies on."""

import numpy as np
import pytest

from livefitd.streams import projections

T = 1_700_000_000
NAMES = [f"s/{at:02}" for at in range(40)]


@pytest.mark.parametrize("remembered", [64, 20])
def test_remembered_forecasts_follow_every_kind_of_change(monkeypatch, request, remembered):
    monkeypatch.setattr(projections, "_REMEMBERED_SLOTS", remembered)
    client, rng = request.getfixturevalue("client"), np.random.default_rng(0)
    for step in range(300):
        client.add(NAMES, y=100 - step / 5 + rng.normal(0, 1, len(NAMES)), time=T + 60 * step)
    exported = client.export("s/05")
    changes = [
        lambda: None,
        lambda: client.add(NAMES[::3], y=np.full(14, 37.0), time=T + 18_000),
        lambda: client.delete("s/01", start=T + 9000),
        lambda: client.configure("s/02", keep=5, force=True),
        lambda: client.drop("s/05"),
        lambda: client.add("s/new", y=[9.0, 8, 7, 6], time=T + np.arange(4)),
        lambda: client.merge(exported),
    ]
    for options in ({}, {"level": 0.5}, {"end": "latest"}):
        for change in changes[: 2 if options else None]:
            change()
            for row in client.fits(crossing=0, **options):
                alone = client.forecast(row["stream"], **options)
                assert (row["value"], row["crossing_low"]) == (alone.value, alone.crossing(0).low)


def test_a_sketch_pictures_the_last_week_or_enough_readings(client):
    minutes = np.arange(30 * 1440)
    client.add("dense", y=minutes / 1440, time=T + 60 * minutes)
    client.add("dense", y=-5.0, time=T + 60 * len(minutes))
    client.add("daily", y=np.arange(100.0), time=T + 86_400 * np.arange(100))
    client.add("gap", y=[1.0, 2, 3], time=[T, T + 1, T + 1000])
    client.add("untimed", np.arange(480), np.arange(480))
    client.add("empty", y=np.nan)
    table = client.check(sketch=True, reasons=False)
    found = dict(zip(table["stream"], table["sketch"], strict=True))
    assert "reason" not in table
    assert found["dense"][:-1] == pytest.approx(23 + 7 * (np.arange(47) + 0.5) / 47, abs=0.05)
    assert found["dense"][-1] == -5
    daily = [each for each in found["daily"] if each is not None]
    assert daily[0] == pytest.approx(52, abs=0.5) and daily[-1] == 99 and daily == sorted(daily)
    assert found["gap"] == [1.5, *[None] * 46, 3]
    assert found["untimed"] == pytest.approx(np.linspace(5, 484, 48), abs=6)
    assert found["empty"] == [None] * 48


def test_fits_takes_a_list_of_names_and_patterns(client):
    client.add(NAMES, y=np.ones(len(NAMES)))
    assert client.fits(["s/07", "absent", "s/*9", "s/09"])["stream"].tolist() == [
        *("s/07", "s/09", "s/19", "s/29", "s/39")
    ]
    assert len(client.fits([])) == 0
