"""A date or time with no zone, as the edge of a span, is read in each stream's zone."""

import json
from datetime import UTC, date, datetime

import numpy as np
import pytest
from click.testing import CliRunner

import livefit
from daemons import Daemon
from livefitd.cli.main import main

HOURS = np.arange(24 * 10)
TIMES = np.datetime64("2024-01-01T00") + HOURS
BEFORE_THE_FIFTH = {"berlin": 95, "delhi": 91, "la": 104, "utc": 96}
"""How many of those hours precede 5 January there."""


def add_fleet(client):
    for name, zone in [("berlin", "Europe/Berlin"), ("delhi", "+05:30"), ("la", "US/Pacific")]:
        client.configure(name, tz=zone)
    for name in BEFORE_THE_FIFTH:
        client.add(name, y=HOURS + np.sin(HOURS) / 10, time=TIMES)


@pytest.fixture
def fleet(client):
    add_fleet(client)
    return client


def by_stream(table, column):
    return {row["stream"]: row[column] for row in table}


@pytest.mark.parametrize("edge", ["2024-01-05", "2024-01-05 00:00", date(2024, 1, 5)])
def test_every_question_about_one_stream(fleet, edge):
    for name, n in BEFORE_THE_FIFTH.items():
        assert fleet.fit(name, end=edge).n == len(fleet.samples(name, end=edge)) == n
        assert fleet.fit(name, last="1d", end=edge).end == fleet.forecast(name, end=edge).end
        assert fleet.rolling(name, end=edge)["n"][-1] == n
        assert fleet.breaks(name, end=edge)["n"].sum() == n
    assert fleet.relate("utc", "la", every="1h", end=edge).n == BEFORE_THE_FIFTH["la"]
    for name, n in BEFORE_THE_FIFTH.items():
        assert fleet.delete(name, start=edge) == len(HOURS) - n


@pytest.mark.parametrize(
    "edge", ["2024-01-05T00:00Z", datetime(2024, 1, 5), np.datetime64("2024-01-05"), 1704412800]
)
def test_other_times_mean_the_same_everywhere(fleet, edge):
    assert set(fleet.fits(end=edge)["n"]) == {96}


def test_a_fleet_of_several_zones(fleet):
    assert by_stream(fleet.fits(end="2024-01-05"), "n") == BEFORE_THE_FIFTH
    assert {fit.stream: fit.n for fit in fleet.changes(end="2024-01-05").fits} == BEFORE_THE_FIFTH
    newest = pytest.approx({name: n - 1 for name, n in BEFORE_THE_FIFTH.items()}, abs=0.3)
    assert by_stream(fleet.fits(end="2024-01-05", crossing=500), "value") == newest
    scores = fleet.score("*", baseline=(None, "2024-01-05"))
    assert by_stream(scores, "baseline_n") == BEFORE_THE_FIFTH
    assert (scores["n"] + scores["baseline_n"] == len(HOURS)).all()


def test_a_check_ranks_streams_across_zones(fleet):
    fleet.configure("la", unit="L")
    options = {"end": "2024-01-05", "ceiling": 100, "warn_within": "7h", "sketch": True}
    table = fleet.check(**options)
    ranked = [("la", "critical"), ("utc", "warning"), ("berlin", "warning"), ("delhi", "ok")]
    assert list(by_stream(table, "state").items()) == ranked
    assert list(table) == [next(iter(fleet.check(name, **options))) for name, _ in ranked]
    assert fleet.check(limit=2, **options)["stream"].tolist() == ["la", "utc"]
    assert len(fleet.check("none/*", baseline=(None, "2024-01-05"), **options)) == 0


def test_the_zone_of_a_query_outranks_the_streams(fleet):
    berlin = {"tz": "Europe/Berlin", "end": "2024-01-05"}
    assert set(fleet.fits(**berlin)["n"]) == {95} and len(fleet.samples("la", **berlin)) == 95
    assert fleet.score("la", fleet.fit("la"), **berlin).n == 95
    assert fleet.score("la", baseline=(None, "2024-01-05"), tz="UTC").baseline_n == 96
    with pytest.raises(livefit.BadRequest, match="tz must be"):
        fleet.samples("la", tz="Mars/Olympus")


def test_the_order_of_mixed_edges_is_judged_in_the_zone(fleet):
    assert fleet.fit("la", start="2024-01-05T03:00Z", end="2024-01-05").n == 5
    with pytest.raises(livefit.BadRequest, match="start is after end"):
        fleet.fit("la", start="2024-01-05", end="2024-01-05T03:00Z")


def test_a_day_whose_midnight_was_skipped_begins_when_the_clocks_jumped(client):
    client.configure("s", tz="America/Sao_Paulo")
    client.add("s", y=HOURS, time=np.datetime64("2018-11-01T00") + HOURS)
    day = client.fit("s", start="2018-11-04", end="2018-11-05")
    assert (day.n, day.start) == (23, datetime(2018, 11, 4, 3, tzinfo=UTC).timestamp())


def test_a_baseline_in_a_check(fleet):
    reasons = by_stream(fleet.check(baseline=("2024-01-05", "2024-01-05T02:00")), "reason")
    assert "up to 2024-01-05 10:00:00Z" in reasons["la"]
    assert "up to 2024-01-05 01:00:00Z" in reasons["berlin"]


def test_a_stored_baseline_follows_each_zone_also_after_a_restart(tmp_path):
    def ends(client):
        return [client.settings(name)["baseline"][1] for name in ("berlin", "la", "utc")]

    expected = ["2024-01-04T23:00:00Z", "2024-01-05T08:00:00Z", "2024-01-05T00:00:00Z"]
    with Daemon(tmp_path) as daemon, daemon.client() as client:
        client.configure("*", baseline=(None, "2024-01-05"))
        add_fleet(client)
        assert ends(client) == expected
    with Daemon(tmp_path) as daemon, daemon.client() as client:
        assert ends(client) == expected


def test_the_time_of_a_forecast(fleet):
    fleet.flush()
    command = ["forecast", "la", "--at", "2024-01-12", "--json", "--endpoint", fleet.endpoint]
    prediction = json.loads(CliRunner().invoke(main, command).stdout)["prediction"]
    assert prediction["time"] == datetime(2024, 1, 12, 8, tzinfo=UTC).timestamp()
