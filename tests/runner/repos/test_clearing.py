"""What a runner takes out of a mirror, and what it leaves there."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from postbell.runner.erasing import Eraser
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine
from postbell.runner.redaction import Secrets
from postbell.runner.repos.branch import Branch
from postbell.runner.repos.mirror import Mirror
from postbell.runner.roster import Roster
from postbell.wire.runner_protocol import Erased
from postbell.workspace.presence import KnownFolders
from tests.harness import eventually
from tests.runner.bench import write_agent
from tests.runner.repos.shop import git

MAIN = SimpleNamespace(kind="main")


@pytest.fixture
def li(tmp_path, monkeypatch):
    """Its repository is a folder behind a stand-in for ssh, which hangs while the file `hang` exists."""
    home, agents, shop, ssh = (tmp_path / name for name in ("home", "agents", "shop", "ssh"))
    git(tmp_path, "init", "-b", "main", shop)
    git(shop, "commit", "--allow-empty", "-m", "Open")
    ssh.write_text(f'cd {tmp_path}; if [ -e hang ]; then touch hung; exec sleep 12; fi; eval "$2"')
    monkeypatch.setenv("GIT_SSH_COMMAND", f"sh {ssh}")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    write_agent(agents, f'[main]\ncommand = ["true"]\n[repo]\nurl = "ssh://shop.invalid{shop}"\n', "li")
    machine, roster = Machine("", home, Ledger(home, agents)), Roster(agents, KnownFolders(home))
    roster.refresh()
    mirror, stopping = Mirror(machine, config := roster.config("li")), threading.Event()
    mirror.open()
    eraser = Eraser(machine, roster, stopping)
    eraser.hear(Erased([], ["k7f2q"], {}))
    return SimpleNamespace(machine=machine, config=config, mirror=mirror, shop=shop, eraser=eraser, stopping=stopping)


def test_unpushed_work_is_kept_while_its_task_is_open_wherever_that_is_in_the_inbox(li, hub):
    client, base = hub.agent("li"), li.mirror.fetch()
    current, *_, last, closed = (hub.owner.send("li", f"Task {number}").id for number in range(53))
    later = hub.owner.send("li", "Not yet", at=datetime.now(UTC) + timedelta(days=30)).id
    client.done(closed, "Did it")
    assert not {last, later} & {item.id for item in client.inbox().items}
    for task in (last, later, closed):
        li.mirror.keep(task, base)
    steps = SimpleNamespace(turn=SimpleNamespace(config=li.config))
    branch = Branch(li.machine, steps, client.show(current), Secrets([]))
    branch._mirror.fetch()
    branch._tidy(client)
    assert li.mirror.tasks() == {last, later}


@pytest.mark.parametrize("what", ["a run", "shutdown"])
def test_an_erasure_that_hangs_gives_way_and_is_done_later(li, tmp_path, what):
    git(li.shop, "branch", "postbell/k7f2q/1")
    (tmp_path / "hang").touch()
    with ThreadPoolExecutor() as aside:
        looking = aside.submit(li.eraser.look)
        eventually((tmp_path / "hung").exists)
        run = li.eraser.around(MAIN, li.config)
        aside.submit(run.__enter__ if what == "a run" else li.stopping.set).result(10)
        looking.result(10)
    (tmp_path / "hang").unlink()
    li.stopping.clear()
    run.__exit__(None, None, None) if what == "a run" else li.eraser.look()
    assert git(li.shop, "branch", "--list", "postbell/*") == ""


def test_a_runs_ending_waits_only_briefly_for_an_erasure(li, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("postbell.runner.erasing._PATIENCE_AFTER_RUN_SECS", 0.1)
    with li.eraser.around(MAIN, li.config):
        (tmp_path / "hang").touch()
    assert "did not finish in time" in caplog.text


def test_a_branch_that_is_pushed_after_its_task_was_cleared_is_deleted_too(li):
    li.eraser.look()
    with li.eraser.around(MAIN, li.config):
        base = li.mirror.fetch()
        li.mirror.keep("k7f2q", late := li.mirror.commit(li.mirror.tree(base), [base], "A password"))
        li.mirror.publish("k7f2q", late)
    assert git(li.shop, "branch", "--list", "postbell/*") == ""
    assert not li.mirror.git.holds("cat-file", "-e", late)
