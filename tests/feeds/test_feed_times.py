from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from feeding import TREND, skips

from livefit.values.times import MISSING, to_time
from livefitd.feeds.raw import Names
from livefitd.feeds.values.zones import Zone

MOMENT = datetime(2024, 3, 15, 14, 5, 6, tzinfo=UTC).timestamp()
BERLIN = ZoneInfo("Europe/Berlin")


def table(*times):
    return "t\ty\n" + "".join(f"{time}\t{at}\n" for at, time in enumerate(times))


SPELLINGS = [
    "2024-03-15T14:05:06Z",
    "2024-03-15 14:05:06",
    "2024-03-15 14:05:06.000 UTC",
    "2024-03-15T19:35:06+05:30",
    "2024-03-15 09:05:06 -0500",
    "2024-03-15 15:05:06+01",
    "2024/3/15 14:5:6",
    "2024-03-15_14-05-06",
    "2024 03 15 14 05 06",
    "20240315T140506Z",
    "15.03.2024 14:05:06,0",
    "15/03/2024, 2:05:06 pm",
    "15-Mar-2024 14:05:06",
    "March 15, 2024 2:05:06\u202fPM",
    "Fri Mar 15 14:05:06 UTC 2024",
    "Fri, 15 Mar 2024 14:05:06 GMT",
    "2024-03-15 15:05:06 CET",
    "2024-03-15 4:05:06 PM CEST",
    "Fri Mar 15 10:05:06 EDT 2024",
    "1710511506",
    "1710511506.0",
    "1710511506000",
    "1.710511506e12",
    "1710511506000000",
    "1710511506000000000",
]


@pytest.mark.parametrize("text", [*SPELLINGS, "3/15/2024 02:05:06 PM", "20240315140506"])
def test_each_spelling(feed, text):
    feed(table(text), *TREND)
    assert feed.column("time") == [MOMENT]


def test_spellings_may_mix(feed):
    feed(table(*SPELLINGS), *TREND)
    assert feed.column("time") == [MOMENT] * len(SPELLINGS)


@pytest.mark.parametrize(
    "text", ["1710511506.123456789", "1710511506123456789", "2024-03-15T14:05:06.123456789"]
)
def test_nanoseconds_survive(feed, text):
    assert (
        feed(table(text), *TREND, "--dry-run")["rows"][0]["time"]
        == "2024-03-15T14:05:06.123456789Z"
    )


@pytest.mark.parametrize(
    "cells",
    ["15/03/2024;14.05.06", "2024-03-15 00:00:00;14:05:06", "2024;3;15;14;5;6", "20240315;140506"],
)
def test_a_time_in_several_columns(feed, cells):
    names = [f"t{at}" for at in range(cells.count(";") + 1)]
    feed(f"{';'.join(names)};y\n{cells};1\n", "--y", "y", *(f"--time={name}" for name in names))
    assert feed.column("time") == [MOMENT]


@pytest.mark.parametrize(
    ("text", "cause", "flag", "value", "expected"),
    [
        ("01/02/2024", "day or the month", "--time-format", "%d/%m/%Y", 1706745600),
        ("15.03.24 14:05", "two-digit year", "--time-format", "%d.%m.%y %H:%M", MOMENT - 6),
        ("15-Mar-24 14", "every row", "--time-format", "%d-%b-%y %H", MOMENT - 306),
        ("2024-03-15 09:05:06 CDT", "zone", "--tz", "America/Chicago", MOMENT),
        ("1500", "unit", "--time-unit", "ms", 1.5),
        ("45366.586875", "unit", "--time-unit", "excel", MOMENT),
    ],
)
def test_what_is_ambiguous_names_the_flag(feed, text, cause, flag, value, expected):
    message = feed.refusal(table(text), *TREND)
    assert text in message and cause in message and flag in message
    feed(None, *TREND, flag, value)
    assert feed.column("time") == [expected]


def test_hours_and_minutes_as_one_number(feed):
    content = "year,day,hm,y\n" + "".join(f"1970,1,{hm},1\n" for hm in (5, 130, 1230))
    feed(content, "--y=y", "--time=year", "--time=day", "--time=hm", "--time-format=%Y %j %H%M")
    assert feed.column("time") == [300, 5400, 45_000]


def test_a_clock_with_no_date_is_refused(feed):
    assert "has no date" in feed.refusal(table("12:00:01"), *TREND)


def test_a_date_far_down_settles_the_order(feed, small_chunks):
    summary = feed(table(*["01/02/2024"] * 30, "01/13/2024"), *TREND)
    assert feed.column("time")[0] == datetime(2024, 1, 2, tzinfo=UTC).timestamp()
    assert "dates have the month first" in summary["notes"]


def test_both_orders_in_one_file_are_refused(feed):
    assert "--time-format" in feed.refusal(table("13/01/2024", "01/13/2024"), *TREND)


def test_impossible_times_are_skipped(feed):
    good = "2024-03-15 14:05:06"
    bad = [
        "2024-02-30 00:00:00",
        "9999-01-01 00:00:00",
        "2024-03-15 14:05:0",
        "0",
        "24-03-15 14:05:06",
    ]
    summary = feed(table(good, *bad, "", "2200-01-01 00:00:00", good), *TREND)
    assert skips(summary) == {"bad_time": [3, 4, 5, 6, 7], "missing": [8], "future": [9]}
    assert feed.column("time") == [MOMENT] * 2


def test_an_unset_clock_among_unix_times_is_skipped(feed):
    assert skips(feed(table(12, 1710511506, 1710511507), *TREND)) == {"bad_time": [2]}


def test_the_summary_names_the_zone(feed):
    assert feed(table("2024-03-15 14:05:06"), *TREND)["tz"] == "UTC"
    assert feed(table("2024-03-15 15:05:06"), *TREND, "--again", "--tz", "+01:00")["tz"] == "+01:00"
    assert (
        feed(table("2024-03-15 14:05:06Z"), *TREND, "--again", "--tz", "Asia/Tokyo")["tz"] is None
    )
    assert feed.column("time") == [MOMENT] * 3


@pytest.mark.parametrize(
    ("minutes", "newest_first", "by_sensor"),
    [
        (10, False, False),
        (60, False, False),
        (60, False, True),
        (30, True, False),
        (60, True, False),
    ],
)
@pytest.mark.parametrize("in_chunks", [False, True])
def test_the_repeated_hour_is_placed_by_order(
    feed, request, in_chunks, minutes, newest_first, by_sensor
):
    if in_chunks:
        request.getfixturevalue("small_chunks")
    start = datetime(2024, 10, 26, 22, tzinfo=UTC)
    moments = [start + timedelta(minutes=at) for at in range(0, 330, minutes)]
    rows = [(moment, name) for moment in moments for name in "ab"]
    rows.sort(key=lambda row: row[::-1] if by_sensor else row, reverse=newest_first)
    lines = (f"{at.astimezone(BERLIN):%F %T},{name},{at.timestamp()}\n" for at, name in rows)
    feed("t,id,y\n" + "".join(lines), *TREND, "--stream", "{id}", "--tz", "Europe/Berlin")
    for name in "ab":
        assert (
            feed.column("time", name) == feed.column("y", name) == [m.timestamp() for m in moments]
        )


def test_local_times_that_order_cannot_place_are_skipped(feed):
    times = ["03-31 02:30", "10-27 01:00", "10-27 02:30", "10-27 04:00"]
    summary = feed(table(*(f"2024-{time}" for time in times)), *TREND, "--tz", "Europe/Berlin")
    assert skips(summary) == {"clock_change": [2, 4]}


def test_a_live_row_is_not_lone_just_because_it_arrives_by_itself():
    zone, names = Zone("Europe/Berlin"), Names([()], None)
    clocks = [to_time(f"2024-10-27T02:{minute}") for minute in (10, 30, 50, 10, 30, 29)]
    *placed, second_step_back = (zone.to_utc(np.array([each]), names)[0] for each in clocks)
    assert (np.diff(placed) == 20 * 60 * 10**9).all() and second_step_back == MISSING


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_lone_time_in_the_repeated_hour_is_kept_among_daily_rows(feed, newest_first):
    clocks = [datetime(2024, 10, day, 2, minute) for day in range(24, 31) for minute in (0, 1)]
    rows = [f"{at.minute},{at},{at.replace(tzinfo=BERLIN).timestamp()}\n" for at in clocks]
    content = "id,t,y\n" + "".join(rows[:: -1 if newest_first else 1])
    assert feed(content, *TREND, "--tz", "Europe/Berlin", "--stream", "s{id}")["added"] == 14
    assert feed.column("time", "s1") == feed.column("y", "s1")


@pytest.mark.parametrize(
    ("heading", "column", "count", "seconds"),
    [
        ("Time (ms)", "time", 400_000_000, 400_000),
        ("Time (ms)", "time", 20_240_315, 20_240.315),
        ("millis", "millis", 400_000_000, 400_000),
        ("time_s", "time_s", 2, 2),
        ("t [\u00b5s]", "t", 1_500_000, 1.5),
        ("uptimeMs", "uptimeMs", 1500, 1.5),
        ("times", "times", 1_710_511_506_000, MOMENT),
        ("date_us", "date_us", 20_240_315, 1_710_460_800),
    ],
)
def test_a_heading_states_the_unit(feed, heading, column, count, seconds):
    feed(f"{heading},y\n{count},1\n", "--time", column, "--y", "y")
    assert feed.column("time") == [pytest.approx(seconds, abs=1e-6)]


def test_the_flag_outranks_the_heading(feed):
    feed("t (ms),y\n5,1\n", *TREND, "--time-unit", "s")
    assert feed.column("time") == [5]


def test_an_unset_clock_is_skipped_under_a_stated_unit(feed):
    assert skips(feed("t (s),y\n12,1\n1710511506,2\n1710511507,3\n", *TREND)) == {"bad_time": [2]}


@pytest.mark.parametrize(
    ("name", "args", "hours"),
    [
        ("EST", ["--tz", "America/New_York"], -5),
        ("EST", ["--tz", "America/New_York", "--time-format", "%Y-%m-%d %H:%M %Z"], -5),
        ("EDT", ["--tz", "-05:00"], -4),
        ("CST", ["--tz", "America/Chicago"], -6),
    ],
)
def test_an_abbreviation_outranks_the_season(feed, name, args, hours):
    summary = feed(table(f"2024-07-01 12:00 {name}"), *TREND, *args)
    assert feed.column("time") == [datetime(2024, 7, 1, 12 - hours, tzinfo=UTC).timestamp()]
    assert f"times marked {name} were read as UTC{hours}" in summary["notes"]


def test_one_offset_does_not_serve_two_abbreviations(feed):
    content = table("2024-01-01 12:00 CST", "2024-07-01 12:00 CDT")
    assert "--tz with a place" in feed.refusal(content, *TREND, "--tz", "-06:00")


@pytest.mark.parametrize("cells", ["2024,3,15,1", "20240315,    1", "01:00:00,2024-03-15"])
def test_an_hour_in_its_own_column(feed, cells):
    names = [f"t{at}" for at in range(cells.count(",") + 1)]
    feed(f"{','.join(names)},y\n{cells},1\n", "--y", "y", *(f"--time={name}" for name in names))
    assert feed.column("time") == [datetime(2024, 3, 15, 1, tzinfo=UTC).timestamp()]


def test_a_bad_time_names_all_its_columns(feed):
    assert "in 'd' and 't'" in feed.refusal("d,t,y\n2024-03-15,25:00,1\n", "--time", "d", *TREND)
