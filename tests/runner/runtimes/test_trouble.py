"""How each runtime's ways of failing are read, and what becomes of its conversation."""

import json
import time
from datetime import datetime

import pytest

from postbell.runner.runtimes import openclaw, vendor
from postbell.runner.runtimes.result_file import read_result
from postbell.runner.runtimes.trouble import classify, stated_reset
from postbell.runner.turn import run_turn
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from tests.runner.bench import agent, order
from tests.runner.runtimes import shapes
from tests.runner.runtimes.shapes import answered, codex_failed, failed, gemini_failed, opencode_failed, opened

CODEX_LIMIT = "You\N{RIGHT SINGLE QUOTATION MARK}ve hit your usage limit. Upgrade to Pro (…) or try again at 11:23 PM."
CLAW_401 = "⚠️ p/m request failed (authentication failed, HTTP 401). Re-authenticate the provider and try again."
WORKS = {"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash"}]}}


def play(runtime, *events, exit_code=1, stderr=""):
    runtime.launch()
    for event in events:
        runtime.read(event if isinstance(event, str) else json.dumps(event))
    return runtime.finish(exit_code, stderr)


def resumes(turn):
    argv = turn("claude").launch().argv
    return argv[argv.index("--resume") + 1] if "--resume" in argv else None


@pytest.mark.parametrize(
    ("runtime", "said", "stderr", "trouble", "fix"),
    [
        ("claude", shapes.LIMITED, "", "limited", None),
        ("codex", codex_failed(CODEX_LIMIT), "", "limited", None),
        (
            "gemini",
            gemini_failed("[API Error: You have exhausted your daily quota on this model.]"),
            "",
            "limited",
            None,
        ),
        ("opencode", opencode_failed("Slow down", 429), "", "limited", None),
        ("claude", failed("Failed to authenticate. API Error: 401 …"), "", "signed_out", "claude auth login"),
        ("claude", shapes.NOT_LOGGED_IN, "", "signed_out", "claude auth login"),
        ("claude", failed("Credit balance is too low", 400), "", "signed_out", "Add credit"),
        ("codex", codex_failed("unexpected status 401 Unauthorized: …"), "", "signed_out", "codex login"),
        ("codex", codex_failed("Quota exceeded. Check your plan and billing details."), "", "signed_out", "Add credit"),
        ("gemini", gemini_failed("[API Error: API key expired. …]"), "", "signed_out", "API key"),
        ("gemini", "", "Invalid auth method selected.", "signed_out", "`gemini`"),
        ("opencode", opencode_failed("…", 401), "", "signed_out", "opencode auth login"),
        ("openclaw", CLAW_401, "", "signed_out", "openclaw models auth"),
        ("openclaw", "", CLAW_401, "signed_out", "openclaw models auth"),
        ("openclaw", {"payloads": [{"text": CLAW_401}]}, "", "signed_out", "openclaw models auth"),
        ("claude", failed("API Error: 529 Overloaded", 529), "", "outage", None),
        ("claude", failed("API Error: Unable to connect to API (ECONNREFUSED)"), "", "outage", None),
        ("codex", codex_failed("stream disconnected before completion"), "", "outage", None),
        ("claude", failed("API Error: 400 tools.3: `rate_limit` is no field", 400), "", None, None),
        ("claude", shapes.TURN_CAP, "", None, None),
    ],
)
def test_a_clis_own_error_says_what_is_to_blame(turn, runtime, said, stderr, trouble, fix):
    result = play(turn(runtime), said, stderr=stderr)
    assert (result.trouble, bool(result.error), result.again) == (trouble, True, False)
    assert fix is None or fix in result.note


def test_claudes_limit_ends_when_it_says(turn):
    result = play(turn("claude"), shapes.limit(1798327360), shapes.LIMITED)
    assert result.retry_at.timestamp() == 1798327360
    assert play(turn("claude"), shapes.limit(1), shapes.LIMITED).retry_at is None


@pytest.mark.parametrize(
    ("now", "said", "reset"),
    [
        ("2027-01-15T20:00+09:00", CODEX_LIMIT, "2027-01-15T23:23+09:00"),
        ("2027-01-15T23:23:40+09:00", CODEX_LIMIT, "2027-01-15T23:23+09:00"),
        ("2027-01-15T23:40+09:00", CODEX_LIMIT, "2027-01-16T23:23+09:00"),
        ("2027-01-15T23:40+09:00", "or try again at Jan 21st, 2027 12:05 AM.", "2027-01-21T00:05+09:00"),
        ("2027-01-15T20:00Z", "Please try again in 1h2m3s.", "2027-01-15T21:02:03Z"),
        ("2027-01-15T20:00Z", "Try again in 2 days 5 minutes.", "2027-01-17T20:05Z"),
        ("2027-01-15T20:00Z", "Please wait and try again later", None),
        ("2027-01-15T20:00Z", "try again at 25:61 PM", None),
    ],
)
def test_a_reset_in_words_is_read_in_the_runners_zone(monkeypatch, now, said, reset):
    try:
        with monkeypatch.context() as zone:
            zone.setenv("TZ", "JST-9")
            time.tzset()
            assert stated_reset(said, datetime.fromisoformat(now)) == (reset and datetime.fromisoformat(reset))
    finally:
        time.tzset()


def test_what_the_model_or_a_tool_says_classifies_nothing(turn):
    talk = "We hit a rate limit: HTTP 429, then 401 Unauthorized."
    tool = {"type": "user", "message": {"content": [{"type": "tool_result", "content": talk}]}}
    allowed = shapes.limit(1798327360, "allowed", overageStatus="rejected")
    healthy = play(turn("claude"), opened("c1"), allowed, tool, answered(talk), exit_code=0)
    crashed = play(turn("claude"), opened("c1"), allowed, WORKS, tool, stderr=talk)
    assert [(one.trouble, one.retry_at) for one in (healthy, crashed)] == [(None, None)] * 2
    assert healthy.error is None


@pytest.mark.parametrize(
    ("runtime", "text"),
    [
        (
            "opencode",
            """echo 'level=ERROR message="stream error" e="AI_APICallError: Rate limit reached"' >&2; sleep 60""",
        ),
        ("openclaw", "while :; do echo '[agent] error: 429 Rate limit reached; retrying' >&2; sleep 0.05; done"),
    ],
)
def test_a_cli_that_sits_out_a_limit_by_itself_is_ended(tmp_path, monkeypatch, closed_url, runtime, text):
    monkeypatch.setattr(vendor, "STALL_SECS", 0.1)
    monkeypatch.setattr(openclaw, "RETRYING_SECS", 0.2)
    program = shapes.script(tmp_path / "cli", text)
    config = agent(tmp_path / "agents", f'[main]\nruntime = "{runtime}"\nprogram = "{program}"')
    ending = run_turn(config, order(max_run_secs=30), closed_url, tmp_path / "home")
    assert (ending.outcome, "Rate limit reached" in ending.note) == ("limited", True)


def test_opencode_is_left_alone_once_its_retry_works(turn, monkeypatch):
    monkeypatch.setattr(vendor, "STALL_SECS", 0)
    runtime = turn("opencode")
    runtime.launch()
    runtime.read_error('message="stream error" error="AI_APICallError: Rate limit reached"')
    assert runtime.overstays
    runtime.read('{"type": "step_start"}')
    assert not runtime.overstays


@pytest.mark.parametrize(
    ("events", "exit_code"),
    [
        ([opened("old"), shapes.OVERFLOW], 1),
        ([opened("old"), shapes.EMPTY], 0),
        ([shapes.GONE], 0),
        ([shapes.GONE], 1),
        ([opened("old"), shapes.REFUSED], 1),
    ],
    ids=["overflowed", "empty", "gone with 0", "gone with 1", "refused"],
)
def test_a_resume_that_the_model_never_answers_gives_way_to_a_new_conversation(turn, events, exit_code):
    play(turn("claude"), opened("old"), answered(), exit_code=0)
    runtime = turn("claude")
    assert play(runtime, *events, exit_code=exit_code).again
    assert "--resume" not in runtime.launch().argv
    assert play(runtime, opened("new"), answered(), exit_code=0).error is None
    assert resumes(turn) == "new"


@pytest.mark.parametrize(("error", "kept"), [(shapes.REFUSED, "old"), (shapes.OVERFLOW, None)])
def test_if_a_new_conversation_fails_too_the_task_is_blamed_and_only_a_full_one_is_lost(turn, error, kept):
    play(turn("claude"), opened("old"), answered(), exit_code=0)
    runtime = turn("claude")
    results = [play(runtime, opened(name), error) for name in ("old", "new")]
    assert (results[1].trouble, results[1].again, resumes(turn)) == (None, False, kept)


def test_a_turn_that_has_acted_is_never_repeated_within_its_run(turn):
    play(turn("claude"), opened("old"), answered(), exit_code=0)
    result = play(turn("claude"), opened("old"), WORKS, shapes.OVERFLOW)
    assert (result.trouble, result.again, resumes(turn)) == ("conversation", False, None)


@pytest.mark.parametrize(("error", "kept"), [(shapes.REFUSED, None), (shapes.TURN_CAP, "c1"), (shapes.LIMITED, "c1")])
def test_two_unexplained_failures_end_a_conversation_and_explained_ones_do_not(turn, error, kept):
    for expected in ("c1", kept):
        play(turn("claude"), opened("c1"), WORKS, error)
        assert resumes(turn) == expected


@pytest.mark.parametrize(
    ("error", "trouble"),
    [
        ("http://m/v1 answered 429 (slow down). Check the account's quota, or tick less often.", "limited"),
        ("http://m/v1 answered 429 (insufficient_quota).", "signed_out"),
        ("http://m/v1 answered 401. Check the key.", "signed_out"),
        ("No model answered at http://m:429/v1. Start it.", "outage"),
        ("The webhook at example.com:500 answered 404.", None),
        ("required MCP servers failed to initialize: HTTP 401", None),
        ("The webhook at example.com answered 503.", "outage"),
    ],
)
def test_the_built_in_loop_and_webhooks_are_judged_alike(error, trouble):
    assert classify(error) == trouble


@pytest.mark.parametrize(
    ("written", "usage", "complaint"),
    [
        ('\ufeff{"cost_usd": 0.5, "input_tokens": 7, "retry_at": null}\r\n', Usage(7, 0, 0.5), None),
        ("", Usage(), None),
        ('{"cost_usd": 0.5, "retry_at": "2027-01-15T09:00:00"}', Usage(cost_usd=0.5), "`retry_at` must be"),
        ('{"cost": 1, "output_tokens": 3}', Usage(0, 3), "`cost` is not one of"),
        ('{"cost_usd": -1}', Usage(), "`cost_usd` must be"),
        ("[1]", Usage(), "one JSON object"),
        ("{" + " " * 70_000 + "}", Usage(), "64 KiB"),
    ],
    ids=range(7),
)
def test_a_mistake_in_a_commands_result_is_named_and_the_rest_counts(tmp_path, written, usage, complaint):
    (tmp_path / "result").write_text(written)
    result = read_result(tmp_path / "result")
    assert result.usage == usage
    assert complaint in result.note if complaint else result.note is None


def test_a_fallback_that_names_no_runtime_is_main_with_changes(tmp_path):
    text = 'model = "opus"\n[main]\nruntime = "claude"\nargs = ["-x"]\nmax_run_secs = 9\n'
    config = agent(tmp_path, f'{text}[[fallback]]\nmodel = "haiku"\n[[fallback]]\nruntime = "codex"')
    ways = [(one.main.runtime, one.model, one.main.args, one.main.max_run_secs) for one in map(config.using, range(3))]
    assert ways == [("claude", "opus", ["-x"], 9), ("claude", "haiku", ["-x"], 9), ("codex", None, [], 9)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[fallback]\nruntime = "codex"', "double brackets"),
        ('[[fallback]]\nruntime = "codx"', "Did you mean `codex`"),
        ('[[fallback]]\nruntime = "listen"', "neither have nor be"),
        ('[[fallback]]\nruntime = "command"', "In fallback 1, `fallback.command` is missing"),
        ('[[fallback]]\nmodle = "x"', "Did you mean `model`"),
    ],
)
def test_a_mistake_in_a_fallback_is_named(tmp_path, text, complaint):
    with pytest.raises(Invalid, match=complaint):
        agent(tmp_path, f'[main]\nruntime = "claude"\n{text}')
