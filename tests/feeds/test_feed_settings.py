"""`feed` stores the settings of the streams that it feeds."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from feeding import TREND, XY, Feed, skips
from workbooks import workbook

import livefit
from daemons import Daemon
from livefitd.cli.main import main
from livefitd.server.keys import generate

ROWS = "id,x,y\na,1,2\na,2,5\nb,3,7\nc,4,\na,-200,1\na,4,9\n"


@pytest.fixture
def feed(client, tmp_path):
    return Feed(client, tmp_path)


def test_only_the_fed_streams_get_the_settings_before_their_samples(feed):
    flags = [*XY, "--stream", "m/{id}", "--terms", "log(x)", "--keep", "0", "--target", "sqrt(y)"]
    assert 'would store terms ["log(x)"]' in feed.run(ROWS, *flags, "--dry-run").output
    assert feed.client.settings("m/a")["terms"] is None
    assert skips(feed(None, *flags)) == {"missing": [5], "invalid": [6]}
    terms = [each["terms"] for each in feed.client.settings_of(["m/a", "m/b", "m/c", "m/d"])]
    assert terms == [["log(x)"], ["log(x)"], None, None]
    again = feed(None, *flags)
    assert again["added"] == 0 and not any("stored" in note for note in again["notes"])
    assert "cannot set up 'm/a'" in feed.refusal(None, *flags, "--term", "log(x - 2)")


def test_a_file_that_was_fed_takes_new_settings(feed):
    feed(ROWS, *XY)
    summary = feed(None, *XY, "--term", "x**2", "--keep", "all")
    assert (summary["added"], summary["fit"]["terms"]) == (0, ["x**2"])


def test_a_wrong_term_leaves_nothing_behind(feed):
    assert "no input 'z'" in feed.refusal(ROWS, *XY, "--term", "log(z)")
    assert feed(None, *XY)["added"] == 5


def test_a_frozen_fit_knows_the_missing_codes_and_ranges(feed):
    feed.client.configure("s", missing=[85])
    summary = feed(ROWS, *XY, "--missing", "X=-200", "--missing", "off", "--valid", "X=:100")
    assert summary["skipped"] == 2
    fit = livefit.Fit.from_json(json.dumps(summary["fit"]))
    assert np.isnan(fit.predict([-200, 85, 101, 3])).tolist() == [True, True, True, False]


def test_what_a_feed_implied_goes_with_its_stream(feed):
    feed.client.configure("s", missing=[85])
    assert feed(ROWS, *XY, "--valid", "x=0:", "--missing", "3")["added"] == 3
    feed.client.drop("s")
    settings = feed.client.settings("s")
    assert settings["valid"] is None and 85 in settings["missing"]


def test_the_time_can_be_bounded(feed):
    content = "t,y\n2001-01-01,1\n2024-01-02,2\n2024-01-03,3\n"
    assert skips(feed(content, *TREND, "--valid", "time=2024-01-01:")) == {"invalid": [2]}
    assert "is skipped" in feed.run(None, *TREND, "--valid", "t=2024-01-01:", "--dry-run").output


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00", "+05:30"])
def test_the_zone_is_that_of_the_weekend(feed, zone):
    content = (
        "t,y\n2024-03-15 23:00,1\n2024-03-16 01:00,5\n2024-03-17 23:00,5\n2024-03-18 01:00,1\n"
    )
    assert feed(content, *TREND, "--tz", zone, "--term", "weekend")["fit"]["slope"] == 4
    assert feed.client.settings("s")["tz"] == zone
    assert feed.client.samples("s", start="2024-03-16", end="2024-03-18")["y"].tolist() == [5, 5]


@pytest.mark.parametrize(
    "content", ["x,y\nTRUE,5\nfalse,1\n1,5\n", '{"x": true, "y": 5}\n{"x": false, "y": 1}\n']
)
def test_booleans_are_inputs(feed, content):
    summary = feed(content, *XY)
    assert (summary["skipped"], summary["fit"]["slope"]) == (0, 4)


@pytest.mark.slow
def test_a_key_that_may_only_write(tmp_path):
    generate(tmp_path / "keys", "w", "write", tmp_path / "w")
    with Daemon(tmp_path, "--keys", tmp_path / "keys") as daemon:
        feed, flags = Feed(daemon, tmp_path), [*XY, "--key", tmp_path / "w", "--missing", "-200"]
        assert "role admin" in feed.refusal(ROWS, *flags, "--keep", "all")
        summary = feed(None, *flags)
    assert summary["added"] == 4 and "not stored" in summary["notes"][0]


def one_feed_and_one_fit(client, path, mapping, model, span, in_feed):
    def run(*args):
        result = CliRunner().invoke(main, [*args, "--endpoint", client.endpoint, "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    run("feed", str(path), "--stream", "s", *mapping, *model * in_feed)
    return run("fit", "s", "--errors", "classic", *span, *model * (not in_feed))


def assert_matches(fit, y, *columns):
    expected = sm.OLS(y, sm.add_constant(np.column_stack(columns))).fit()
    assert fit["n"] == len(y)
    assert list(fit["coef"].values()) == pytest.approx(list(expected.params), rel=1e-9)
    assert list(fit["stderr"].values()) == pytest.approx(list(expected.bse), rel=1e-9)


@pytest.mark.parametrize("in_feed", [True, False])
def test_the_buildings_baseline(client, reference_data, in_feed):
    path = reference_data / "sensors/nmecr_building.csv"
    mapping = ["--time", "time", "--x", "temp", "--y", "eload", "--tz", "Asia/Tokyo"]
    model = ["--term", "below(temp, 61)", "--term", "weekend"]
    span = ["--end", "2013-03-01T00:00+09:00"]
    fit = one_feed_and_one_fit(client, path, mapping, model, span, in_feed)
    rows = pd.read_csv(path, parse_dates=["time"]).query("time < '2013-03-01'")
    assert_matches(fit, rows.eload, np.maximum(61 - rows.temp, 0), rows.time.dt.day_of_week >= 5)


@pytest.mark.parametrize("in_feed", [True, False])
def test_the_gas_sensors_calibration(client, reference_data, in_feed):
    path, raw = reference_data / "sensors/AirQualityUCI.csv", "PT08.S1(CO)"
    mapping = f"--time Date --time Time --x {raw} --x T --y CO(GT) --missing -200".split()
    model = f"--term log(`{raw}`) --term T --term log(`{raw}`)*T --target log(y)".split()
    fit = one_feed_and_one_fit(client, path, mapping, model, [], in_feed)
    rows = pd.read_csv(path, sep=";", decimal=",", na_values=[-200])[[raw, "T", "CO(GT)"]].dropna()
    logs = np.log(rows[raw])
    assert_matches(fit, np.log(rows["CO(GT)"]), logs, rows["T"], logs * rows["T"])


def test_an_input_can_be_renamed(feed):
    content = "PT08.S1(CO),a=b,y\n1,5,2\n-200,6,3\n2,7,9\n4,7,8\n"
    options = ("--x", "raw=PT08.S1(CO)", "--x", "=a=b", "--y", "y", "--stream", "renamed")
    options += ("--term", "log(raw)", "--missing", "raw=-200")
    assert feed(content, *options, "--dry-run")["rows"][0]["x"] == {"raw": 1, "a=b": 5}
    assert feed(None, *options)["fit"]["terms"] == ["log(raw)"]
    assert feed.column("raw", "renamed") == [1, 2, 4]
    assert feed.client.settings("renamed")["missing"] == {"raw": [-200]}
    assert feed(None, "--x", "a=b", "--y", "y")["fit"]["inputs"] == ["a=b"]
    assert "twice" in feed.refusal(None, "--x", "a=y", "--x", "b=y", "--y", "y", code=2)


def test_a_unit_and_limits_are_stored_once(feed):
    options = (*TREND, "--stream", "limited", "--unit", "L", "--floor", 10, "--stale", "3h")
    options += ("--baseline", "..2024-01-02", "--tz", "Europe/Berlin")
    assert feed("t,y\n2024-01-01,50\n2024-01-02,40\n", *options)["fit"]["unit"] == "L"
    stored = feed.client.settings("limited")
    assert (stored["floor"], stored["stale"]) == (10, "3h")
    assert stored["baseline"] == [None, "2024-01-01T23:00:00Z"]
    assert not any("stored" in note for note in feed(None, *options, "--again")["notes"])


@pytest.mark.parametrize(("hours", "is_refilled"), [(40, False), (130, True)])
def test_the_line_of_a_refilled_tank_points_to_the_forecast(feed, hours, is_refilled):
    rows = (f"{1_700_000_000 + 3600 * at},{100 - at % 50 + at % 3 / 9}\n" for at in range(hours))
    output = feed.run("t,y\n" + "".join(rows), *TREND).stdout
    assert ("`livefit forecast s`" in output) == is_refilled


@pytest.mark.parametrize("form", ["json", "pairs", "xlsx", "pipe"])
def test_a_rename_suits_every_source(feed, form):
    content = {
        "json": '{"data": [{"adc": 1, "y": 2}, {"adc": 3, "y": 4}]}',
        "pairs": "adc=1 y=2\nadc=3 y=4\n",
        "xlsx": workbook(log=[["adc", "y"], [1, 2], [3, 4]]),
    }.get(form)
    feed(content, "--x", "raw=adc", "--y", "y", stdin=None if content else "adc,y\n1,2\n3,4\n")
    assert feed.points("raw") == [(1, 2), (3, 4)]
