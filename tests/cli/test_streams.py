"""Terminals, pipes and signals."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root
from tests.harness import eventually

HOSTILE = "a\x1b[2Jb\x1b]0;title\x07c\x9b31md\u202ee\rf\x08g"


def on_a_terminal(spawn, *words, columns=80):
    screen, line = pty.openpty()
    termios.tcsetwinsize(line, (24, columns))
    process = spawn(*words, stdout=line, stderr=line)
    os.close(line)
    shown = b""
    with suppress(OSError):  # How Linux says that the other end has closed.
        while chunk := os.read(screen, 65536):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0, shown
    return re.sub(r"\x1b\[\d+m", "", shown.decode().replace("\r\n", "\n"))


def test_control_characters_in_mail_are_spelled_out_everywhere(cli, owner, li):
    task = owner.send("li", HOSTILE, HOSTILE).id
    listed = [cli(*words, token=li).out for words in (["inbox"], ["resume"], ["show", task, "--json"])]
    cli("fail", task, HOSTILE, token=li)
    listed += [cli(*words).out for words in (["sent"], ["search"], ["show", task], ["audit"])]
    for text in listed:
        assert task in text
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert r"a\x1b[2Jb" in listed[-2]
    assert json.loads(listed[2])["body"] == HOSTILE


def test_a_terminal_gets_lines_that_fit_and_a_screenful_of_body(spawn, cli, owner):
    task = owner.send("li", "注文" * 100, "\n".join(f"line {number}" for number in range(200))).id
    row = on_a_terminal(spawn, "sent").splitlines()[1]
    assert row.endswith("…")
    assert len(row) + row.count("注") + row.count("文") in (79, 80)
    shown = on_a_terminal(spawn, "show", task)
    assert "line 59" in shown
    assert "line 60" not in shown
    assert "--full" in shown
    assert "line 199" in cli("show", task).out


def test_verifying_on_a_terminal_shows_progress(spawn, owner, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    shown = on_a_terminal(spawn, "audit", "verify")
    assert shown.index("Verifying the audit") < shown.index("intact")


def shell(script, **options):
    script = f'postbell() {{ "$0" -m postbell "$@"; }}; {script}'
    return subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True, **options)


def bodies(owner):
    return {item.subject: owner.show(item.id).body for item in owner.sent().items}


@pytest.mark.parametrize(
    "words", [("send", "li", "Log"), ("reply", "k7f2q"), ("schedule", "add", "li", "Log", "--cron", "0 9 * * *")]
)
@pytest.mark.parametrize("source", ["pipe", "file"])
def test_data_on_stdin_that_nothing_explains_is_refused_and_left_unread(owner, monkeypatch, capsys, words, source):
    if source == "pipe":
        reading, writing = os.pipe()
        os.write(writing, b"b\nc\n")
        os.close(writing)
    else:
        Path("lines").write_text("b\nc\n")
        reading = os.open("lines", os.O_RDONLY)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert Root(COMMANDS).run(words) == 2
        assert re.search("--body-file -.*</dev/null", capsys.readouterr().err)
        assert (stdin.read(), owner.sent().items) == ("b\nc\n", [])
        assert Root(COMMANDS).run(["send", "li", "At its end"]) == 0


def test_stdin_is_read_to_its_end_when_asked_even_if_it_was_left_non_blocking(owner, monkeypatch):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    os.write(writing, b"early, ")
    threading.Timer(0.2, lambda: (os.write(writing, b"late"), os.close(writing))).start()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert Root(COMMANDS).run(["send", "li", "Slow", "--body-file", "-"]) == 0
    assert bodies(owner) == {"Slow": "early, late"}


def test_stdin_cannot_be_both_the_body_and_an_attachment(cli, owner):
    assert "named twice" in cli("send", "li", "Both", "--body-file", "-", "--attach", "-", code=2).err


def test_an_open_but_silent_stdin_does_not_hang_a_send(spawn, owner):
    process = spawn("send", "li", "Quiet", stdin=subprocess.PIPE)
    assert process.wait() == 0
    assert "--body-file -" in process.stderr.read()
    assert [item.subject for item in owner.sent().items] == ["Quiet"]


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a run's stdin is read only on request.")
def test_a_runs_prompt_is_neither_mailed_nor_in_the_way_but_its_own_pipes_must_be_explained(owner, monkeypatch):
    monkeypatch.setenv("POSTBELL_RUN", "r1")
    script = 'postbell send li Inherited; echo x | (postbell send li Piped; true); exec "$0" -m postbell send li Last'
    assert shell(script, input="the prompt").stderr.count("data on stdin") == 1
    assert bodies(owner) == {"Inherited": "", "Last": ""}


def test_a_closed_pipe_ends_the_command_quietly(spawn, owner):
    process = spawn("show", owner.send("li", "Long", "a line\n" * 100_000).id)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


def test_ctrl_c_ends_a_wait_quietly(spawn, owner, li, monkeypatch):
    monkeypatch.setenv("POSTBELL_TOKEN", li)
    process = spawn("wait", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    eventually(lambda: any(agent.seat for agent in owner.agents.list().items))
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read().strip()) == (130, "")


def test_a_wait_rides_out_a_hub_restart(spawn, hub, owner, li, monkeypatch):
    monkeypatch.setenv("POSTBELL_TOKEN", li)
    process = spawn("wait")
    eventually(lambda: any(agent.seat for agent in owner.agents.list().items))
    hub.stop()
    assert "Still waiting" in process.stderr.readline()
    hub.start()
    task = owner.send("li", "Summarise orders").id
    assert task in process.stdout.read()
    assert process.wait() == 0
