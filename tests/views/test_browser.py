"""The page in headless Chromium."""

import math
import time
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from viewing import ODD_NAME, add_hourly, add_ramps, daemon_at, program

import livefit
from daemons import free_port
from livefit.results.display import printable
from livefitd.web.app import make_app
from livefitd.web.serving import serving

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


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def url(client):
    with serving(make_app(client), 0) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """Fails a test that logs to the console, or loads anything from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def see(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def address(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def test_a_new_sample_moves_the_line_within_a_second(client, page, url):
    client.add("oven", [0, 1, 2, 3], [-1, 0.7, 0.9, 2.1])
    page.goto(f"{url}?stream=oven")
    page.wait_for_function(f"() => ({LINE_RISES})() === true")
    began = time.monotonic()
    client.add("oven", 4.0, -20.0)
    page.wait_for_function(f"() => ({LINE_RISES})() === false")
    assert time.monotonic() - began < 1
    see(page, "#facts dd", "-3.66")


def test_ten_thousand_streams_are_searched_sorted_and_paged(client, page, url):
    names = [f"s/{number:04}" for number in range(10_000)]
    client.add(names * 2, [0] * 10_000 + [1] * 10_000, [0] * 10_000 + list(range(10_000)))
    page.goto(url)
    see(page, "#count", "of 10,000")
    page.click("[data-sort=slope] a")
    page.wait_for_selector("[data-sort=slope][aria-sort=ascending]")
    page.click("[data-sort=slope] a")
    see(page, "#streams tr:first-child", "s/9999")
    page.click("#next")
    see(page, "#streams tr:first-child", "s/9899")
    page.locator("[name=search]").press_sequentially("123")
    see(page, "#count", "of 20")
    assert address(page) == {"sort": "-slope", "search": "123"}
    page.click("#streams tr:first-child a")
    see(page, "h1", "s/9123")
    page.go_back()
    see(page, "#count", "of 20")


def test_a_forecast_is_in_the_address(client, page, url):
    add_ramps(client, "tank", [30, 20, 10], [100, 90, 80])
    page.goto(f"{url}?stream=tank")
    see(page, "h1", "tank")
    page.locator("[name=crossing]").press_sequentially("-10.0")
    see(page, "#facts dd", "in 9.0 h")
    assert address(page) == {"stream": "tank", "crossing": "-10.0", "last": "run"}
    page.reload()
    see(page, "#keys", "threshold -10")
    page.select_option("[name=per]", "1d")
    see(page, "#facts dd", "-240/day")
    see(page, "#keys", "range of the forecast")
    page.select_option("[name=side]", "ceiling")
    see(page, "#facts dd", "reached")
    assert address(page)["side"] == "ceiling"


def test_dragging_picks_a_span(client, page, url):
    add_hourly(client, "s", np.arange(500.0))
    page.goto(f"{url}?stream=s")
    see(page, "#facts dd", "500")
    box = page.locator("#fit-chart .u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=5)
    page.mouse.up()
    see(page, "#clear", "From")
    picked = client.fit("s", start=address(page)["start"], end=address(page)["end"])
    assert 120 < picked.n < 135
    see(page, "#facts dd", str(picked.n))
    page.click("#clear")
    see(page, "#facts dd", "500")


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
    see(page, "#empty", "This stream is empty")
    client.add("s", 1.0, 1.0)
    see(page, "#headline", "too few")
    client.add("s", 2.0, 3.0)
    page.wait_for_function(f"() => ({LINE_RISES})() === true")


def test_the_page_says_that_the_daemon_is_away_and_recovers(browser, tmp_path):
    endpoint, page = f"tcp://127.0.0.1:{free_port()}", browser.new_page()
    with livefit.Client(endpoint, timeout=1) as viewer, serving(make_app(viewer), 0) as url:
        with daemon_at(endpoint, tmp_path) as client:
            add_hourly(client, "s", [1, 2, 3])
            page.goto(f"{url}?stream=s")
            see(page, "#state", "live")
        see(page, "#problem", "The daemon is away")
        with daemon_at(endpoint, tmp_path):
            see(page, "#state", "live")
            assert page.is_hidden("#problem")
    see(page, "#problem", "server is away")
    page.close()


def test_a_state_is_a_word_with_its_reason_and_follows_the_limits(client, page, url):
    add_ramps(client, "tank", [100, 90, 80])
    add_ramps(client, "unwatched", [100, 90, 80])
    client.configure("tank", floor=0, warn_within="1d", unit="<img src=x>")
    page.goto(url)
    see(page, "#streams .verdict", "warning reaches its floor of 0 <img src=x> in 8.0 h")
    assert page.is_hidden("#streams tr:last-child .verdict")
    page.click("#streams a")
    see(page, "#verdict", "warning reaches its floor")
    client.configure("tank", floor=85)
    see(page, "#verdict", "critical has reached its floor")
    assert page.locator("main img").count() == 0
