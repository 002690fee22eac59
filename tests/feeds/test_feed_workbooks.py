"""Feeding from .xlsx."""

import io
import random
import zipfile
from datetime import UTC, date, datetime, time, timedelta

import pytest
from feeding import TREND, XY, skips
from predicting import own, rounded
from workbooks import edited, workbook

from livefitd.feeds.formats import workbook as reader

ROWS = [["x", "y"], [1, 3], [2, 5]]
BOOK = workbook(log=ROWS)
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()


def test_a_sheet_as_people_keep_it(feed):
    rows = [
        [],
        ["Calibration of x and y"],
        [],
        ["x", 'a "note"', "y\n(V)"],
        [1, "two\nlines\tand a tab", 1 / 3e12],
        [],
        ["2", None, " 1.5 "],
        [3, None, "#DIV/0!"],
        [4, None, 0.1 + 0.2],
        ["Total", None, 9],
    ]
    summary = feed(workbook(log=[[None, *row] for row in rows]), *XY)
    assert feed.points() == [(1, pytest.approx(1 / 3e12, 1e-15, 0)), (2, 1.5), (4, 0.3)]
    assert skips(summary) == {"missing": [8]}
    assert summary["ignored"]["total"]["lines"] == [10]


@pytest.mark.parametrize("options", [(), ("--decimal", ",")])
def test_numbers_keep_their_value_beside_text_with_decimal_commas(feed, options):
    rows = [["x", "y"], [1.234, "2,5"], [2.345, 1.125], [3.456, "3,5"], [4.567, "1.000,5"]]
    feed(workbook(log=rows), *XY, *options)
    assert feed.points() == [(1.234, 2.5), (2.345, 1.125), (3.456, 3.5), (4.567, 1000.5)]


def test_date_cells(feed):
    times = [datetime(2026, 3, 1), datetime(2026, 3, 1, 13, 0, 0, 250_000), "2026-03-01 14:00"]
    feed(workbook(log=[["t", "y"], *([t, 1] for t in times)]), *TREND, "--tz", "Europe/Berlin")
    assert feed.column("time") == [NOON - 13 * 3600, NOON + 0.25, NOON + 3600]


@pytest.mark.parametrize("clock", [time(12), timedelta(hours=12)])
def test_a_date_and_a_clock_in_cells_of_their_own(feed, clock):
    feed(workbook(log=[["d", "t", "y"], [date(2026, 3, 1), clock, 1]]), "--time", "d", *TREND)
    assert feed.column("time") == [NOON]


def test_the_sheet_with_the_columns_is_read(feed):
    book = workbook(about=[["notes"]], empty=[], template=ROWS[:1], hidden=ROWS, log=ROWS)
    assert "read the sheet 'log'" in feed(book, *XY)["notes"]
    assert "no sheet of 'about'" in feed.refusal(None, "--x", "x", "--y", "z")


def test_several_such_sheets_need_a_choice(feed):
    message = feed.refusal(workbook(March=ROWS, April=[*ROWS, [3, 7]]), *XY)
    assert "'March', 'April'" in message and "--sheet" in message
    assert "only 'March', 'April'" in feed.refusal(None, *XY, "--sheet", "May")
    assert feed(None, *XY, "--sheet", "april")["added"] == 3


def test_a_workbook_that_is_fed_again_adds_only_its_new_rows(feed):
    feed(BOOK, *XY)
    assert feed(workbook(log=ROWS, notes=[["saved again"]]), *XY)["added"] == 0
    assert feed(workbook(log=[*ROWS, [3, 7]]), *XY)["added"] == 1
    assert "has changed" in feed.refusal(workbook(log=[*ROWS, [3, 8]]), *XY)


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as plain:
        plain.writestr("log.csv", "x,y\n1,2\n")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (BOOK[:-100], (), "damaged"),
        (edited(BOOK, b"</row>", b"</c"), (), "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), (), "encrypted"),
        (archive(), (), "zip archive but no .xlsx"),
        (edited(BOOK, b'r="B3"', b'r="XFD1048576"'), (), "1,048,576 rows and 16,384 columns"),
        (edited(BOOK, b'r="B3"', b'r="B999999999"'), (), "stray cell"),
        (BOOK, ("--records", "data"), "leave out --records"),
        (BOOK, ("--separator", ";"), "leave out --separator"),
        ("x,y\n1,2\n", ("--format", "xlsx"), "is not one"),
        ("x,y\n1,2\n", ("--sheet", "log"), "for a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(feed, content, options, cause):
    assert cause in feed.refusal(content, *XY, *options)


def test_a_workbook_that_unpacks_to_too_much_is_refused(feed, monkeypatch):
    monkeypatch.setattr(reader, "UNPACKED_BYTES", 1000)
    assert "unpacks to more" in feed.refusal(BOOK, *XY)


def test_a_far_cell_with_only_a_format_is_harmless(feed):
    book = edited(
        BOOK, b"</sheetData>", b'<row r="99999"><c r="XFD99999" s="0"/></row></sheetData>'
    )
    assert feed(book, *XY)["added"] == 2


def test_damage_never_crashes(feed):
    chance = random.Random(0)
    for _ in range(60):
        damaged = bytearray(BOOK)
        damaged[chance.randrange(len(BOOK) * 3 // 4, len(BOOK))] = chance.randrange(256)
        assert feed.run(bytes(damaged), *XY, "--dry-run").exit_code in (0, 1)


def test_a_pipe_is_told_to_be_a_file(feed):
    assert "from a file" in feed.refusal(None, *XY, stdin=BOOK)
    assert ".xlsx file" in feed.refusal(None, *XY, "--format", "xlsx", stdin="x,y\n")


def test_predict_reads_it_too(predict):
    rows = predict(workbook(log=[["title"], ["id", "raw"], ["a", 1], ["b", 2.5]]))
    assert own(rows) == [{"id": "a", "raw": 1}, {"id": "b", "raw": 2.5}]
    assert rounded(rows) == [3, 6]
