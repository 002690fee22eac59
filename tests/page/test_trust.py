"""The page says "live" only when it is."""

import re
import resource
import signal
import subprocess

import numpy as np
import pytest
from browsing import PHONE, see

import livefit
from daemons import LIVEFIT, Daemon, free_port
from livefitd.views.serving import serving
from livefitd.web.app import make_app
from viewing import add_hourly, daemon_at

pytestmark = pytest.mark.integration

UNLIMITED = resource.RLIM_INFINITY


def is_in_sight(page, selector):
    box = page.locator(selector).bounding_box()
    return 0 <= box["y"] <= page.viewport_size["height"] - box["height"]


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


def test_a_stalled_server_is_noticed_wherever_the_reader_has_scrolled(browser, client):
    client.add([f"s/{at}" for at in range(100)], y=np.ones(100))
    client.flush()
    command = [*LIVEFIT, "web", "--port", "0", "--endpoint", client.endpoint]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as web,
        browser.new_page(**PHONE) as page,
    ):
        try:
            page.goto(re.search(r"http\S+", web.stdout.readline())[0])
            page.locator("#streams tr:last-child").scroll_into_view_if_needed()
            web.send_signal(signal.SIGSTOP)
            for _ in range(60):  # each starts another request, which must not hide the stall
                if page.text_content("#state") == "live":
                    page.evaluate("() => dispatchEvent(new Event('moved'))")
                    page.wait_for_timeout(500)
            assert page.text_content("#state") == "stalled"
            see(page, "#problem", "What you see is from 20")
            assert page.evaluate("() => scrollY") > 1000
            assert is_in_sight(page, "#state") and is_in_sight(page, "#problem")
            web.send_signal(signal.SIGCONT)
            see(page, "#state", "live")
            assert page.is_hidden("#problem")
        finally:
            web.kill()


@pytest.mark.parametrize("view", ["", "?stream=s"])
def test_a_daemon_that_cannot_write_is_not_called_live(browser, tmp_path, view):
    with (
        Daemon(tmp_path) as daemon,
        daemon.client() as sensor,
        daemon.client() as viewer,
        serving(make_app(viewer), 0) as url,
        browser.new_page(**PHONE) as page,
    ):
        add_hourly(sensor, "s", [1, 2, 3])
        page.goto(url + view)
        see(page, "#state", "live")
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, UNLIMITED))
        sensor.add("s", y=4.0)
        see(page, "#problem", "cannot write to its disk")
        assert page.text_content("#state") == "daemon unhealthy"
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
        see(page, "#state", "live")
