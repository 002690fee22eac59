"""A time with no zone is UTC, unless it is plainly the local clock's."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas
import polars
import pyarrow
import pytest

import livefit


@pytest.fixture(params=["XXX5", "XXX-5:30"])
def zone(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield request.param
    time.tzset()


def utc_now():
    return datetime.now(UTC).replace(tzinfo=None)


def test_the_local_clock_is_refused_in_every_form(client, zone):
    now = datetime.now()
    refused = lambda: pytest.raises(livefit.BadRequest, match=r"local clock.*now\(UTC\)")  # noqa: E731
    for form in (datetime.isoformat, pandas.Timestamp, np.datetime64, lambda same: same):
        both = [form(now - timedelta(hours=1)), form(now)]
        with refused():
            client.add("s", y=1.0, time=form(now))
        for times in (both, np.array(both), pandas.Series(both, [7, 3])):
            with refused():
                client.add("s", y=[1, 2], time=times)
        for call in (client.fit, client.samples, client.delete):
            with refused():
                call("s", start=both[0], end=both[1])
    for make in (pandas.DataFrame, polars.DataFrame, pyarrow.table):
        for moment in (now, now.isoformat()):
            with refused():
                client.add_frame(make({"t": [moment], "y": [1]}), "s", y="y", time="t")
    assert client.flush() == livefit.Receipt()


def test_true_times_pass(client, zone):
    minutes = [utc_now() - timedelta(minutes=ago) for ago in range(400, -1, -1)]
    same_digits = datetime.now().replace(tzinfo=UTC)
    for moment in (utc_now(), np.datetime64("now"), datetime.now().astimezone(), date(2020, 1, 1)):
        client.add("one", y=1.0, time=moment)
    client.add("series", y=np.zeros(len(minutes)), time=minutes)
    for moment in minutes:
        client.add("replay", y=1.0, time=moment)
    assert client.flush().added == 4 + 2 * len(minutes)
    assert client.fit("series", start=minutes[100], end=utc_now()).n == 301
    client.add("zoned", y=[1], time=[same_digits])
    client.add("zoned", y=1, time=int(same_digits.timestamp()))
    for make in (pandas.DataFrame, polars.DataFrame, pyarrow.table):
        client.add_frame(make({"t": [same_digits], "y": [1]}), "zoned", y="y", time="t")


def test_a_range_of_valid_times_takes_every_form(client):
    first = datetime(2020, 1, 1, tzinfo=UTC)
    for at, form in enumerate([first, first.isoformat(), first.timestamp(), np.datetime64("2020")]):
        client.configure(f"s/{at}", valid={"time": [form, None]})
        client.add(f"s/{at}", y=[1, 2], time=["2019-12-31", "2020-01-02"])
    assert client.flush() == livefit.Receipt(4, 4, {"invalid": 4})
