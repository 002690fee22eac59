"""--tz follows `zoneinfo`, whichever database that reads."""

import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import numpy as np
import pytest
from feeding import TREND

from livefit.terms import zones
from livefit.values.times import MISSING, SECOND
from livefitd.feeds.raw import Names
from livefitd.feeds.values.zones import Zone


@pytest.fixture(params=["system", "package"])
def database(request):
    """The `tzdata` package may be newer than the system's rules, and than those of Polars."""

    def use(paths):
        zoneinfo.reset_tzpath(paths)
        zoneinfo.ZoneInfo.clear_cache()
        zones._changes.cache_clear()

    use([str(files("tzdata") / "zoneinfo")] if request.param == "package" else None)
    yield
    use(None)


@pytest.mark.parametrize(
    "name", ["America/Vancouver", "America/Edmonton", "Africa/Casablanca", "Australia/Lord_Howe"]
)
def test_every_quarter_hour_of_two_years(database, name):
    start, zone = datetime(2026, 1, 1, tzinfo=UTC), zoneinfo.ZoneInfo(name)
    moments = [start + timedelta(minutes=15 * at) for at in range(96 * 730)]
    clocks = (moment.astimezone(zone).replace(tzinfo=UTC) for moment in moments)
    local = np.array([int(clock.timestamp()) * SECOND for clock in clocks])
    found = Zone(name).to_utc(local, Names([()], None))
    assert found.tolist() == [int(moment.timestamp()) * SECOND for moment in moments]


def test_the_command_agrees(feed, database):
    feed("t,y\n2026-12-15 12:00,1\n", *TREND, "--tz", "America/Vancouver")
    noon = datetime(2026, 12, 15, 12, tzinfo=zoneinfo.ZoneInfo("America/Vancouver"))
    assert feed.column("time") == [noon.timestamp()]


def test_a_time_that_the_clock_left_out():
    local = np.array(["2026-03-29T02:00", "NaT", "2026-03-29T02:59"], "M8[ns]").view(np.int64)
    assert Zone("Europe/Berlin").to_utc(local, Names([()], None)).tolist() == [MISSING] * 3
