"""Files as people and loggers save them."""

import gzip
import random

import polars as pl
import pytest
from feeding import TREND, XY, skips

POINTS = [(1.5, 10.25), (2.0, -3.5), (1234.5, 7.0)]
ROWS = "1.5,10.25\n2,-3.5\n1234.5,7\n"
CLEAN = "x,y\n" + ROWS

SAME_POINTS = {
    "clean": CLEAN,
    "no last newline": CLEAN[:-1],
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "Excel text cells": 'x;y\n="1,5";="10,25"\n="2";="-3,5"\n="1234,5";="7"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned by spaces": "#   x      y\n  1.5  10.25\n    2   -3.5\n1234.5     7\n",
    "aligned by tabs": "x\t\ty\tz\n1.5\t10.25\t0\n2\t-3.5\t0\n1234.5\t7\t0\n",
    "units in a spaced header": "x (m)  y [deg C]\n" + ROWS.replace(",", " "),
    "phrases in a spaced header": "run no   x   y\n1 1.5 10.25\n2 2 -3.5\n3 1234.5 7\n",
    "spaced date and time": "when x y\n"
    + "".join(f"2024-01-02 03:04:05 {r}\n" for r in ROWS.replace(",", " ").splitlines()),
    "decimal commas": "sep=;\nx;y\n1,5;10,25\n2;-3,5\n1.234,5;7\n",
    "quoted decimal commas": 'x,y\n"1,5","10,25"\n2,"-3,5"\n"1\u00a0234,5",7\n',
    "thousands commas": 'x,y\n1.5,10.25\n2,\u22123.5\n"1,234.5",7\n',
    "titles": "Plot of x and y\nrun,7,by,Ann\n\n# x,y follow\n" + CLEAN,
    "units row": "x,y\nm,1/s\n" + ROWS,
    "units that are dashes": "x,y\n-,-\n" + ROWS,
    "names": ' " X " ,Y  \n' + ROWS,
    "names with units": '"x, m (S/N 12)",y [K]\n' + ROWS,
    "name over two lines": '"x\n(m)",y\n' + ROWS,
    "empty rows": "\nx,y\n\n1.5,10.25\n,\n  \n2,-3.5\n1234.5,7\n,\n\n\x1a",
    "spaces and quotes": 'x, y\n 1.5 , "10.25"\n"2" ,-3.5 \n1234.5,+7\n',
    "trailing separators": "x,y\n" + ROWS.replace("\n", ",\n"),
    "trailing separator in the header": "x,y,\n" + ROWS,
    "optional last field": "x,y,event\n" + ROWS,
    "R write.csv": '"","x","y"\n"1",1.5,10.25\n"2",2,-3.5\n"3",1234.5,7\n',
    "R write.table": '"x" "y"\n"a" 1.5 10.25\n"b" 2 -3.5\n"c" 1234.5 7\n',
    "R with commas": '"x","y"\n"1",1.5,10.25\n"2",2,-3.5\n"3",1234.5,7\n',
    "settings above the header": "Channel,x,y\nOffset,0,0\nMax,9,9\n\nNo,x,y\n"
    "1,1.5,10.25\n2,2,-3.5\n3,1234.5,7\n",
    "two labelled tables": "n,x,y\na,1.5,10.25\n\nid,x,y\nb,2,-3.5\nc,1234.5,7\n",
    "rows numbered with #": "n,x,y\n#0,1.5,10.25\n# a,8,8\n#1,2,-3.5\n#2,1234.5,7\n",
    "numbered row that is commented out": "n,x,y\n#0,8,8\n#1,8,8\n"
    "2,1.5,10.25\n3,2,-3.5\n4,1234.5,7\n",
    "spaces after signs": "x,y\n+ 1.5,+ 10.25\n+   2,-  3.5\n+ 1234.5,+ 7\n",
    "NUL bytes before a row": CLEAN.replace("\n2", "\n\0\0\0002"),
    "quoted newlines": 'n,x,y\n"a\n9,9,9\n""b""",1.5,10.25\n5" pipe,2,-3.5\n"c,d",1234.5,7\n',
    "repeated header": "x,y\n1.5,10.25\nx,y\n2,-3.5\n\ufeffx,y\n1234.5,7\n",
    "header that changes": "x,y\n1.5,10.25\ny,x\n-3.5,2\nz,X,Y\n0,1234.5,7\n",
    "header that changes case and order": "x,y\n1.5,10.25\nY,X\n-3.5,2\n7,1234.5\n",
    "row that is commented out": "n,x,y\na,1.5,10.25\n#b,8,8\nc,2,-3.5\nd,1234.5,7\n",
    "total row": "n,x,y\n1,1.5,10.25\n2,2,-3.5\n3,1234.5,7\nTotal,1238,13.75\n",
    "units in cells": "x,y\n1.5 V,10.25°C\n2 V,-3.5°C\n1234.5 V,7°C\n",
    "Fortran": "x y\n1.5D+00 1.025E+01\n2. -3.5\n1.2345D+03 7\n",
    "serial monitor": "".join(f"12:00:01.123 -> {line}\n" for line in CLEAN.splitlines()),
    "serial plotter": "boot ok\nx:1.5,y:10.25\nx:2,y:-3.5\nx:1234.5,y:7\n",
    "serial prose": "X = 1.5 V  Y = 10.25 *C\nX = 2 V  Y = -3.5 *C\nX = 1234.5 V  Y = 7 *C\n",
    "JSON Lines": '{"x":1.5,"y":10.25}\n\n{"Y":"-3.5","x":2,"z":[]}\n{"x":1234.5,"y":7}',
    "JSON array": '[{"x":1.5,"y":10.25},{"x":2,"y":-3.5},\n {"x":1234.5,\n"y":7}]',
    "indented JSON": '{\n "x":1.5,\n "y":10.25\n}\n{"x":2,"y":-3.5}\n{"x":1234.5,"y":7}\n',
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_every_form_gives_the_same_points(feed, name):
    summary = feed(SAME_POINTS[name], *XY)
    assert feed.points() == POINTS
    assert (summary["read"], summary["added"], summary["skipped"]) == (3, 3, 0)


@pytest.mark.parametrize(
    ("content", "args"),
    [
        (ROWS, ["--names", "x,y"]),
        ("1,5 10,25\n2 -3,5\n1234,5 7\n", ["--names", "x,y"]),
        ("booting\na,b\n" + ROWS, ["--names", "x,y"]),
        (CLEAN.replace(",", "~"), ["--separator", "~"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (("µ-log\n" + CLEAN).encode("cp1252"), ["--encoding", "cp1252"]),
    ],
)
def test_options_describe_other_forms(feed, content, args):
    feed(content, *XY, *args)
    assert feed.points() == POINTS


@pytest.mark.parametrize("content", [ROWS, CLEAN, "[1.5,10.25]\n[2,-3.5]\n[1234.5,7]\n"])
def test_positions(feed, content):
    feed(content, "--x", "@1", "--y", "@2")
    assert feed.points("@1") == POINTS


def test_gzip(feed):
    feed.path = feed.path.with_suffix(".csv.gz")
    feed(gzip.compress(CLEAN.encode()), *XY)
    assert feed.points() == POINTS
    assert "unpacked" in feed.refusal(gzip.compress(CLEAN.encode())[:-9], *XY, "--again")


def test_campbell_toa5(feed):
    header = (
        '"TOA5","Site","CR1000","1234","CR1000.Std.32","CPU:a.CR1","567","Hourly"\r\n'
        '"TIMESTAMP","RECORD","BattV","AirT_Avg"\r\n'
        '"TS","RN","Volts","Deg C"\r\n"","","Smp","Avg"\r\n'
    )
    first = '"2024-01-01 23:00:00",0,12.5,1.5\r\n"2024-01-01 24:00:00",1,12.4,"NAN"\r\n'
    second = '"2024-01-02 01:00:00.5",2,12.3,2.5\r\n"2024-01-02 02:0'
    summary = feed(header + first + header + second, "--time", "timestamp", "--y", "AirT_Avg")
    assert feed.column("y") == [1.5, 2.5]
    assert feed.column("time") == [1704150000, 1704157200.5]
    assert skips(summary) == {"missing": [6], "ragged": [7, 12]}
    assert summary["ignored"]["units"]["lines"] == [3, 4, 9, 10]


def test_hobo(feed):
    content = (
        '\ufeff"Plot Title: 2051"\n"#","Date Time, GMT-05:00",'
        '"Temp, °F (LGR S/N: 2051, SEN S/N: 2051)",'
        '"Coupler Attached (LGR S/N: 2051)","End Of File (LGR S/N: 2051)"\n'
        "1,03/04/24 12:00:00 AM,71.834,,\n2,03/04/24 01:00:00 PM,72.005,,\n"
        "3,03/04/24 01:05:12 PM,,Logged,Logged\n"
    )
    args = ["--time", "Date Time", "--y", "Temp"]
    assert "'%m/%d/%y %I:%M:%S %p'" in feed.refusal(content, *args)
    args += ["--time-format", "%m/%d/%y %I:%M:%S %p"]
    assert "--tz 'GMT-05:00'" in feed.run(None, *args, "--dry-run").stdout
    assert skips(feed(None, *args, "--tz", "GMT-05:00")) == {"missing": [5]}
    assert feed.column("time") == [1709528400, 1709575200]
    assert feed.column("y") == [71.834, 72.005]


def test_home_assistant_makes_streams_only_of_numbers(feed):
    content = (
        "entity_id,state,last_changed\nlight.hall,on,2024-01-01T00:00:00.000Z\n"
        "sensor.t,20.5,2024-01-01T00:00:00.000Z\nsensor.t,unavailable,2024-01-01T01:00:00.000Z\n"
        "sensor.t,21,2024-01-01T02:00:00.000Z\n,5,2024-01-01T02:00:00.000Z\n"
    )
    summary = feed(content, "--stream", "ha/{entity_id}", "--time", "last_changed", "--y", "state")
    assert list(feed.client.streams()["stream"]) == ["ha/sensor.t"]
    assert skips(summary) == {"not_a_number": [2], "missing": [4], "bad_name": [6]}
    assert (summary["fit"]["n"], summary["fit"]["skipped"]) == (2, 1)


def test_damaged_lines_are_skipped_whole(feed):
    content = b'x,y,z\n4,5\n1,2,0\n3,4,05,6,0\n7,8\n\xff\xfe9,1,0\n5,"6\n2,4,0\n1e999,1,0\n3,6,0\n'
    summary = feed(content, *XY)
    assert feed.points() == [(1, 2), (2, 4), (3, 6)]
    assert skips(summary) == {"ragged": [2, 4, 5, 7], "not_a_number": [6], "missing": [9]}
    assert "line 6" in summary["notes"][0]


@pytest.mark.parametrize("seed", range(6))
def test_every_line_is_accounted_for_across_chunks(feed, small_chunks, seed):
    chance = random.Random(seed)
    lines, points, bad = ["n,x,y,note"], [], []
    for x in range(60):
        kind = chance.choice(["cut", "joined", "text", "note", "empty", "header", *["row"] * 14])
        kind = kind if x > 5 else "row"
        if kind in ("row", "note"):
            points.append((x, chance.randrange(1000) / 8))
            note = '"one\n1,2,3,4\nthree"' if kind == "note" else chance.choice(["", "é", '"a,b"'])
            lines += f"{x},{x},{points[-1][1]},{note}".split("\n")
        else:
            damage = {"cut": "1,2,3", "joined": "1,2,3,1,2,3,", "text": "1,2,3x,", "empty": ""}
            lines.append(damage.get(kind, lines[0]))
            bad += [len(lines)] * (kind not in ("empty", "header"))
    summary = feed(chance.choice(["\n", "\r\n"]).join([*lines, ""]), *XY)
    assert feed.points() == points
    assert summary["skipped"] == len(bad)
    assert {line for found in skips(summary).values() for line in found} <= set(bad)
    ignored = sum(found["count"] for found in summary["ignored"].values())
    assert 1 + summary["read"] + ignored == len(lines)


def test_a_bad_value_far_down_has_its_line(feed):
    rows = [f"{x},{2 * x}.000000000000000000000000000000000000000" for x in range(120_000)]
    rows[119_000] = "119000,oops"
    summary = feed("x,y\n" + "\n".join(rows) + "\n", *XY)
    assert skips(summary) == {"not_a_number": [119_002]}
    assert "'oops' in 'y'" in summary["skips"]["not_a_number"]["message"]
    assert (summary["fit"]["n"], summary["fit"]["slope"]) == (119_999, 2)


@pytest.mark.parametrize(
    ("content", "comma", "point"),
    [
        ('x,y\n1,"1,234"\n', 1.234, 1234),
        ("x;y\n1;1,234\n", 1.234, 1234),
        ("x;y\n1;1.234\n", 1234, 1.234),
    ],
)
def test_an_ambiguous_number_needs_the_flag(feed, content, comma, point):
    message = feed.refusal(content, *XY)
    assert "line 2" in message and "234" in message and "--decimal" in message
    feed(None, *XY, "--decimal", ",")
    feed(None, *XY, "--decimal", ".", "--again")
    assert feed.column("y") == [comma, point]


def test_a_later_row_or_another_column_settles_the_mark(feed, small_chunks):
    feed("x;y\n" + "1;1,234\n" * 40 + "2;0,5\n", *XY)
    feed("x;y\n0,5;1.234\n", *XY, "--again")
    assert feed.column("y") == [1.234] * 40 + [0.5, 1234]


def test_a_value_in_another_notation_or_unit_is_not_guessed(feed):
    summary = feed("x\ty\n1.5\t1 V\n2.5\t2 V\n3,5\t3 V\n4.5\t4 mV\n9007199254740993\t5 V\n", *XY)
    assert skips(summary) == {"not_a_number": [4, 5], "inexact": [6]}


def test_a_whole_number_is_not_rounded(feed):
    assert skips(feed("x,y\n1,1\n1700000000000000001,2\n", *XY)) == {"inexact": [3]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["no text"]),
        ("x,y\n", ["no rows"]),
        ("x,temp\n1,2\n", ["'y'", "line 1 has 'x', 'temp'"]),
        (ROWS, ["--names"]),
        ("x,y,y\n1,2,3\n", ["@2", "@3"]),
        ("x,y\n1,5,2,5\n2,5,3,5\n", ["2 names", "4 fields"]),
        ("x,y\n7,2,5\n9,3,5\n", ["2 names", "3 fields"]),
        ("x,y\n1,a\n2,b\n", ["every row was skipped", "'a' in 'y'"]),
        (CLEAN.encode("utf-16-le"), ["NUL bytes", "as in --encoding utf-16-le\n"]),
        ("x,ÿ\n1,2\n".encode("cp1252"), ["not in this encoding", "--encoding"]),
        ("x,y\n1,1.5,10.25\n2,2,-3.5\n3,1234.5,7\n", ["2 names", "3 fields", "--names"]),
        ("x,y\n1,20,5\n2,21,0\n", ["2 names", "3 fields", "decimal comma"]),
        ("n\tx\ty\n1,5\t1\t999\n1,5\t2\t1.000\n", ["'1.000'", "--decimal"]),
        ("x;y\n1;1.5\n2;2.5\n3;3,5\n4;1,250\n", ["'1,250'", "--decimal"]),
        ("x,y,z\n,,\nx,w,z\n1,2,3\n", ["line 3 starts another table", "'y'"]),
        (b"PK\x03\x04", ["workbook"]),
        (b"PAR1 and no more", ["Parquet"]),
        ('[{"x":1,"y":2},\n{"x":oops}]\n', ["line 2", "JSON"]),
        ("x,\x1b[2Jz\n1,2\n", ["\\x1b[2Jz"]),
    ],
)
def test_a_refusal_names_its_cause(feed, content, words):
    message = feed.refusal(content, *XY)
    assert all(word in message for word in words), message
    assert not len(feed.client.streams())


@pytest.mark.parametrize("in_chunks", [False, True])
@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("x,lux\n3,900\n", ["line 4 starts another table", "'lux'", "a file of its own"]),
        ("\nEvents\ncode,count\n100,3\n", ["line 6 starts another table", "'code'"]),
        ("x,Y (F)\n3,71.6\n", ["line 4 starts another table", "'Y (C)'", "'Y (F)'", "--y"]),
    ],
)
def test_another_table_does_not_join_the_fit(feed, request, in_chunks, rest, words):
    if in_chunks:
        request.getfixturevalue("small_chunks")
    message = feed.refusal("x,Y (C)\n1,20\n2,21\n" + rest, *XY)
    assert all(word in message for word in words), message
    assert feed.points() == [(1, 20), (2, 21)]


def test_words_among_the_rows_are_skipped(feed):
    summary = feed("x,y\n1,2\nno sensor, retrying\n2,4\n\nERR,ERR\n3,6\n\nOperator,Ann\n", *XY)
    assert feed.points() == [(1, 2), (2, 4), (3, 6)]
    assert skips(summary) == {"not_a_number": [3, 6, 9]}


def test_a_row_with_a_time_is_no_total(feed):
    rows = "L1,2024-03-15T10:00,1\nTotal,2024-03-15T11:00,3\nMax,1710511506,2\nTotal,,6\n"
    summary = feed("kind,t,y\n" + rows, *TREND)
    assert feed.column("y") == [1, 3, 2]
    assert summary["ignored"]["total"]["lines"] == [5]


def test_missing_and_valid_apply_to_float32(feed):
    y = pl.Series([-999.9, 0.1, 0.05, 0.2], dtype=pl.Float32)
    pl.DataFrame({"x": [1, 2, 3, 4], "y": y}).write_parquet(feed.path)
    summary = feed(None, *XY, "--missing", "-999.9", "--valid", "y=:0.1")
    assert skips(summary) == {"missing": [1], "invalid": [4]}


def test_one_row_is_singular(feed):
    assert "read 1 row," in feed.run("x,y\n1,2\n", *XY).stdout


@pytest.mark.parametrize("heading", ["Y °C", "y°F", "y ℃", "y %", "y kWh", "y m/s"])
def test_a_name_finds_its_column_before_a_bare_unit(feed, heading):
    assert feed(f"x,y max,{heading}\n1,5,2\n", *XY)["added"] == 1
    assert feed.points() == [(1, 2)]


def test_a_letter_after_a_name_is_no_unit(feed):
    assert "no header has 'y'" in feed.refusal("x,y A,y B\n1,5,2\n", *XY)
