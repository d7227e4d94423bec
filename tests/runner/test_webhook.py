import time

import pytest
from standardwebhooks import Webhook

from tests.runner.bench import TOKEN
from tests.runner.receiver import SECRET, receiving, status, webhook


def test_a_ring_is_signed_and_holds_only_ids_and_counts(turn, monkeypatch):
    monkeypatch.setenv("LI_HOOK", SECRET)
    with receiving() as receiver:
        ending = turn(webhook(receiver.url, 'secret_env = "LI_HOOK"'))
    [(path, headers, body)] = receiver.calls
    ring = Webhook(SECRET).verify(body, headers)
    assert (ending.outcome, path, ring["type"]) == ("succeeded", "/ring?key=hush", "postbell.ring")
    assert ring["data"] == {"agent": "li", "run": "r1", "messages": ["k7f2q"], "count": 1}
    assert TOKEN not in repr(receiver.calls)
    assert "hush" not in repr(ending)


def test_a_redirect_is_not_followed(turn):
    with receiving() as elsewhere, receiving(status(307, location=elsewhere.url)) as receiver:
        ending = turn(webhook(receiver.url))
    assert (ending.outcome, elsewhere.calls) == ("failed", [])
    assert "Redirects are not followed" in ending.note


def test_only_the_start_of_a_huge_refusal_is_read(turn):
    with receiving(status(500, b"x" * 5_000_000)) as receiver:
        ending = turn(webhook(receiver.url))
    assert "answered 500" in ending.note
    assert 0 < ending.output.count("x") <= 2000


def test_an_answer_that_drips_is_cut_off(turn):
    def drip(handler):
        while True:
            handler.wfile.write(b"H")
            time.sleep(0.05)

    with receiving(drip) as receiver:
        assert turn(webhook(receiver.url), max_run_secs=1).outcome == "timed_out"


def test_an_endpoint_that_is_down_fails_the_run(turn, closed_url):
    assert "cannot be reached" in turn(webhook(closed_url)).note


@pytest.mark.parametrize(("secret", "flaw"), [('secret_env = "UNSET_HOOK"', "not set"), ('secret = "a b!"', "base64")])
def test_nothing_is_sent_unsigned(turn, secret, flaw):
    with receiving() as receiver:
        assert flaw in turn(webhook(receiver.url, secret)).note
    assert receiver.calls == []
