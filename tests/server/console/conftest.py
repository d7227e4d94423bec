import shutil
from pathlib import Path

import pytest

from tests.server.console.story import play
from tests.server.console.visitor import Visitor

NOON = 1_800_014_400
# Chromium loads its address bar as web pages for every new window, which takes as much CPU as a test does.
NO_ADDRESS_BAR = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI"
NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]
# The headless shell is the same engine with no browser around it, and takes less than half the CPU.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")


@pytest.fixture
def hub(make_hub):
    """Its clock stands still at noon, so that no test straddles midnight."""
    return make_hub(now=NOON)


@pytest.fixture
def owner(hub):
    return Visitor(hub).sign_in()


@pytest.fixture
def story(hub):
    return play(hub)


# Not for the whole session: Playwright keeps an event loop running in this thread, which other tests would trip over.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, PROGRAMS)), playwright.chromium.executable_path)
        if not Path(program).exists():
            pytest.skip("There is no Chromium: install your system's, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=program, args=[NO_ADDRESS_BAR, *NO_GPU])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium, hub):
    """Home, signed in as the owner, in Tokyo. A script error or a breach of the security policy fails the test."""
    context, complaints = chromium.new_context(base_url=hub.url, timezone_id="Asia/Tokyo"), []
    page = context.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    page.goto(hub.owner.logins.link().url)
    yield page
    context.close()
    assert not complaints
