"""A real Chromium, signed in, visits another server on the hub's host: an agent's preview, say."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect


@pytest.fixture
def preview():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.received.append(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Preview</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_a_server_on_another_port_gets_nothing_that_it_can_use(hub, page, preview):
    task = hub.owner.send("owner", "The secret plan", f"[Preview]({preview.url})").id
    page.goto(f"/messages/{task}")
    key = page.evaluate("localStorage['postbell key']")
    page.get_by_role("link", name="Preview").click()
    expect(page.get_by_role("heading")).to_have_text("Preview")

    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert key not in "".join(map(str, preview.received))
    cookies = preview.received[0]["Cookie"]
    assert "postbell_session" in cookies
    for cookie in cookies.split("; "):
        assert hub.http("GET", "/v1/me", token=cookie.partition("=")[2]).status == 401
    replayed = {"Cookie": cookies, "Sec-Fetch-Site": "same-origin", "Origin": hub.url}
    assert b"secret plan" not in hub.http("GET", f"/messages/{task}", token="", headers=replayed).body
    assert b"secret plan" in hub.http("GET", f"/messages/{task}?key={key}", token="", headers=replayed).body
    read = "url => fetch(url, {credentials: 'include'}).then(answer => answer.text(), () => 'blocked')"
    assert page.evaluate(read, f"{hub.url}/messages/{task}") == "blocked"

    page.evaluate("url => location.assign(url)", f"{hub.url}/messages/{task}")
    expect(page.get_by_role("heading", name="The secret plan")).to_be_visible()


def test_the_key_stays_out_of_the_address_bar_and_of_downloads(hub, page):
    page.goto("/assign")
    page.get_by_label("To", exact=True).fill("nobody")
    page.get_by_label("Subject").fill("Hello")
    page.get_by_role("button", name="Assign task").click()
    expect(page.locator("#error")).to_be_visible()
    expect(page).to_have_url("/assign")

    with page.expect_download() as typed_in:
        page.goto(f"/attachments/{hub.owner.attach('résumé 1.bin', bytes(range(256))).id}")
    assert Path(typed_in.value.path()).read_bytes() == bytes(range(256))
    page.goto("/audit")
    with page.expect_download() as clicked:
        page.get_by_role("link", name="Export CSV").click()
    assert (clicked.value.suggested_filename, clicked.value.url[:5]) == ("postbell-audit.csv", "blob:")


def test_a_browser_that_has_lost_its_key_signs_in_again(hub, page):
    page.goto("/healthz")  # A live page would notice the loss and leave by itself, racing the next step.
    page.evaluate("localStorage.clear()")
    page.goto("/mail")
    expect(page).to_have_url("/login?next=%2Fmail")
    page.goto(hub.owner.logins.link().url)
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
