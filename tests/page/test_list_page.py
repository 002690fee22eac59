"""The list of streams, in Chromium."""

import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from browsing import PHONE, address, column, see

from viewing import add_hourly, add_ramps

pytestmark = pytest.mark.integration


def names_on(page):
    return page.eval_on_selector_all("#streams tr", "rows => rows.map(row => row.dataset.stream)")


def add_batteries(client, count):
    """Returns their names in the order in which they reach 0."""
    rng, names = np.random.default_rng(0), np.array([f"battery/{at}" for at in range(count)])
    hours, rates = rng.permutation(20 * 1.01 ** np.arange(count)), rng.uniform(0.05, 1, count)
    for age in range(24, -1, -1):
        client.add(names, y=rates * (hours + age), time=round(time.time()) - 3600 * age)
    client.flush()
    return names[np.argsort(hours)].tolist()


def test_a_threshold_shows_which_batteries_run_out_first(client, open_page, url):
    soonest, page = add_batteries(client, 500)[:10], open_page(locale="de-DE")
    page.goto(f"{url}?crossing=0&sort=crossing")
    see(page, "#count", "of 500")
    assert names_on(page)[:10] == soonest and column(page, "left")[0] == "20.0 h"
    page.goto(url)
    see(page, "#counts", "500 with no limits")
    page.locator("[name=crossing]").press_sequentially("0,001")
    see(page, "#streams tr:first-child", "reaches 0.001 in")
    assert names_on(page)[:10] == soonest
    page.click("#streams a")
    see(page, "#facts", "Reaches 0.001")


def test_the_worst_come_first_with_their_figures_and_counts(client, page, url):
    client.configure("tank/*", floor=10, warn_within="12h", unit="L")
    for name, levels in {"a": [50, 60, 70], "b": [100, 90, 80], "c": [25, 15, 5]}.items():
        add_ramps(client, f"tank/{name}", levels)
    add_ramps(client, "tank/d", [60, 50, 40])
    add_ramps(client, "free", [1, 2, 3])
    page.goto(url)
    see(page, "#count", "5 streams")
    assert names_on(page) == ["tank/c", "tank/d", "tank/b", "tank/a", "free"]
    assert column(page, "state") == ["critical", "warning", "warning", "ok", "no limits"]
    assert column(page, "value") == ["5 L", "40 L", "80 L", "70 L", "3"]
    assert column(page, "left") == ["reached", "3.0 h", "7.0 h", "not heading there", "-"]
    counts = page.locator("#counts a:visible").all_text_contents()
    assert counts == ["1 critical", "2 warning", "1 ok", "1 with no limits"]
    for name, ends in {
        "tank/c": ("0.0,0.0", "100.0,24.0"),
        "free": ("0.0,24.0", "100.0,0.0"),
    }.items():
        first, *_, last = page.get_attribute(f"[data-stream='{name}'] polyline", "points").split()
        assert (first, last) == ends
    page.click("text=2 warning")
    see(page, "#count", "2 matches among 5 streams")
    assert names_on(page) == ["tank/d", "tank/b"]


def test_search_forgives_and_counts_and_names_sort_by_their_numbers(client, page, url):
    names = ["battery/2", "battery/10", "battery/42", "battery/421", "Cafe\u0301", "Straße"]
    client.add(names, y=np.ones(len(names)))
    page.goto(url)
    see(page, "#count", "6 streams")
    assert names_on(page) == names
    for typed, found in {
        " Battery/42 ": ["battery/42", "battery/421"],
        "CAF\xc9": ["Cafe\u0301"],
        "B*2": ["battery/2", "battery/42"],
        "strasse": ["Straße"],
        "\uff14\uff12\u3000": ["battery/42", "battery/421"],
    }.items():
        page.fill("[name=search]", typed)
        see(page, "#count", f"{len(found)} match")
        assert names_on(page) == found
    page.fill("[name=search]", "pump")
    see(page, "#count", "No match among 6 streams")


@pytest.mark.parametrize("level", [50.5, 1000], ids=["down the page", "off the page"])
def test_the_focused_row_stays_its_stream_as_the_order_changes(client, page, url, level):
    client.add([f"s/{at}" for at in range(150)], y=np.arange(150.0), time=1e9)
    page.goto(f"{url}?sort=value")
    page.focus("[data-stream='s/0'] a")
    client.drop("s/149")
    see(page, "#count", "of 149")
    client.add("s/0", y=np.full(20, level), time=1e9 + 1 + np.arange(20))
    see(page, "#streams tr:first-child", "s/1")
    assert names_on(page).index("s/0") == min(int(level), 100)
    page.keyboard.press("Enter")
    see(page, "h1", "s/0")


def test_rows_wait_under_a_moving_pointer(client, page, url):
    client.add(["a", "b"], y=[1.0, 2.0], time=1e9)
    page.clock.install()
    page.goto(f"{url}?sort=value")
    see(page, "#count", "2 streams")
    page.clock.pause_at(time.time() + 1)
    page.hover("[data-stream=a] a")
    client.add("a", y=np.full(20, 9.0), time=1e9 + 1 + np.arange(20))
    client.flush()
    page.evaluate("() => dispatchEvent(new Event('moved'))")
    see(page, "[data-stream=a] .value", "9")
    assert names_on(page) == ["a", "b"]
    page.clock.resume()
    page.wait_for_selector("[data-stream=b]:first-child")


@pytest.mark.parametrize("way_back", ["browser", "link"])
def test_going_back_returns_to_the_same_place(client, page, url, way_back):
    add_batteries(client, 150)
    page.goto(f"{url}?search=bat")
    link = page.locator("[data-stream='battery/70'] a")
    link.scroll_into_view_if_needed()
    scrolled = page.evaluate("() => scrollY")
    link.click()
    see(page, "h1", "battery/70")
    assert page.evaluate("() => scrollY") == 0 < scrolled
    page.go_back() if way_back == "browser" else page.click("#back")
    link.wait_for()
    assert (page.evaluate("() => scrollY"), address(page)) == (scrolled, {"search": "bat"})
    assert page.evaluate("() => document.activeElement.textContent") == "battery/70"


def test_next_is_near_by_keyboard_and_large_on_a_phone(client, open_page, url):
    add_batteries(client, 150)
    page = open_page(**PHONE)
    page.goto(url)
    see(page, "#count", "1\N{EN DASH}100 of 150")
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("() => document.activeElement.id") == "next":
            break
    box = page.locator("#next").bounding_box()
    assert min(box["width"], box["height"]) >= 44 and box["y"] < PHONE["viewport"]["height"]
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    page.keyboard.press("Enter")
    see(page, "#count", "101\N{EN DASH}150 of 150")
    page.tap("footer a:visible")
    see(page, "#count", "1\N{EN DASH}100 of 150")
    assert page.evaluate("() => scrollY") == 0


def test_spaces_show_as_themselves_and_names_that_differ_in_them_look_different(client, page, url):
    names = ["a b", "a  b", "a b ", " a b", "a\xa0b", "a\u3000b", "a\u2009b", "a\u202fb"]
    client.add(names, y=np.ones(len(names)))
    page.goto(url)
    see(page, "#count", "8 streams")
    links = page.locator("#streams a")
    assert sorted(links.all_text_contents()) == sorted(names)
    pictures = set()
    for name in names:  # each in the same place, so that only the name can differ
        page.goto(f"{url}?{urlencode({'stream': name})}")
        pictures.add(page.locator("h1").screenshot())
    assert len(pictures) == len(names)


def test_the_automatic_unit_suits_the_data(client, page, url):
    add_hourly(client, "slow", 100 - np.arange(200) / 24)
    page.goto(url)
    see(page, "#streams .slope", "-1/day")


def test_the_empty_page_has_a_command_that_works(open_page, url):
    page = open_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(url)
    page.click("#copy")
    copied = page.evaluate("() => navigator.clipboard.readText()")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert "--endpoint" in copied
    subprocess.run(["sh", "-c", copied], check=True, env=os.environ | {"PATH": path})
    see(page, "#streams", "first")
    assert page.is_hidden("#welcome")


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
    see(page, "#count", "20 matches")
    assert address(page) == {"sort": "-slope", "search": "123"}
    page.click("#streams tr:first-child a")
    see(page, "h1", "s/9123")
    page.go_back()
    see(page, "#count", "20 matches")


def test_a_state_is_a_word_with_its_reason_and_follows_the_limits(client, page, url):
    add_ramps(client, "tank", [100, 90, 80])
    add_ramps(client, "unwatched", [100, 90, 80])
    client.configure("tank", floor=0, warn_within="1d", unit="<img src=x>")
    page.goto(url)
    see(page, "#streams [data-state=warning]", "reaches its floor of 0 <img src=x> in 8.0 h")
    assert column(page, "state") == ["warning", "no limits"]
    page.click("#streams a")
    see(page, "#verdict", "warning reaches its floor")
    client.configure("tank", floor=85)
    see(page, "#verdict", "critical has reached its floor")
    assert page.locator("main img").count() == 0


def test_going_back_from_the_next_page_returns_to_the_same_place(client, page, url):
    add_batteries(client, 150)
    page.goto(url)
    page.click("footer a:visible")
    see(page, "#count", "101")
    assert page.evaluate("() => [scrollY, document.activeElement.textContent]") == [0, "Previous"]
    page.go_back()
    page.wait_for_function("() => scrollY > 2000")


def test_a_focused_row_leaves_a_list_that_it_no_longer_matches(client, page, url):
    client.configure("*", floor=5)
    client.add(["a", "b"], y=[1.0, 2.0])
    page.goto(f"{url}?state=critical")
    page.focus("[data-stream=a] a")
    client.configure("a", floor=0)
    see(page, "#count", "1 match")
    page.wait_for_selector("[data-stream=a]", state="detached")
    assert page.evaluate("() => document.activeElement.tagName") == "BODY"
