import pytest

from livefitd.views.serving import serving
from livefitd.web.app import make_app
from viewing import program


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
def open_page(browser, url):
    """Fails a test that logs to the console, or loads anything from elsewhere."""
    pages, faults = [], []

    def note_error(message):
        is_unknown_stream = "404" in message.text and "/api/stream?" in message.location["url"]
        if message.type == "error" and not is_unknown_stream:
            faults.append(message.text)

    def open_page(**options):
        pages.append(page := browser.new_page(**{"timezone_id": "Europe/Lisbon"} | options))
        page.on("console", note_error)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def page(open_page):
    return open_page()
