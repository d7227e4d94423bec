"""Signing in to Google from the terminal."""

import json
import os
import queue
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import pytest

from postbell.cli.team.bridge_login import obtain_credentials
from postbell.wire.errors import Invalid


@pytest.fixture
def signing_in(google, tmp_path, monkeypatch):
    """A sign-in that is waiting: the query of the address it printed, its stdin, and its future result."""
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")  # The stand-in has no TLS.
    client = {
        "client_id": "c",
        "client_secret": "s",
        "auth_uri": f"{google.url}/auth",
        "token_uri": f"{google.url}/token",
    }
    (tmp_path / "client.json").write_text(json.dumps({"installed": client}), encoding="utf-8-sig")
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w", buffering=1) as keyboard, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr("sys.stdin", stdin)
        result = pool.submit(obtain_credentials, str(tmp_path / "client.json"), browser=True)
        yield dict(parse_qsl(urlsplit(opened.get(timeout=60)).query)), keyboard, result


@pytest.mark.parametrize("headless", [False, True])
def test_signing_in_gives_credentials_that_open_the_folder(signing_in, drive, google, headless):
    query, keyboard, result = signing_in
    landing = f"{query['redirect_uri']}?state={query['state']}&code=good-code"
    if headless:
        print(landing, file=keyboard)
    else:
        urlopen(landing).close()
    drive.credentials = result.result(60)
    assert drive.backend().connect() == "bridge@example.com"
    assert (query["access_type"], google.grants[1]["refresh_token"]) == ("offline", "granted")
    assert "code_verifier" in google.grants[0]


@pytest.mark.parametrize(("answer", "cause"), [("error=access_denied", "access_denied"), ("code=old", "invalid_grant")])
def test_a_sign_in_that_google_refuses_is_explained(signing_in, answer, cause):
    query, keyboard, result = signing_in
    print(f"{query['redirect_uri']}?state={query['state']}&{answer}", file=keyboard)
    with pytest.raises(Invalid, match=cause):
        result.result(60)


def test_the_answer_to_another_sign_in_is_not_used(signing_in, google):
    query, keyboard, result = signing_in
    urlopen(f"{query['redirect_uri']}?state=another&code=planted").close()
    print(f"{query['redirect_uri']}?state={query['state']}&code=good-code", file=keyboard)
    result.result(60)
    assert [grant["code"] for grant in google.grants] == ["good-code"]


def test_a_file_that_holds_no_usable_credentials_is_explained(tmp_path):
    cases = {"{": "not a JSON", "[]": "no Google credentials", '{"web": {}}': "Web", '{"installed": {}}': "client_id"}
    for content, cause in cases.items():
        (tmp_path / "key.json").write_text(content)
        with pytest.raises(Invalid, match=cause):
            obtain_credentials(str(tmp_path / "key.json"), browser=False)
