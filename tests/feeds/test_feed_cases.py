"""Small files of kinds that were once misread or refused."""

import re

import pytest


@pytest.fixture
def case(reference_data):
    return lambda name: (reference_data / "small" / name).read_bytes()


def test_an_unset_clock_is_named_and_left_out(feed, case):
    printed = feed.run(case("unset_clock.csv"), "--time", "time", "--y", "kwh").stdout
    assert "left out 1 sample from an unset clock, dated 1970-01-01" in printed
    fit = feed.client.fit("s")
    assert (fit.n, fit.slope * 3600) == (4, pytest.approx(0.6))


def test_a_code_for_no_reading_is_asked_about(feed, case):
    columns = ("--time", "time", "--y", "wave_m")
    assert "no reading, give --missing 99" in feed.refusal(case("sentinel.csv"), *columns)
    assert feed(None, *columns, "--missing", "99")["added"] == 3
    assert feed.client.fit("s").slope * 3600 == pytest.approx(0.1)


def test_the_printed_equation_reproduces_the_fit(feed, case):
    printed = feed.run(case("rounded.csv"), "--x", "ms", "--y", "v").stdout
    equation = re.search(r"^s: y = (.+)", printed, re.MULTILINE)[1]
    code = equation.replace("·", "*").replace("−", "-")
    for ms, v in feed.points("ms"):
        assert eval(code, {"ms": ms}) == pytest.approx(v, abs=0.15)


@pytest.mark.parametrize("name", ["wrapped.json", "wrapped_pretty.json"])
def test_records_under_a_key(feed, case, name):
    assert feed(case(name), "--time", "time", "--y", "level")["added"] == 3
    assert feed.client.fit("s").slope * 60 == pytest.approx(-1)


def test_utf16_with_a_unit_in_its_header(feed, case):
    feed(case("utf16.csv"), "--x", "Volts", "--y", "Temp")
    assert feed.client.fit("s").slope == pytest.approx(10)


def test_a_workbook(feed, case):
    feed(case("book.xlsx"), "--x", "raw", "--y", "volts")
    assert feed.client.fit("s").slope == pytest.approx(2)
