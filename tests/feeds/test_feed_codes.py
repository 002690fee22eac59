"""Codes such as 99.00, -9999 and -200, which mean no reading."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from feeding import XY, count
from workbooks import workbook

from livefitd.feeds.formats import chunks
from livefitd.feeds.sources import codes
from livefitd.feeds.values.glance import may_repeat_in_text


def table(values):
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(values))


def readings(low, high, size=200):
    return np.random.default_rng(0).uniform(low, high, size).round(2).tolist()


@pytest.mark.parametrize(
    ("code", "low", "high"),
    [
        ("99", 0.2, 12),
        ("99.00", 980, 1040),
        ("99.9", -10, 35),
        ("99.900000000000006", -10, 35),
        ("999", 0, 360),
        ("999.0", 0, 360),
        ("9.99e+02", 0, 360),
        ("-99", 0, 1200),
        ("-999", -40, 40),
        ("9999.9", 980, 1040),
        ("-9999", 0, 5000),
    ],
)
def test_a_code_stops_the_file_until_it_is_explained(feed, code, low, high):
    text, value = table([*readings(low, high), code, code]), f"{float(code):g}"
    message = feed.refusal(text, *XY)
    assert f"line 202: 'y' is {value} in 2 rows" in message and f"--missing {value};" in message
    assert count(feed.client, "s") == 0
    assert feed(None, *XY, "--missing", f"y={value}")["added"] == 200
    feed.client.drop("s")
    valid = message.partition("--valid ")[2].partition(". ")[0]
    assert feed(None, *XY, "--valid", valid)["added"] == 202


@pytest.mark.parametrize(
    "values",
    [
        [99] * 50 + readings(95, 100, 10),
        [99] * 50 + readings(10, 95),
        [100, 100, 99, 99, 99],
        [99, 99, 80, 55, 30, 5],
        [99] * 20,
        [999] * 20,
        [*range(1200)] * 2,
        [*readings(30, 45, 2000), 60, 75, 90, 99, 99, 99, 99, 85, 70],
        [1, 2, 3, 99],
    ],
)
def test_real_readings_pass(feed, values):
    assert feed(table(values), *XY)["added"] == len(values)


@pytest.mark.parametrize(
    ("code", "low", "high"),
    [
        (-200, 2, 1400),
        (-200, -10, 45),
        (-127, -20, 30),
        (85, 15, 28),
        (255, 0, 98),
        (-1, 0.1, 6),
        (65535, 300, 5000),
        (float(np.finfo(np.float32).min), -5, 5),
    ],
)
@pytest.mark.parametrize("rows", [3, 2000])
def test_any_value_that_repeats_far_out_is_asked_about(feed, code, low, high, rows):
    message = feed.refusal(table([*readings(low, high), *[code] * rows]), *XY)
    assert f"line 202: 'y' is {code} in {rows:,} rows" in message and "Nothing was" in message
    valid = message.partition("--valid ")[2].partition(". ")[0]
    assert feed(None, *XY, "--valid", valid)["added"] == 200 + rows
    feed.client.drop("s")
    assert feed(None, *XY, "--missing", f"y={code}")["added"] == 200


REAL = {
    "a meter's zeros": [0] * 50 + readings(5000, 5100),
    "standby": [5] * 300 + readings(1900, 2100),
    "an inverter at night": [-3] * 300 + readings(40, 4000),
    "rain": [0] * 20_000 + [0.2] * 90 + readings(0.4, 9, 40) + [12.7] * 3,
    "a saturated sensor": [*readings(0, 40, 2000), 300, 850, *[1023] * 900],
    "a clipped sensor": np.clip(readings(-80, 80), -40, 40).tolist(),
    "set points": [18, 19, 20, 20.5, 21] * 40 + [60] * 9,
    "on and off": [0, 3000] * 50,
    "three states": [-1, 0, 1] * 50,
    "a spike that was logged twice": [*readings(0, 5), 70, 70],
    "spikes that differ": [*readings(0, 5), 70, 70.1, 70.2],
    "a heater that is off or on": [*readings(0.1, 0.9), *[2000] * 90],
    "a valve that is fully open": [*readings(10, 35), *[100] * 40],
    "a freezer's plateau": [*readings(2, 6), *[-18] * 500],
    "gears and reverse": [-1, *range(1, 19)] * 9,
}


@pytest.mark.parametrize("values", REAL.values(), ids=REAL)
def test_real_values_that_repeat_pass(feed, values):
    assert feed(table(values), *XY)["added"] == len(values)


def test_a_value_is_outlying_only_within_its_stream(feed):
    def fed(**series):
        rows = (f"{name},{x},{y}\n" for name, ys in series.items() for x, y in enumerate(ys))
        return feed.run("id,x,y\n" + "".join(rows), *XY, "--stream", "s/{id}", "--again")

    assert fed(temp=readings(15, 25), volts=[230] * 9).exit_code == 0
    assert "'y' is 85" in fed(temp=[*readings(15, 25), *[85] * 3], rh=readings(30, 95)).stderr


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(codes, "SMALL_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)


@pytest.mark.parametrize("code", [-127, 65535, 32767, -3276.8])
@pytest.mark.parametrize("is_large", [False, True])
def test_the_end_of_an_integer_is_a_code_even_among_few_levels(feed, request, code, is_large):
    if is_large:
        request.getfixturevalue("large")
    steady = [21, 21.0625, 21.125] * 50
    assert f"--missing {code};" in feed.refusal(table([*steady, *[code] * 3]), *XY)


def test_a_sensor_may_saturate_at_the_end_of_an_integer(feed):
    lux = np.random.default_rng(0).lognormal(6, 2.5, 5000).round().clip(0, 65535)
    assert feed(table(lux), *XY)["added"] == 5000


def test_a_zero_does_not_hide_a_negative_code(feed):
    assert "--missing -200;" in feed.refusal(table([0, *readings(600, 2000), *[-200] * 3]), *XY)


def test_a_large_file_stops_before_the_batch_that_holds_a_code(feed, large):
    options = (*XY, "--stream", "large")
    message = feed.refusal(table([*readings(0, 5, 9000), *[-200] * 3, 1]), *options)
    assert "'y' is -200 in 3 rows" in message and "`livefit configure`" in message
    assert "Nothing was added" not in message and 0 < count(feed.client, "large") <= 9000
    feed.client.configure("large", missing=[-200])
    feed(None, *options)
    assert count(feed.client, "large") == 9001


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_large_file_with_an_early_code_adds_nothing(feed, large, flags):
    text = table([-200] * 3 + readings(0, 5, 9000))
    assert "Nothing was added" in feed.refusal(text, *XY, *flags)
    assert count(feed.client, "s") == 0


def test_the_air_quality_file_is_asked_about(feed, reference_data):
    text = (reference_data / "sensors/AirQualityUCI.csv").read_bytes()
    for column in ("CO(GT)", "NMHC(GT)", "NOx(GT)", "PT08.S5(O3)", "T"):
        options = ("--time", "Date", "--time", "Time", "--y", column)
        assert "--missing -200;" in feed.refusal(text, *options)


def test_a_spike_does_not_hide_a_code(feed):
    assert "--missing 99" in feed.refusal(table([*readings(0, 3), 400, 80, *[99] * 50]), *XY)


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("form", ["csv", "gz", "utf-16", "comma", "json", "parquet", "xlsx"])
def test_no_row_is_added_wherever_the_code_lies(feed, small_chunks, form, is_late):
    y = [*readings(1, 2, 60), *[99.9] * 60][:: 1 if is_late else -1]
    frame, text = pl.DataFrame({"x": range(120), "y": y}), table(y)
    frame.cast(pl.Float32).write_parquet(parquet := io.BytesIO())
    feed.path = feed.path.with_suffix(f".{form}")
    content = {
        "csv": text,
        "gz": gzip.compress(text.encode()),
        "utf-16": text.encode("utf-16"),
        "comma": text.replace(",", ";").replace(".", ","),
        "json": json.dumps({"data": frame.to_dicts()}, indent=1),
        "parquet": parquet.getvalue(),
        "xlsx": workbook(log=[frame.columns, *frame.rows()]),
    }[form]
    assert "--missing 99.9;" in feed.refusal(content, *XY)
    assert count(feed.client, "s") == 0
    assert feed(None, *XY, "--missing", "99.9")["added"] == 60


def test_an_input_is_looked_at_too(feed):
    assert "'x' is -999" in feed.refusal("x,y\n1,1\n-999,2\n2,3\n-999,4\n", *XY)


def test_each_stream_is_judged_by_itself(feed):
    def fed(**series):
        rows = (f"{name},{x},{y}\n" for name, ys in series.items() for x, y in enumerate(ys))
        return feed.run("id,x,y\n" + "".join(rows), *XY, "--stream", "s/{id}", "--again")

    assert fed(battery=[99] * 5, temp=[20, 21, 22]).exit_code == 0
    assert "--missing 99" in fed(wave=[1, 99, 2, 99], humidity=[97, 98, 100]).stderr
    assert "--missing -9999" in fed(dead=[-9999] * 5, temp=[20, 21, 22]).stderr


def test_a_floor_does_not_say_that_99_is_real(feed):
    assert "--missing 99" in feed.refusal(table([1, 99, 2, 99]), *XY, "--valid", "y=0:")


@pytest.mark.parametrize(
    ("settings", "added"), [({"missing": [99]}, 2), ({"valid": {"y": [0, 100]}}, 4)]
)
def test_a_stream_that_knows_the_code_is_not_asked(feed, settings, added):
    feed.client.configure(stream := f"knows/{added}", **settings)
    assert feed(table([1, 99, 2, 99]), *XY, "--stream", stream)["added"] == added


def test_a_code_that_a_file_has_gained_stops_its_new_rows(feed):
    options = (*XY, "--stream", "grown")
    feed(table([1, 2]), *options)
    assert "`livefit configure`" in feed.refusal(table([1, 2, 3, 99, 99]), *options)
    assert count(feed.client, "grown") == 2
    feed.client.configure("grown", missing=[99])
    assert feed(None, *options)["added"] == 1


def test_a_pipe_is_never_stopped(feed):
    assert feed(None, *XY, stdin=table([1, 99, 2, 99]))["added"] == 4


def test_the_quick_look_does_not_depend_on_where_blocks_end():
    for text, repeats in [(b"-9999,1.99,199\n5,-9999", True), (b"99.5,1.99,99\n199,990", False)]:
        for size in range(1, len(text)):
            blocks = (text[at : at + size] for at in range(0, len(text), size))
            assert may_repeat_in_text(blocks) == repeats
