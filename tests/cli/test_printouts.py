"""What people read: fits, forecasts and their tables."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import livefit
import livefitd
from exact import T
from livefit.results.display import span_text
from livefit.results.printouts import terms
from livefit.results.units import unit_per
from livefit.values.times import duration_text, to_duration
from livefitd.cli.main import main

HOURS = np.arange(48)
END = T + 3600 * 47


@pytest.fixture(scope="module")
def client():
    with livefitd.embedded() as client:
        noise = np.random.default_rng(0).normal(0, 0.01, len(HOURS))
        client.configure("bent", degree=2)
        for stream, y in {
            "tank/a": 100 - HOURS,
            "tank/b": 70 - HOURS / 2,
            "bent": 100 - HOURS**2 / 100,
        }.items():
            client.add(stream, y=y + noise, time=T + 3600 * HOURS)
        client.add("<b>\x1b", y=5.0, time=T)
        client.add("line", [0, 1, 2], [1, 3, 5])
        client.flush()
        yield client


def run(client, line, code=0):
    result = CliRunner().invoke(main, [*line.split(), "--endpoint", client.endpoint])
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


@pytest.mark.parametrize(
    ("step", "change", "words"),
    [
        (0.1, 1, "10 per second"),
        (60, 1, "1 per minute"),
        (3600, -2, "-2 per hour"),
        (86_400, 3, "3 per day"),
        (1e7, 1, "3.156 per year"),
        (1, 1e-5, "0.036 per hour"),
        (60, 0, "0 per minute"),
    ],
)
def test_a_slope_is_shown_in_a_unit_that_suits_the_data(client, step, change, words):
    client.drop("paced")
    client.add("paced", y=50 + change * np.arange(10), time=1e9 + step * np.arange(10))
    fit = client.fit("paced")
    assert f"a trend of {words} that ends at y = {50 + 9 * change:.6g}" in str(fit)
    assert fit.slope == pytest.approx(change / step)
    for text in (str(fit), fit._repr_html_()):
        assert "level at the end" in text and "intercept" not in text


def test_a_trends_terms_are_those_of_a_fit_whose_origin_is_the_end(client):
    y = client.samples("bent")["y"]
    client.configure("shifted", degree=2)
    client.add("shifted", HOURS - 47, y)
    expected = client.fit("shifted", errors="classic")
    found = terms(vars(client.fit("bent", errors="classic")), unit_per("1h"))
    for term, name in zip(found, expected.coef, strict=True):
        numbers = [expected.coef[name], expected.stderr[name], *expected.interval[name]]
        assert list(term[1:5]) == pytest.approx(numbers)


def test_tables_give_a_trends_level_and_a_lines_intercept(client):
    heading, first, _ = run(client, "fit tank/*").splitlines()
    assert "intercept" not in heading
    row = dict(zip(heading.split(), first.split(), strict=False))
    assert float(row["level"]) == pytest.approx(53, abs=0.01)
    assert float(row["slope"].removesuffix("/h")) == pytest.approx(-1, abs=0.01)
    assert re.search(r"-2[34][.\d]*/day", run(client, "fit tank/* --per 1d"))
    assert "intercept" in run(client, "fit li*") and "level" not in run(client, "fit li*")
    assert "slope per 1d" in run(client, "fit bent --per 1d")


def test_a_year_is_a_duration(client):
    assert to_duration("1y", "it") == to_duration("365.25d", "it")
    assert [duration_text(to_duration(text, "it")) for text in ("1y", "7d")] == ["1y", "7d"]
    fields = run(client, "fit tank/a --last 1y --end latest --per 1y --json")
    assert (fields["n"], fields["slope_per"]) == (48, pytest.approx(-8766, rel=0.01))


def test_a_forecast_prints_its_level_course_and_run(client):
    forecast = client.forecast("tank/a")
    for text in (str(forecast), forecast._repr_html_(), run(client, "forecast tank/a")):
        assert re.search(r"tank/a: 5[23][.\d]* and falling, at -[.\d]+ per hour", text)
        assert "48 samples since" in text
    single = client.forecast("<b>\x1b")
    assert "too few readings" in str(single) and "\x1b" not in str(single)
    assert "<b>" not in single._repr_html_()
    assert str(client.forecast("tank/a", end=T - 1)) == "tank/a: no samples"


def test_the_forecast_command_predicts_with_a_range(client):
    fields = run(client, f"forecast tank/a --at {END + 36_000} --level 0.8 --json")
    forecast = livefit.Forecast.from_json(json.dumps(fields))
    time, value, low, high = fields["prediction"].values()
    assert (time, forecast.level, value) == (END + 36_000, 0.8, pytest.approx(43, abs=0.2))
    assert (value, (low, high)) == (forecast.predict(time), forecast.predict_interval(time))
    later = run(client, "forecast tank/a --end latest --at +10h --json")["prediction"]
    assert later["value"] == pytest.approx(value)
    assert "95% range" in run(client, "forecast tank/a --at 2023-11-17T12:00")
    assert "a guess" in run(client, "forecast <b>\x1b --at +1h")


def test_the_forecast_command_takes_a_pattern(client):
    lines = run(client, "forecast tank/* --end latest --crossing 40 --at +1h").splitlines()
    assert "predicted" in lines[0] and "reaches 40" in lines[0] and len(lines) == 3
    assert all("above 40 and falling" in line for line in lines[1:])
    assert "\x1b" not in run(client, "forecast * --crossing 1")
    assert run(client, "forecast none* --json") == []


def test_a_curved_trend_has_a_forecast_and_a_line_keeps_its_crossing(client):
    assert "reaches 70 in" in run(client, "fit bent --end latest --crossing 70")
    assert "reaches 9 at x = 4" in run(client, "fit line --crossing 9")
    assert "at x = 4" in run(client, "fit li* --crossing 9")


@pytest.mark.parametrize(
    "misuse", ["--falling", "--crossing nan", "--at soon", "--at nan", "--at +x", "--per x"]
)
def test_misuse_of_the_forecast_command(client, misuse):
    run(client, f"forecast tank/a {misuse}", code=2)


def test_rough_lengths_of_time():
    texts = [span_text(seconds) for seconds in (4, 119.9, 2700, 7194, 3 * 86_400)]
    assert texts == ["4.0 s", "2.0 min", "45 min", "2.0 h", "3.0 days"]


def test_a_guess_that_has_passed_gives_the_age_of_the_reading():
    with livefitd.embedded() as client:
        client.add("old", y=[80, 78, 75], time=T + 3600 * np.arange(3))
        client.flush()
        for command in ("forecast old", "check old"):
            text = run(client, f"{command} --crossing 10 --falling")
            assert re.search(
                r"reading is \S+ years old: 75.* that it got there \S+ years ago", text
            )


def test_a_fleet_says_what_each_slope_is_of():
    with livefitd.embedded() as client:
        client.configure("log", terms=["log(x)"], target="log(y)")
        for name in ("log", "plain"):
            client.add(name, [1, 2, 4], [1, 4, 16])
        client.add("two", {"a": [1, 2, 4, 5], "b": [0, 1, 0, 2]}, [1, 4, 16, 3])
        fits = client.fits()
        assert fits["term"].tolist() == ["log(x)", "x", None]
        assert fits["target"].tolist() == ["log(y)", "y", "y"]
        assert re.search(r"log +ok +3 +log\(y\) +log\(x\) +2 ", run(client, "fit *"))
        assert "term" not in run(client, "fit p*")
