import shutil
import socket
import subprocess

import pytest

from postbell.runner.checking import Checking
from postbell.runner.repos.origin import landing_warnings
from postbell.runner.runtimes.check import Stopped
from postbell.wire.plans import Plan, PlanTask
from tests.harness import eventually, free_port, refused
from tests.runner.repos.shop import CHECK, git


def test_work_lands_once_it_passes_and_the_next_task_starts_from_it(shop):
    shop.coder(repo='setup = ["sh", "-c", "mkdir -p deps; echo x >> deps/runs"]')
    shop.team.start()
    first = shop.send("echo a > a; git add a; git commit -m 'Add a'; touch broken", "test -e a; rm broken")
    second = shop.send("cp a b; mkdir __pycache__; touch __pycache__/b.pyc .DS_Store", after=[first])
    shop.finish(first, second)
    assert shop.landed() == [first, second]
    assert shop.files() == {"a", "b", "price.txt", "notes.txt"}
    assert "1 failed" in shop.sent_back(first)[0]
    assert ((shop.folder / "b").read_text(), git(shop.folder, "status", "--short")) == ("a\n", "")
    log = git(shop.folder, "log", "--no-merges", "--format=%an %s %(trailers:key=Postbell-Task,valueonly,separator=)")
    assert {f"li Add a {first}", f"li Change the shop {second}"} <= set(log.splitlines())
    assert (shop.team.agents / "li/workspace/repo/deps/runs").read_text() == "x\n" * 3
    assert shop.branches() == []
    assert [gate.kind for gate in shop.owner.show(second).gates if gate.state == "open"] == []


@pytest.mark.parametrize(
    ("scripts", "reason"),
    [
        (("touch left", "touch right"), "1 failed"),
        (("echo 2 > price.txt", "echo 3 > price.txt"), "conflicts with main in price.txt"),
    ],
)
def test_of_two_changes_that_are_fine_alone_the_second_is_sent_back_and_merged(shop, scripts, reason):
    shop.team.start()
    shop.owner.agents.pause("tests")
    mend = "rm -f right; [ -e left ] || grep '<<<<<<<' price.txt; echo 5 > price.txt"
    first, second = shop.send(scripts[0]), shop.send(scripts[1], mend)
    shop.until(lambda: shop.delivery(second).commit)
    shop.owner.agents.unpause("tests")
    shop.finish(first, second)
    assert reason in shop.sent_back(second)[0]
    assert (shop.landed(), (shop.folder / "price.txt").read_text()) == ([first, second], "5\n")


def test_a_task_that_changed_nothing_is_sent_back_and_a_hung_check_too(shop):
    shop.checker("[ ! -e slow ] || sleep 60", main="max_run_secs = 1")
    shop.team.start()
    shop.finish(task := shop.send("true", "touch slow", "mv slow quick"))
    empty, hung = shop.sent_back(task)
    assert ("Nothing was changed" in empty, "was stopped" in hung) == (True, True)


@pytest.mark.parametrize("fault", ["branch", "setup"])
def test_a_broken_branch_holds_work_at_no_cost_and_one_alert_until_it_moves(hub, shop, fault):
    if fault == "setup":
        shop.checker("true", repo='setup = ["test", "!", "-e", "broken"]')
    shop.commit({"broken": ""})
    shop.team.start()
    tasks = shop.send("touch a"), shop.send("touch b")
    shop.until(lambda: all(shop.delivery(task).held_by for task in tasks))
    assert "On main alone" in shop.delivery(tasks[0]).reason
    shop.until(lambda: not shop.team.runs("running"))
    hub.advance(4 * 3600, step=3600)
    shop.commit({"broken": None})
    shop.finish(*tasks)
    assert [shop.delivery(task).attempt for task in tasks] == [1, 1]
    hub.sweep()
    assert [(alert.kind, bool(alert.ended_at)) for alert in hub.owner.alerts(ended=True).items] == [("branch", True)]


def test_uncommitted_work_is_never_touched_and_holds_only_what_it_is_in_the_way_of(shop):
    (shop.folder / "price.txt").write_text("Ann's draft\n")
    (plan := shop.folder / "plan.toml").touch()
    (warning,) = landing_warnings(shop.team.agents, ["tests", "ann"], plan)
    assert "price.txt" in warning and "plan.toml" not in warning
    plan.unlink()
    shop.team.start()
    shop.finish(beside := shop.send("touch a"))
    in_the_way = shop.send("echo 2 > price.txt")
    shop.until(lambda: shop.delivery(in_the_way).held_by and not shop.team.runs("running"))
    assert "price.txt" in shop.owner.alerts().items[0].text
    assert ((shop.folder / "price.txt").read_text(), shop.landed()) == ("Ann's draft\n", [beside])
    git(shop.folder, "stash")
    shop.finish(in_the_way)
    assert ((shop.folder / "price.txt").read_text(), shop.branches()) == ("2\n", [])


def test_a_branch_that_moves_during_the_check_is_checked_again(shop):
    shop.checker(f"{CHECK}; touch ../checking; until [ -e ../go ]; do sleep 0.05; done")
    shop.team.start()
    task, workspace = shop.send("touch left", "mv left other"), shop.team.agents / "tests/workspace"
    shop.until((workspace / "checking").exists)
    shop.commit({"right": ""})
    (workspace / "go").touch()
    shop.finish(task)
    assert shop.files() == {"right", "other", "price.txt", "notes.txt"}


def test_a_checker_that_dies_after_merging_lands_nothing_twice_and_cannot_be_called_back(shop, monkeypatch):
    def die(*_):
        shop.owner.agents.pause("tests")
        monkeypatch.setattr(Checking, "_give", give)
        raise Stopped

    give = Checking._give
    monkeypatch.setattr(Checking, "_give", die)
    shop.team.start()
    task = shop.send("touch a")
    shop.team.ended(2)
    with refused("landing"):
        shop.owner.cancel(task)
    shop.owner.agents.unpause("tests")
    shop.finish(task)
    assert (shop.landed(), shop.branches(), shop.sent_back(task)) == ([task], [], [])


def test_a_bare_repository_may_refuse_a_change_or_its_landing(hub, shop):
    shop.make_bare(), shop.coder(), shop.checker()
    hook = shop.folder / "hooks/update"
    hook.write_text("#!/bin/sh\n[ $1 != refs/heads/main ] && ! git cat-file -e $3:banned || { echo No way; exit 1; }\n")
    hook.chmod(0o755)
    shop.team.start()
    task = shop.send("touch banned", "mv banned fine")
    shop.until(lambda: shop.delivery(task).held_by and not shop.team.runs("running"))
    assert "No way" in shop.sent_back(task)[0] and "No way" in shop.delivery(task).reason
    hook.unlink()
    hub.owner.reopen(shop.delivery(task).held_by[0])
    shop.finish(task)
    assert shop.landed() == [task]


def test_a_repository_can_be_reached_by_its_address(shop, spawn):
    shop.make_bare()
    port, programs = free_port(), subprocess.check_output(["git", "--exec-path"], text=True).strip()
    options = "--listen=127.0.0.1", f"--port={port}", "--export-all", "--enable=receive-pack"
    spawn(shutil.which("git-daemon", path=programs), *options, f"--base-path={shop.folder.parent}")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listens)
    shop.url = f"git://127.0.0.1:{port}/shop.git"
    shop.coder(), shop.checker(), shop.team.start()
    shop.finish(task := shop.send("touch a"))
    assert (shop.landed(), shop.branches()) == ([task], [])


def test_a_protected_file_waits_for_a_person(shop):
    shop.checker(repo='protect = ["conftest.py"]')
    shop.team.start()
    task = shop.send("mkdir t; echo skip > t/conftest.py")
    review = shop.owner.show(shop.until(lambda: shop.owner.inbox().items)[0].id)
    assert ("+skip" in review.body, shop.landed()) == (True, [])
    shop.owner.done(review.id, verdict="accept")
    shop.finish(task)


def test_a_goal_need_change_nothing_itself_and_a_reviewer_sees_all_that_would_land(shop):
    shop.coder("bob", review=[]), shop.team.start()
    shop.until(lambda: shop.team.agent("bob"))
    unchecked = shop.send("echo unseen > left", to="bob")
    tasks = [PlanTask(key="a", to="li", subject="Add", body="touch more", after=[unchecked], review=["owner"])]
    planned = shop.owner.plan(Plan(subject="Goal", body="true", to="li", tasks=tasks))
    (review,) = shop.until(lambda: [item for item in shop.owner.inbox().items if item.subject == "Review: Add"])
    assert "+unseen" in shop.owner.show(review.id).body
    shop.owner.done(review.id, verdict="accept")
    shop.finish(planned.id)
    assert (shop.landed(), shop.sent_back(planned.id)) == ([planned.tasks["a"]], [])


def test_a_goals_reviewer_sees_the_parts_that_would_land_with_it(shop):
    shop.coder("bob", review=[]), shop.coder(review=["owner", "tests"]), shop.team.start()
    shop.until(lambda: shop.team.agent("bob"))
    part = PlanTask(key="a", to="bob", subject="Add", body="echo unseen > left")
    goal = shop.owner.plan(Plan(subject="Goal", body="true", to="li", tasks=[part])).id
    (review,) = shop.until(lambda: [item for item in shop.owner.inbox().items if item.subject == "Review: Goal"])
    assert "+unseen" in shop.owner.show(review.id).body
    shop.owner.done(review.id, verdict="accept")
    shop.finish(goal)
    assert "left" in shop.files()
