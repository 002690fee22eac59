"""One stream's page, in Chromium."""

import csv
import math
import time

import matplotlib.image
import numpy as np
import pytest
from browsing import PHONE, address, drag, fact, pixels_of, place_of, see

import livefit
from livefit.results.display import printable
from viewing import ODD_NAME, add_hourly, add_ramps, command

pytestmark = pytest.mark.integration

# Whether the pixels in the fit's colour climb from left to right. Null before any are drawn.
LINE_RISES = """() => {
  const canvas = document.querySelector("#fit-chart canvas");
  if (!canvas) return null;
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let left, right;
  for (let at = 0; at < data.length; at += 4) {
    const near = (channel, value) => Math.abs(data[at + channel] - value) < 6;
    if (!(near(0, 0xd9) && near(1, 0x48) && near(2, 0x0f) && near(3, 0xff))) continue;
    const point = { x: (at / 4) % width, y: Math.floor(at / 4 / width) };
    if (!left || point.x < left.x) left = point;
    if (!right || point.x > right.x) right = point;
  }
  return left ? right.y < left.y : null;
}"""


def test_a_new_sample_moves_the_line_within_a_second(client, page, url):
    client.add("oven", [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
    page.goto(f"{url}?stream=oven")
    page.wait_for_function(f"() => ({LINE_RISES})() === true")
    began = time.monotonic()
    client.add("oven", 4.0, -20.0)
    page.wait_for_function(f"() => ({LINE_RISES})() === false")
    assert time.monotonic() - began < 1
    see(page, "#facts dd", "-3.66")


def test_a_forecast_is_in_the_address(client, page, url):
    add_ramps(client, "tank", [30, 20, 10], [100, 90, 80])
    page.goto(f"{url}?stream=tank")
    see(page, "h1", "tank")
    page.locator("[name=crossing]").press_sequentially("-10.0")
    see(page, "#facts dd", "in 9.0 h")
    assert address(page) == {"stream": "tank", "crossing": "-10.0"}
    see(page, "[name=last]", "the last run")
    page.reload()
    see(page, "#keys", "threshold -10")
    page.select_option("[name=per]", "1d")
    see(page, "#facts dd", "-240/day")
    see(page, "#keys", "range of the forecast")
    page.select_option("[name=side]", "ceiling")
    see(page, "#facts dd", "reached")
    assert address(page)["side"] == "ceiling"


def test_names_stay_text_and_fit_a_dark_phone(client, page, url):
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    client.add(ODD_NAME, {"a": a, "<img src=y>": b}, a - b, time=1e9 + np.arange(300))
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    page.click("#streams a")
    page.select_option("[name=input]", "<img src=y>")
    assert address(page) == {"stream": ODD_NAME, "input": "<img src=y>"}
    assert page.text_content("h1") == printable(ODD_NAME)
    assert page.locator("main img").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_an_empty_stream_says_so_until_samples_come(client, page, url):
    client.add("s", 1.0, math.nan)
    page.goto(f"{url}?stream=s")
    see(page, "#guidance", "This stream is empty")
    client.add("s", 1.0, 1.0)
    see(page, "#headline", "too few")
    client.add("s", 2.0, 3.0)
    page.wait_for_function(f"() => ({LINE_RISES})() === true")


MARCH = 1_711_756_800  # 2024-03-30T00:00Z, a day before Europe's clocks went forward


def test_times_are_in_the_browsers_zone_with_a_switch(client, open_page, url):
    client.add("s", y=np.arange(13.0) ** 2, time=MARCH + 3600 * np.arange(13))
    page = open_page(timezone_id="Asia/Tokyo")
    page.add_init_script("""
      const fillText = CanvasRenderingContext2D.prototype.fillText;
      window.written = [];
      CanvasRenderingContext2D.prototype.fillText = function (...all) {
        written.push(all[0]);
        fillText.apply(this, all);
      };""")
    page.goto(f"{url}?stream=s")
    see(page, "#notes", "From 2024-03-30 09:00:00 GMT+9 to 2024-03-30 21:00:00 GMT+9")
    page.wait_for_function(
        "() => written.includes('time (Asia/Tokyo)') && written.includes('20:00')"
    )
    assert not page.evaluate("() => written.includes('02:00')")
    page.select_option("[name=zone]", "UTC")
    see(page, "#notes", "From 2024-03-30 00:00:00 UTC to 2024-03-30 12:00:00 UTC")
    page.wait_for_function("() => written.includes('time (UTC)') && written.includes('02:00')")
    page.click("#back")
    assert address(page) == {"zone": "UTC"}


def test_a_day_is_picked_as_the_local_clock_counts_it(client, open_page, url):
    client.add("s", y=np.arange(96.0), time=MARCH + 3600 * np.arange(96))
    page = open_page(timezone_id="Europe/Berlin")
    page.goto(f"{url}?stream=s&last=1000")
    page.fill("[name=day]", "2024-03-31")
    fact(page, "Samples", "23")
    edges = {"start": "2024-03-30T23:00:00Z", "end": "2024-03-31T22:00:00Z"}
    assert address(page) == {"stream": "s", **edges}
    page.reload()
    assert page.input_value("[name=day]") == "2024-03-31"
    page.focus("[name=day]")
    page.keyboard.type("0401")
    fact(page, "Samples", "24")
    page.go_back()
    fact(page, "Samples", "96")
    assert page.input_value("[name=day]") == ""


@pytest.mark.parametrize("device", [{}, PHONE], ids=["mouse", "touch"])
def test_dragging_picks_a_span_that_stays_with_its_stream(client, open_page, url, device):
    for name in "st":
        add_hourly(client, name, np.arange(500.0))
    page = open_page(**device)
    page.goto(f"{url}?stream=s")
    see(page, "#drag-hint", "Drag across")
    drag(page, "#fit-chart", 0.2, 0.4)
    see(page, "[name=last]:has(option:checked.extra)", "chosen range")
    picked = client.fit("s", start=address(page)["start"], end=address(page)["end"])
    assert 125 < picked.n < 140  # the axis also holds a forecast
    fact(page, "Samples", str(picked.n))
    page.click("#clear")
    fact(page, "Samples", "500")
    page.go_back()
    page.click("#back")
    page.click("[data-stream=t] a")
    fact(page, "Samples", "500")
    assert address(page) == {"stream": "t"}


def test_a_short_drag_in_old_history_snaps_to_what_can_be_shown(client, page, url):
    client.configure("s", keep=100)
    times = MARCH + 600 * np.arange(100_000)
    client.add("s", y=np.sin(times / 1e5), time=times)
    page.goto(f"{url}?stream=s&start={MARCH}&end={MARCH + 86_400 * 40}")
    see(page, "#keys", "means of older samples")
    drag(page, "#fit-chart", 0.503, 0.513)
    see(page, "#guidance", "the nearest span that can be shown")
    with pytest.raises(livefit.Refused):
        client.fit("s", start=address(page)["start"], end=address(page)["end"])
    assert page.is_visible("#fit-chart canvas") and page.is_hidden("#problem")
    page.check("[name=robust]")
    see(page, "#guidance", "This is the ordinary fit")


@pytest.mark.parametrize("device", [{}, PHONE], ids=["mouse", "touch"])
def test_a_point_tells_its_time_and_values(client, open_page, url, device):
    client.configure("s", unit="V")
    client.add("s", {"raw": [0, 5, 10]}, [0, 5, 10], time=[MARCH, MARCH + 60, MARCH + 90])
    page = open_page(timezone_id="America/New_York", **device)
    page.goto(f"{url}?stream=s")
    (page.touchscreen.tap if device else page.mouse.move)(*place_of(page, "#fit-chart", 0.5))
    see(page, "#fit-chart .tip", "y 5 V")
    said = page.locator("#fit-chart .tip p").all_text_contents()
    assert said[:2] == ["2024-03-29 20:01:00 EDT", "raw 5"]
    page.click("h1")
    assert page.is_hidden("#fit-chart .tip")


def test_the_robust_fit_marks_its_outliers(client, page, url):
    x = np.arange(200.0)
    y = 2 * x + np.random.default_rng(0).uniform(-1, 1, 200) + 300 * (x > 196)
    client.add("s", x, y)
    page.goto(f"{url}?stream=s")
    fact(page, "Slope", f"{client.fit('s').slope:.5g}")
    assert pixels_of(page, "#fit-chart", "bad") == 0
    page.check("[name=robust]")
    fact(page, "Slope", f"{client.fit('s', robust=True).slope:.5g}")
    see(page, "#keys", "3 outliers")
    assert pixels_of(page, "#fit-chart", "bad") > 0


def test_a_trend_is_drawn_with_its_forecast_limits_baseline_and_breaks(client, page, url):
    noise = np.random.default_rng(0).normal(0, 0.5, 300)
    add_hourly(client, "tank", np.r_[np.full(200, 90), np.linspace(90, 40, 100)] + noise)
    now = time.time()
    client.configure("tank", floor=10, ceiling=5000, baseline=[now - 1e6, now - 6e5], unit="L")
    page.goto(f"{url}?stream=tank")
    for key in ("range of the forecast", "floor 10 L", "5000 L, above the", "baseline", "a break"):
        see(page, "#keys", key)
    fact(page, "Reaches 10 L", "days")
    fact(page, "r", f"{client.fit('tank').r:.4g}")
    assert pixels_of(page, "#fit-chart", "path") > 50 < pixels_of(page, "#fit-chart", "bad")
    assert pixels_of(page, "#fit-chart", "good") > 20_000
    assert pixels_of(page, "#fit-chart", "faint", in_one_column=True) > 100


def test_a_relation_shows_over_time_where_it_left_its_baseline(client, page, url):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    client.configure("probe", baseline=[MARCH, MARCH + 6000])
    y = x + noise / 20 + (np.arange(400) >= 300)
    client.add("probe", x, y, time=MARCH + 60 * np.arange(400))
    page.goto(f"{url}?stream=probe&zone=UTC")
    see(page, "#drift-keys", "a break at 2024-03-30 05:00:00 UTC")
    see(page, "#keys", "fit of the baseline")
    drag(page, "#drift-chart", 0.8, 0.99)
    see(page, "#drift-keys", "baseline, outside this span")
    assert float(page.text_content("#coefficients td + td")) == pytest.approx(1, abs=0.02)


def test_the_coefficients_follow_the_unit_of_time(client, page, url):
    add_ramps(client, "tank", [100, 90, 80])
    page.goto(f"{url}?stream=tank")
    see(page, "#coefficients tr:has-text('slope per hour')", "-10")
    page.select_option("[name=per]", "1d")
    see(page, "#coefficients tr:has-text('slope per 1d')", "-240")


@pytest.mark.parametrize(
    ("locale", "ambiguous", "plain"), [("de-DE", "1.500", "1,500"), ("en-US", "1,500", "1.500")]
)
def test_a_threshold_is_read_as_meant_or_questioned(
    client, open_page, url, locale, ambiguous, plain
):
    add_ramps(client, "tank", [100, 90, 80])
    page = open_page(locale=locale)
    page.goto(f"{url}?stream=tank")
    field = page.locator("[name=crossing]")
    for typed, level in {"10,5": "10.5", "10.25": "10.25", " −3,5 ": "-3.5", plain: "1.5"}.items():
        field.clear()
        field.press_sequentially(typed)
        fact(page, f"Reaches {level}", "h")
        assert field.input_value() == typed
    for typed, message in {"10 L": "not a number", ambiguous: "two ways", "1,2,3": "not a"}.items():
        field.clear()
        field.press_sequentially(typed)
        see(page, "#threshold-problem", message)
        assert "crossing" not in address(page) and field.input_value() == typed


def test_a_stream_with_little_to_show_names_a_next_step(client, page, url):
    client.add("one", y=1.0, time=MARCH)
    client.add("still", [1, 1, 1], [1, 2, 4])
    add_hourly(client, "flat", [5, 5, 5, 5])
    for query, words in {
        "one": "more than 1 sample. Keep this page open",
        "flat&last=1": "Set “Span” to a longer one",
        "one&last=1h": "“Up to” to the newest sample",
        "one&start=1&end=2000-01-01T00:00": "press “Zoom out”",
        "flat": "The line is flat",
        "still": "Send one with another x",
    }.items():
        page.goto(f"{url}?stream={query}")
        see(page, "#guidance", words)


def test_a_dropped_or_mistyped_stream_leads_to_a_search(client, page, url):
    client.add(["Tank", "tank"], y=[1.0, 2.0])
    page.goto(f"{url}?stream=tank")
    see(page, "h1", "tank")
    client.drop("tank")
    see(page, "#problem", "It may have been dropped")
    assert page.is_hidden("#stream")
    page.click("text=Search for it")
    see(page, "#streams", "Tank")


def test_the_chart_the_samples_and_the_fit_can_be_saved(client, page, url, tmp_path):
    x = np.random.default_rng(0).normal(size=50)
    client.add("a/b", {"=1+1": x}, x / 3, time=MARCH + np.arange(50) / 4)
    page.goto(f"{url}?stream=a/b&last=20")
    fact(page, "Samples", "20")
    for kind in ("png", "csv", "json"):
        with page.expect_download() as download:
            page.click(f"#{kind}")
        assert download.value.suggested_filename == f"a-b.{kind}"
        download.value.save_as(tmp_path / f"saved.{kind}")
    picture = matplotlib.image.imread(tmp_path / "saved.png")
    assert picture.shape[1] > 1000 and (np.ptp(picture[..., :3], axis=2) > 0.5).sum() > 1000
    fit = livefit.Fit.from_json((tmp_path / "saved.json").read_text())
    assert (fit.n, fit.coef) == (20, client.fit("a/b", last=20).coef)
    header, *rows = csv.reader((tmp_path / "saved.csv").read_text("utf-8-sig").splitlines())
    assert header == ["time", "'=1+1", "y"] and rows[0][0] == "2024-03-30T00:00:07.500Z"
    mapping = "--stream", "copy", "--time", "time", "--x", "=1+1", "--y", "y"
    assert command(client, "feed", tmp_path / "saved.csv", *mapping).exit_code == 0
    assert list(client.samples("copy")) == list(client.samples("a/b", last=20))
