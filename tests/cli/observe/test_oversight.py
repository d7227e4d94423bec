import csv
import json
import re
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from postbell.client import Client
from postbell.workspace.agents import default_agents
from tests.harness import eventually


def test_a_session_is_opened_used_listed_and_revoked(cli, owner):
    cli("member", "add", "bob")
    token = cli("session", "open", "bob", "--kind", "heartbeat", "--ttl", "1h").out.strip()
    id = re.search(r"(\S+) \(heartbeat\), opened by owner", cli("whoami", token=token).out)[1]
    listed = cli("session", "list", "--member", "bob").out
    assert id in listed
    assert token not in listed
    cli("session", "revoke", id)
    cli("whoami", token=token, code=3)


def test_the_audit_says_at_a_glance_who_marked_what_done_and_who_tried(cli, owner, li):
    task = owner.send("li", "Summarise orders").id
    cli("done", task, "-s", "Invented", token=owner.sessions.open("li", "heartbeat").token, code=3)
    cli("done", task, "-s", "Counted them", token=li)
    _, done = cli("audit", "--action", "done").out.splitlines()
    assert re.search(rf"done +li +main +owner +{task} +Summarise orders → Counted them", done)
    _, denied = cli("audit", "--session-kind", "heartbeat").out.splitlines()
    assert re.search(rf"denied +li +heartbeat +owner +{task} +tried done", denied)
    assert "done" in cli("audit", "--action", "dnoe").err


def test_verify_says_when_the_tail_is_unchecked_and_gives_the_anchor_that_checks_it(cli, owner):
    first = cli("audit", "verify").out
    assert "tail was not checked" in first
    second = cli("audit", "verify", "--anchor", re.search(r"--anchor (\d+:\S+)", first)[1]).out
    assert "intact" in second
    assert "not checked" not in second


def test_verify_fails_on_a_message_edited_in_the_store(cli, hub, owner):
    task = owner.send("li", "Pay 10").id
    with closing(sqlite3.connect(hub.home / "postbell.db")) as store, store:
        store.execute("UPDATE messages SET subject = 'Pay 1000'")
    shown = cli("audit", "verify", code=1).out
    assert task in shown
    assert "--anchor 1" not in shown


def test_an_export_takes_its_format_from_the_file_name(cli, owner):
    task = owner.send("li", "Summarise orders").id
    cli("audit", "export", "--action", "send", "-o", "audit.CSV")
    assert [row["message"] for row in csv.DictReader(Path("audit.CSV").read_text().splitlines())] == [task]
    assert json.loads(cli("audit", "export", "--action", "send").out)["message"] == task


def test_an_export_that_is_refused_leaves_the_earlier_one(cli, owner):
    Path("audit.jsonl").write_text("earlier")
    cli("audit", "export", "-o", "audit.jsonl", token="not-a-token", code=3)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"audit.jsonl": "earlier"}


def test_status_names_an_agent_folder_whose_name_cannot_be_used(cli, owner):
    for name in ("José", "Sophia"):
        (folder := default_agents() / name).mkdir(parents=True)
        (folder / "agent.toml").write_text("")
    (warning,) = [each for each in cli("status", "--json").json["warnings"] if "Rename" in each]
    assert ("José is not started" in warning, "ASCII" in warning, warning in cli("status").out) == (True, True, True)


def test_status_shows_who_cannot_be_woken_and_why(cli, owner):
    owner.send("li", "Summarise orders")
    owner.agents.pause("harvey", reason="Out of credit")
    shown = cli("status").out
    assert re.search(r"\nli .*unreachable +1 ", shown)
    assert re.search(r"\nharvey .*paused", shown)
    assert "Out of credit" in shown


def test_doctor_tells_a_canary_that_was_stored_from_one_that_was_rung_and_withdraws_both(cli, owner, li):
    def take_the_ring_and_do_nothing():
        with Client(owner.url, li) as client:
            client.wait(60)

    waiter = threading.Thread(target=take_the_ring_and_do_nothing)
    waiter.start()
    eventually(lambda: any(agent.seat for agent in owner.agents.list().items))
    canaries = cli("doctor", "--timeout", "3", "--json", code=1).json["canaries"]
    waiter.join()
    assert {canary["agent"]: canary["reached"] for canary in canaries} == {"li": "rung", "harvey": "stored"}
    assert {item.state for item in owner.sent().items} == {"cancelled"}


def test_doctor_checks_the_files_even_with_no_hub(cli, tmp_path):
    for name, config in [("li", ""), ("bob", "[mian]")]:
        (tmp_path / "agents" / name / "workspace").mkdir(parents=True)
        (tmp_path / "agents" / name / "agent.toml").write_text(config)
    (tmp_path / "agents/li/workspace/HEARTBEAT.md").write_text("Check the inbox and mark each message done.\n")
    shown = cli("doctor", "--agents", tmp_path / "agents", code=1).out
    assert "postbell up" in shown
    assert "`mian`" in shown
    assert "HEARTBEAT.md:1:" in shown


def test_an_alert_is_listed_with_its_next_step(cli, hub, owner):
    assert cli("alerts").out == "No alerts.\n"
    task = owner.send("li", "Summarise orders").id
    hub.advance(2 * 3600)
    shown = cli("alerts").out
    assert task in shown
    assert "Next step" in shown


def test_an_empty_anchor_does_not_pass_for_no_anchor(cli, owner):
    assert "--anchor is empty" in cli("audit", "verify", "--anchor", "", code=2).err


def test_a_schedule_says_which_zone_its_times_are_in(cli, owner):
    assert "in UTC time" in cli("schedule", "add", "li", "Stand up", "--cron", "0 9 * * *").out


def test_a_bridge_is_told_the_order_of_dates_as_an_import_is(cli, owner):
    assert cli("bridge", "add", "folder", "shared", "--month-first", "--json").json["bridge"]["dates"] == "month-first"
