"""`postbell import` against a hub."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from postbell.client import Client
from postbell.wire.errors import Unavailable
from postbell.wire.mail import ImportEntry, Send


@pytest.fixture
def li(hub, run_import, monkeypatch):
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    monkeypatch.setenv("POSTBELL_TOKEN", hub.owner_token)
    return hub.agent("li")


def outcomes(report):
    return [item["outcome"] for item in report["items"]]


def test_importing_again_adds_only_what_is_new(li, run_import):
    inbox = "## [NEW] Ann → li: Mop\nThe hall.\n\n## [DONE] Ann → li: Dust\n"
    code, first = run_import({"a.md": inbox}, "--json")
    assert (code, outcomes(first)) == (0, ["sent", "left_out"])
    message = li.show(first["items"][0]["id"])
    assert (message.sender, message.origin, message.subject, message.body) == ("owner", "Ann", "Mop", "The hall.")
    _, again = run_import({"renamed.txt": inbox}, "--include-done", "--json")
    assert outcomes(again) == ["already_imported", "sent"]
    assert {(item.subject, item.state) for item in li.inbox().items} == {("Mop", "pending"), ("Dust", "pending")}


def test_an_entry_that_the_hub_refuses_is_reported_and_can_be_sent_later(hub, li, run_import):
    tasks = {"a.csv": "who,task,due\nbob,Mop,\nli,Dust,2020-01-15\n"}
    code, report = run_import(tasks, "--json")
    assert (code, outcomes(report), [p["line"] for p in report["problems"]]) == (1, ["refused", "sent"], [2])
    hub.agent("bob")
    assert outcomes(run_import(tasks, "--json")[1]) == ["sent", "already_imported"]


def test_one_list_can_be_given_to_two_members(hub, li, run_import):
    bob = hub.agent("bob")
    for name in ("li", "bob", "LI"):
        run_import({"a.md": "- [ ] Mop\n"}, "--to", name)
    assert len(li.inbox().items) == len(bob.inbox().items) == 1


def test_many_rows_and_large_bodies_go_in_batches(li, run_import):
    rows = [f"li,Shelf {n},{'word ' * 190_000 if 100 <= n < 109 else ''}\n" for n in range(230)]
    assert run_import({"a.csv": "to,task,notes\n" + "".join(rows)}) == (0, "Sent 230.\n")


def test_an_import_that_is_cut_off_says_how_far_it_got_and_can_be_run_again(hub, li, run_import, monkeypatch):
    tasks = {"a.csv": "to,task\n" + "".join(f"li,Shelf {n}\n" for n in range(210))}
    send = Client.import_entries

    def lose_the_last_reply(client, entries):
        results = send(client, entries)
        if len(entries) < 200:
            raise Unavailable("The hub went away.")
        return results

    with monkeypatch.context() as patch:
        patch.setattr(Client, "import_entries", lose_the_last_reply)
        code, text = run_import(tasks)
    assert (code != 0, "stopped after 200 of 210 entries, in a list of the next 10" in text) == (True, True)
    assert (run_import(tasks), hub.owner.status().open) == ((0, "Sent 0; 210 imported before.\n"), 210)


def test_a_terminal_shows_progress(li, tmp_path):
    (tmp_path / "a.csv").write_text("to,task\nli,Mop\nli,Dust\n")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "postbell", "import", tmp_path / "a.csv"]
    drawn = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as stream, suppress(OSError):  # On Linux it ends in an error.
            while part := stream.read(4096):
                drawn += part
    assert (b"Importing" in drawn, b"2/2" in drawn) == (True, True)


@pytest.mark.parametrize(
    ("written", "options", "reached"),
    [
        ("Bob Senior", ["--to", "bob"], ["bob"]),
        ("Builder (bob)", ["--to", "li"], ["bob"]),
        ("The Architect", ["--to", "li"], ["li"]),
        ("all", ["--to", "li"], ["li"]),
        ("li, everyone", ["--to", "li,bob"], ["li", "bob"]),
        ("all", [], []),
        ("Bobb", ["--to", "li"], []),
        ("Bobb Senior", ["--to", "li"], []),
    ],
)
def test_a_display_name_or_all_reaches_who_is_meant_and_never_without_a_word(
    hub, li, run_import, written, options, reached
):
    hub.agent("bob")
    file = {"a.txt": f"From: ann\nTo: {written}\nSubject: Mop\n"}
    _, report = run_import(file, *options, "--json")
    assert [name for item in report["items"] if item["outcome"] == "sent" for name in item["to"]] == reached
    assert (bool(report["warnings"]), bool(report["problems"])) == (bool(reached), not reached)
    assert "sent" not in outcomes(run_import(file, *options, "--json")[1])


def test_a_packet_that_was_imported_with_the_next_inside_it_is_not_sent_again(hub, li, run_import):
    packets = "".join(f"=== PACKET ===\nfrom: ann\nto: li\n\n{text}\n=== END ===\n" for text in ("Mop.", "Dust."))
    hub.owner.import_entries(
        [ImportEntry("cbbfa978fbe1ce4b2cb26135799a3dc5", Send(to=["li"], subject="Mop."))]
    )  # As the first release stored it.
    assert outcomes(run_import({"a.md": packets}, "--json")[1]) == ["already_imported", "sent"]


def test_a_notice_is_reported_as_skipped(run_import):
    mailbox = '[{"from": "bob", "text": "Mop"},\n{"from": "bob", "text": "{\\"type\\": \\"idle_notification\\"}"}]'
    code, report = run_import({"a.json": mailbox}, "--to", "li", "--dry-run", "--json")
    assert (code, [item["subject"] for item in report["items"]]) == (0, ["Mop"])
    assert report["warnings"] == ["a.json:2: Skipped a program's notice, which is no mail: idle notification."]
