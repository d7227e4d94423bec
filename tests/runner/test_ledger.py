import os

import pytest

from postbell.runner import ledger as module
from postbell.runner.ledger import Ledger
from postbell.runner.process import identify
from postbell.wire.errors import Conflict
from tests.runner.bench import process_in


@pytest.fixture
def ledger(tmp_path, agents):
    ledger = Ledger(tmp_path / "home", agents)
    ledger.open()
    yield ledger
    ledger.close()


def recorded(ledger, process):
    slot = ledger.slot("li", "main")
    slot.open()
    slot.record("r1", identify(process.pid))
    return slot


def test_a_second_runner_on_one_folder_is_refused_whatever_its_home(ledger, tmp_path, agents):
    (tmp_path / "alias").symlink_to(agents)
    second = Ledger(tmp_path / "elsewhere", tmp_path / "alias")
    with pytest.raises(Conflict, match="Another runner already serves"):
        second.open()
    second.close()


def test_a_runner_keeps_its_name_across_restarts(ledger, tmp_path, agents):
    ledger.close()
    successor = Ledger(tmp_path / "home", agents)
    successor.open()
    successor.close()
    assert successor.name == ledger.name


def test_an_orphan_is_stopped_and_its_files_are_erased(ledger, spawn):
    slot = recorded(ledger, orphan := spawn("sleep", "600"))
    (slot.run_dir / "mcp.json").write_text("a token")
    ledger.stop_orphans()
    assert orphan.poll() is not None
    assert not slot.run_dir.exists()
    assert [(ending.run, ending.outcome) for ending in ledger.kept()] == [("r1", "lost")]


@pytest.mark.parametrize(("run", "survives"), [("r1", False), ("someone else's", True)])
def test_a_group_without_its_leader_is_stopped_only_if_it_is_the_runs(ledger, spawn, tmp_path, run, survives):
    env = {"PATH": os.environ["PATH"], "POSTBELL_RUN": run}
    leader = spawn("sh", "-c", "sleep 600 & echo $! > pid; wait", cwd=tmp_path, env=env)
    recorded(ledger, leader)
    member = process_in(tmp_path / "pid")
    leader.kill()
    leader.wait()
    ledger.stop_orphans()
    assert member.alive() == survives


def test_stopping_an_orphan_is_tried_twice(ledger, spawn, monkeypatch):
    attempts = iter([lambda *_: False, module.stop_group])
    monkeypatch.setattr(module, "stop_group", lambda *arguments: next(attempts)(*arguments))
    recorded(ledger, orphan := spawn("sleep", "600"))
    ledger.stop_orphans()
    assert orphan.poll() is not None


def test_an_orphan_that_will_not_die_blocks_its_own_agent_only(ledger, spawn, monkeypatch):
    monkeypatch.setattr(module, "stop_group", lambda *_: False)
    slot = recorded(ledger, orphan := spawn("sleep", "600"))
    ledger.stop_orphans()
    ledger.slot("bob", "main").open()
    with pytest.raises(Conflict, match=f"Process group {orphan.pid} of run r1 cannot be stopped"):
        slot.open()


def test_a_damaged_record_is_set_aside(ledger):
    slot = ledger.slot("li", "main")
    slot.open()
    slot.run_dir.with_name("process.json").write_bytes(b'{"format": 1, "\xff')
    ledger.stop_orphans()
    assert slot.run_dir.with_name("process.damaged").exists()
    slot.open()
