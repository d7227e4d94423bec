"""The main job, end to end: a real `postbell up`, the example team, and a person at the command line."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from postbell.compose.up import copy_example_team
from postbell.shipped import shipped
from postbell.wire.errors import Conflict
from tests.harness import eventually


def test_the_demo_refuses_heartbeats_lands_only_right_work_and_leaves_nothing_behind(spawn, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("POSTBELL_TOKEN", "the-callers-own-settings-are-ignored")
    process = spawn("demo")
    out, err = process.communicate()
    assert process.returncode == 0, err
    trail = re.findall(r"^\d+ .*?  (denied|ring|done) +(\w+) +(\w+) ", out, re.MULTILINE)
    assert trail[:4] == [("denied", name, "heartbeat") for name in ("li", "li", "harvey", "harvey")]
    assert sorted(trail[4:]) == [
        (did, name, "main") for did in ("done", "ring") for name in ["harvey"] * 2 + ["li"] * 2
    ]
    assert "total 1326.30" in out
    assert re.search(r"sends back Add a discount: AssertionError: 200 != 1800.*lands +Add a discount", out, re.DOTALL)
    assert re.search(r"sends back Add shipping: Nothing was changed.*lands +Add shipping", out, re.DOTALL)
    log = re.findall(r"^[0-9a-f]{7} \w+: (.*)", out, re.MULTILINE)
    assert (log[0], sorted(log[1:])) == ("Add the total", ["Add a discount", "Add shipping", "Open the shop"])
    assert "Approve: Release it" in out.partition("Needs you")[2]
    assert list(scratch.iterdir()) == []
    assert not [child for child in psutil.process_iter(["cmdline"]) if str(scratch) in str(child.info["cmdline"])]


def test_a_person_directs_the_example_team_from_the_command_line(cli, start_hub):
    start_hub("--demo")
    eventually(lambda: sum(agent["reachable"] for agent in cli("status", "--json").json["agents"]) == 3)

    def outcome(*words):
        id = cli("send", *words, "--json").json["id"]
        eventually(lambda: cli("show", id, "--json").json["deliveries"][0]["closed_at"])
        return cli("show", id, "--json").json["deliveries"][0]

    report = outcome("bob", "Write the weekly report")
    assert (report["state"], report["closed_by"], report["closed_session_kind"]) == ("done", "bob", "main")
    text = cli("download", report["message"], "-o", "-").out
    assert "amount: total 1326.30" in text
    assert 'Line 3: "the" is doubled' in text

    Path("mine.csv").write_bytes("Sales\r\n\r\nshop;amount\r\nA;1,50\r\nB;2,25\r\nTotal;3,75\r\n".encode("utf-16"))
    summary = outcome("li", "Total this", "--attach", "mine.csv", "--expect", "totals.md")
    assert "amount: total 3.75" in cli("download", summary["message"], "totals.md", "-o", "-").out

    proofread = outcome("harvey", "Proofread the totals", "--after", summary["message"])
    assert proofread["summary"].startswith("Checked totals.md")

    refusal = outcome("harvey", "Book a flight")
    assert refusal["state"] == "failed"
    assert "can only proofread" in refusal["reason"]

    first_run = cli("run", "list", "--agent", "harvey", "--kind", "main", "--json").json["items"][-1]["id"]
    assert first_run in cli("run", "list").out
    assert "Proofread announcement.md" in cli("run", "logs", first_run).out
    assert re.search(r"Exit code +0", cli("run", "show", first_run).out)

    assert {canary["reached"] for canary in cli("doctor", "--json").json["canaries"]} == {"claimed"}
    cli("audit", "verify")


def test_the_example_team_is_not_mixed_into_an_agent_of_ones_own(cli, tmp_path):
    cli("agent", "add", "li", "--runtime", "claude", "--agents", agents := tmp_path / "agents")
    before = sorted(agents.rglob("*"))
    with pytest.raises(Conflict, match="--home"):
        copy_example_team(agents)
    assert sorted(agents.rglob("*")) == before


def test_an_example_agent_may_be_edited(tmp_path):
    copy_example_team(tmp_path)
    (tmp_path / "li/agent.toml").write_text(edited := '[main]\nruntime = "claude"\n')
    copy_example_team(tmp_path)
    assert (tmp_path / "li/agent.toml").read_text() == edited


def test_the_example_heartbeat_reports_a_broken_file(owner, tmp_path, monkeypatch):
    workspace = shutil.copytree(shipped("agents"), tmp_path / "agents") / "li" / "workspace"
    (workspace / "broken.csv").write_text("a,b\n1,2\n3,4\n5,6,7\n")
    monkeypatch.setenv("POSTBELL_TOKEN", owner.sessions.open("li", "heartbeat").token)
    monkeypatch.setenv("PYTHONPATH", "../..")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    subprocess.run([sys.executable, "check.py"], cwd=workspace, check=True)
    (note,) = owner.resume("li").pending
    assert "broken.csv" in owner.show(note.id).body
