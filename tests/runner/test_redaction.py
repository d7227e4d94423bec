"""No key of the environment is stored or posted, however it is printed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postbell.runner.redaction import Redactor, Secrets, keys_in
from tests.runner.bench import TOKEN, shell

PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END PRIVATE KEY-----\n"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.integers(0, 160), max_size=8) | st.just(range(160)))
def test_secrets_are_removed_wherever_the_pipe_splits_them(cuts):
    printed = f"a{TOKEN}b, pb_{'x' * 43} and sk-12345678 sk-12345678-longer-sk pb_ sk-".encode()
    heard = []
    pipe = Redactor(Secrets([TOKEN, "sk-12345678", "sk-12345678-longer-sk", "and"]), heard.append)
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        pipe.write(printed[start:end])
    pipe.close()
    assert b"".join(heard) == b"a[redacted]b, [redacted] and [redacted] [redacted] pb_ sk-"


@pytest.mark.parametrize(
    ("name", "value", "private"),
    [
        ("DEEPSEEK_API_KEY", "plain-words-only", "plain-words"),
        ("PGPASSWORD", 'quo"ted\\pässword', "ted"),
        ("db_pass", "hunter2", "hunter2"),
        ("SLACK_WEBHOOK_URL", "https://chat.example.com/services/abc", "services/abc"),
        ("DATABASE_URL", "postgresql://li:op%40n-sesame@db/app", "sesame"),
        ("CACHE_URL", "redis://:tiny@db", "tiny"),
        ("FEED", "https://example.com/feed?api_key=open-sesame&page=1", "sesame"),
        ("OPENAI", "sk-proj-open-sesame", "sesame"),
        ("SHOP", "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "5b4a3928"),
        ("SIGNING_KEY", PEM, "MIIEvQ"),
    ],
)
def test_a_key_is_known_by_its_name_or_its_looks(name, value, private):
    redact = Secrets(keys_in({name: value})).redact
    for printed in (f"{name}={value}", json.dumps(f"{name}={value}"), f"{name}={value}".replace("\n", "\r\n")):
        assert private in printed
        assert private not in redact(printed).replace("[redacted]", "")


def test_ordinary_settings_stay_readable(tmp_path):
    env = {
        "REGION": "eu-central-1",
        "MODEL": "claude-sonnet-4-5-20250929",
        "GIT_AUTHOR_NAME": "Li the agent",
        "GITHUB_SHA": "9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c",
        "SSH_AUTH_SOCK": str(tmp_path),
        "PWD": "/no/longer/there",
        "SITE": "https://example.com:8443/shop",
        "OLLAMA_API_KEY": "ollama",
    }
    printed = " ".join(env.values())
    assert Secrets(keys_in(env)).redact(printed) == printed


def test_a_run_keeps_no_key_in_its_output_note_or_last_text(turn, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "inherited-hush")
    script = "echo $MAIL_KEY in $REGION; echo refused $SHOP_TOKEN $MAIL_KEY >&2; exit 1"
    ending = turn(shell(script) + '[env]\nMAIL_KEY = "written-hush"\nREGION = "eu-central-1"')
    assert "hush" not in repr(ending)
    assert "[redacted] in eu-central-1" in ending.output
    assert ending.note.endswith("refused [redacted] [redacted]")


def test_a_report_keeps_no_key(hub):
    li = hub.agent("li")
    beat = hub.session("li", "heartbeat")
    hub.cli("report", "shop", "401 for inherited-hush", token=beat.token, SHOP_TOKEN="inherited-hush")
    assert [item.subject for item in li.inbox().items] == ["Heartbeat finding (shop): 401 for [redacted]"]
