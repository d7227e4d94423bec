import json

import pytest

from tests.harness import eventually


@pytest.fixture
def team(hub, make_team):
    return make_team(hub)


def start(team, *command, tables=""):
    team.add(f'[main]\nruntime = "check"\ncommand = {json.dumps(command)}\n{tables}', "tests")
    team.start()


def test_a_check_sees_the_files_and_nothing_else_and_its_output_is_the_reason(hub, team, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")
    alone = f'[ -z "$POSTBELL_TOKEN$SHOP_API_KEY" ] && [ ! -e left ] && ! touch ../left && ! touch {tmp_path}/left'
    script = f"{{ {alone} && touch left; }} 2>/dev/null && diff inputs/want.txt got.txt"
    start(team, "sh", "-c", script, tables="[limits]\nmax_runs_per_hour = 1")
    li, lead = hub.agent("li"), hub.agent("lead")
    note = lead.send("tests", "Hello", kind="note").id
    task = lead.send("li", "Copy it", review=["tests"], attachments=[lead.attach("want.txt", "right\n").id]).id
    for text, state in (("wrong\n", "pending"), ("right\n", "done")):
        li.done(task, "Copied", attachments=[li.attach("got.txt", text).id])
        eventually(lambda state=state: team.state(task) == state)
    assert "> wrong" in hub.owner.show(task).attempts[0].sent_back
    assert (team.state(note), (team.agents / "tests/workspace/check").exists()) == ("done", False)


@pytest.mark.parametrize(("spared", "state"), [("[ -e killed ]", "done"), ("false", "pending")], ids=["once", "always"])
def test_a_check_that_is_killed_gets_one_more_try_before_its_author_is_blamed(hub, team, spared, state):
    start(team, "sh", "-c", f"{spared} || {{ touch killed; kill -9 $$; }}")
    hub.agent("li").done(task := hub.owner.send("li", "Task", review=["tests"]).id, "Done")
    assert eventually(lambda: team.state(task) != "blocked" and team.state(task)) == state


def test_a_command_that_cannot_start_gives_no_verdict(hub, team):
    start(team, "./absent")
    li = hub.agent("li")
    li.done(task := hub.owner.send("li", "Task", review=["tests"]).id, "Done")
    (review,) = eventually(lambda: hub.delivery(task).held_by)
    assert ("no program" in hub.delivery(review).reason, hub.delivery(task).attempt) == (True, 1)


def test_a_task_that_is_no_review_is_failed(hub, team):
    hub.owner.members.add("tests")
    task = team.send(to="tests")
    start(team, "true")
    eventually(lambda: team.state(task) == "failed")
    assert "takes only reviews" in hub.delivery(task).reason
