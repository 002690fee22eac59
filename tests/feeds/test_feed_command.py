"""The mapping, the summary, and the sources that have types of their own."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from feeding import TREND, XY, skips

from livefitd.feeds.formats import parquet


def test_the_summary(feed):
    result = feed.run("x,y\n0,-1\n1,0.7\n2,0.9\n\n9,\x1b[2J\n3,2.1\n", *XY)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[:3] == [
        "read 5 rows, added 4, skipped 1",
        "1 not_a_number (line 6): a value is not a number: '\\x1b[2J' in 'y'",
        "not data: 1 empty (line 5)",
    ]
    assert {"x 0 3", "y -1 2.1", "s: y = 0.95·x - 0.75"} <= set(lines)


def test_a_dry_run_needs_no_daemon_and_adds_nothing(feed, tmp_path):
    content = "t;x;y\n15.03.2024;1,5;2\n16.03.2024;NAN;3\n"
    rows = feed(content, *XY, "--time", "t", "--dry-run", "--endpoint", f"ipc://{tmp_path}/none")[
        "rows"
    ]
    assert [(row["line"], row["time"], row["x"], row["y"]) for row in rows] == [
        (2, "2024-03-15T00:00:00Z", {"x": 1.5}, 2),
        (3, "2024-03-16T00:00:00Z", {"x": None}, 3),
    ]
    assert "'NAN' in 'x'" in rows[1]["skipped"]


def test_missing_valid_and_weight(feed):
    content = "x,y,w\n1,2,1\n85,3,2\n2,85,1\n-200.0,1,1\n3,ERR,1\n4,500,1\n5,6,0\n"
    flags = ["--missing", "-200", "--missing", "y=85", "--missing", "ERR", "--valid", "Y=:100"]
    summary = feed(content, *XY, "--weight", "w", *flags)
    assert skips(summary) == {"missing": [4, 5, 6], "invalid": [7], "weight": [8]}
    assert (feed.points(), feed.column("weight")) == ([(1, 2), (85, 3)], [1, 2])


def test_flags_and_settings_skip_the_same_rows(feed):
    content = "x,y\n1,-999.9\n2,-999.9000244140625\n-1,0\n0,100\n3,101\n"
    feed.client.configure("twin", missing=[-999.9], valid={"x": [0, None], "y": [-1000, 100]})
    flags = ["--missing", "-999.9", "--valid", "x=0:", "--valid", "y=-1000:100"]
    for summary in (feed(content, *XY, *flags), feed(None, *XY, "--stream", "twin")):
        assert skips(summary) == {"missing": [2, 3], "invalid": [4, 6]}


def test_skips_by_the_daemons_settings_have_their_lines(feed):
    feed.client.configure("ruled", missing=[85])
    summary = feed("x,y\n1,\n2,85\n3,1\n", *XY, "--stream", "ruled")
    assert (skips(summary), summary["skipped"], summary["added"]) == ({"missing": [2, 3]}, 2, 1)


def test_names_from_columns_and_outputs(feed):
    content = "site,id,x,a,b\nn,007,1,2,\ns,7,1,3,4\nn, 007 ,2,5,6\n"
    summary = feed(content, "--stream", "{site}/{id}/{y}", "--x", "x", "--y", "a", "--y", "b")
    counts = {row["stream"]: row["n"] for row in summary["fits"]}
    assert counts == {"n/007/a": 2, "n/007/b": 1, "s/7/a": 1, "s/7/b": 1}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--y", "y"], "needs --x, or --time"),
        ([*XY, "--y", "z"], "{y}"),
        ([*XY, "--valid", "z=0:1"], "'z'"),
        ([*XY, "--valid", "y=1:0"], "the valid range [1.0, 0.0] of 'y' is empty"),
        ([*XY, "--valid", "y=low:1"], "COL=LOW:HIGH"),
        ([*XY, "--valid", "0:1"], "COL=LOW:HIGH"),
        ([*XY, "--encoding", "hex"], "not an encoding"),
        ([*XY, "--stream", "a*"], "'*'"),
        ([*XY, "--sub"], "tcp://"),
        ([*TREND, "--time-format", "%F %T %Z"], "give --tz"),
        ([*TREND, "--tz", "Mars/Olympus"], "--tz must be"),
        ([*TREND, "--time-format", "%H:%M"], "no year"),
    ],
)
def test_misuse(feed, args, words):
    assert words in feed.refusal("x,y\n1,2\n", *args, code=2)


def test_json_that_nests_lacks_a_field_or_is_broken(feed):
    content = """{"a": {"x": 1}, "v": [0, 0.1], "b.c": "s"}
{"A": {"X": 2}, "v": [0, 0.30000000000000004], "b": {"c": "s"}}
{"a": null, "v": [0, 1], "b.c": "s"}
{"a": {"x": true}, "v": [0, 1], "b.c": "s"}
{"a": {"x": 3}, "v": [0, NaN], "b.c": "s"}
{"a": {"x": 3}, "v": [0,
"""
    summary = feed(content, "--stream", "{b.c}", "--x", "a.x", "--y", "v.1")
    assert feed.points("a.x") == [(1, 0.1), (2, 0.30000000000000004)]
    assert skips(summary) == {"missing": [3, 5], "not_a_number": [4], "malformed": [6]}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"x": 3, "y": 4', "malformed"),
        ('{"x": 3, "y": 4}{"x": 5, "y": 6}', "malformed"),
        ('{"x": 3, "y": true}', "not_a_number"),
        ('{"x": 3, "y": [4]}', "not_a_number"),
        ('{"x": 3, "y": {"z": 4}}', "not_a_number"),
        ('{"x": 9007199254740993, "y": 4}', "inexact"),
        ("7", "missing"),
    ],
)
def test_one_odd_record_among_regular_ones(feed, line, reason):
    regular = '{"x": 1, "y": 2}\n'
    assert skips(feed(f"{regular}{line}\n{regular}", *XY)) == {reason: [2]}
    assert feed.points() == [(1, 2)] * 2


def test_regular_json_keeps_every_digit(feed):
    line = '{"t": 1710511506123456789, "a": {"y": 0.30000000000000004, "x": 1e-300}}\n'
    row = feed(line, "--time", "t", "--x", "a.x", "--y", "a.y", "--dry-run")["rows"][0]
    assert (row["time"][-11:], row["x"], row["y"]) == (".123456789Z", {"a.x": 1e-300}, 0.1 + 0.2)


def as_parquet(**columns):
    pl.DataFrame(columns).write_parquet(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([datetime(2024, 1, day) for day in (1, 2, 3)]),
        pl.Series([datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]).dt.convert_time_zone(
            "Asia/Tokyo"
        ),
        pl.Series([date(2024, 1, day) for day in (1, 2, 3)]),
        pl.Series([1704067200.0, 1704153600.0, 1704240000.0]),
    ],
)
def test_parquet(feed, times, monkeypatch):
    monkeypatch.setattr(parquet, "_SLICE_CELLS", 8)
    content = as_parquet(
        T=times,
        id=pl.Series(["s"] * 3, dtype=pl.Categorical),
        a=[{"x": 1}, {"x": None}, {"x": 3}],
        y=[Decimal("0.1")] * 3,
    )
    args = [*TREND, "--x", "a.x", "--stream", "{id}"]
    assert skips(feed(content, *args)) == {"missing": [2]}
    assert feed.points("a.x") == [(1, 0.1), (3, 0.1)]
    assert feed.column("time") == [1704067200, 1704240000]
    assert feed(None, *args)["added"] == 0
    assert "no column 'z'" in feed.refusal(None, "--x", "z", "--y", "y")


def air_quality(path):
    table = pd.read_csv(path, sep=";", decimal=",", na_values=[-200])
    return table.assign(t=pd.to_datetime(table["Date"] + " " + table["Time"], dayfirst=True))


@pytest.mark.parametrize(
    ("name", "read", "y", "x", "args"),
    [
        (
            "AirQualityUCI.csv",
            air_quality,
            "CO(GT)",
            ["PT08.S1(CO)", "T", "RH"],
            "--time Date --time Time --missing -200",
        ),
        (
            "ccpp_Folds5x2_pp.csv",
            pd.read_csv,
            "energy",
            ["temperature", "vacuum", "pressure", "humidity"],
            "",
        ),
        (
            "occupancy_datatraining.txt",
            pd.read_csv,
            "HumidityRatio",
            ["Temperature", "Humidity"],
            "--time date",
        ),
        (
            "nab_machine_temperature_system_failure.csv",
            pd.read_csv,
            "value",
            [],
            "--time timestamp",
        ),
        (
            "homeassistant_energy_history.csv",
            pd.read_csv,
            "state",
            [],
            "--time last_changed --stream {entity_id}",
        ),
    ],
)
def test_public_sensor_files_match_statsmodels(feed, reference_data, name, read, y, x, args):
    feed.path = reference_data / "sensors" / name
    stream = feed(None, "--y", y, *(f"--x={each}" for each in x), *args.split())["fit"]["stream"]
    table = read(feed.path)
    if not x:
        moments = pd.to_datetime(table[args.split()[1]], utc=True)
        table["time"], x = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), ["time"]
    expected = sm.OLS(table[y], sm.add_constant(table[x]), missing="drop").fit(method="qr")
    fit = feed.client.fit(stream, errors="classic")
    assert (fit.n, list(fit.coef)) == (expected.nobs, ["intercept", *x])
    assert list(fit.coef.values()) == pytest.approx(list(expected.params), rel=1e-9)
    assert list(fit.stderr.values()) == pytest.approx(list(expected.bse), rel=1e-7)
