"""What a run on a small model is offered, and what it cannot close a task with."""

import pytest

from postbell.runner.roster import Roster
from postbell.wire.errors import Invalid
from postbell.wire.runner_protocol import AgentSpec, FallbackSpec
from postbell.workspace.presence import KnownFolders
from tests.hub.by_hand import HandRunner
from tests.runner.bench import write_agent

SMALL = AgentSpec("li", "command", small_model=True)


def offered(rpc, order):
    return {tool["name"]: tool["inputSchema"] for tool in rpc(order.token, "tools/list").json["result"]["tools"]}


def test_a_simple_task_is_offered_three_tools_and_one_call_finishes_it(hub, rpc, call):
    runner = HandRunner(hub, SMALL)
    task, _ = (hub.owner.send("li", "Add 2 and 2").id for _ in range(2))
    (order,) = runner.take()
    tools, li = offered(rpc, order), hub.client(order.token)
    assert order.work.simple and set(tools) == {"block", "fail", "done"}
    assert list(tools["done"]["properties"]) == ["correct_answer"]
    assert call(li, "show").data["id"] == task
    assert "Stop now" in call(li, "done", correct_answer=4).data["next"]
    assert hub.delivery(task).summary == "4"


@pytest.mark.parametrize("more", ["expect", "body", "attachment", "reply"])
def test_a_task_that_needs_more_is_offered_every_tool(hub, rpc, more):
    runner = HandRunner(hub, SMALL)
    files = [hub.owner.attach("n.csv", "2").id] if more == "attachment" else []
    body, expect = "2 " * 2001 * (more == "body"), ["sum.md"] * (more == "expect")
    task = hub.owner.send("li", "Add up", body, expect=expect, attachments=files).id
    if more == "reply":
        hub.owner.reply(task, "Leave the last one out")
    (order,) = runner.take()
    assert order.work.simple is False and {"show", "send", "done"} < set(offered(rpc, order))


def test_only_the_runs_of_a_small_fallback_lose_tools(hub, rpc):
    runner = HandRunner(hub, AgentSpec("li", "command", fallbacks=[FallbackSpec("command", small_model=True)]))
    hub.owner.send("li", "Add 2 and 2")
    (order,) = runner.take()
    assert "send" in offered(rpc, order)
    runner.end(order, "limited", trouble="limited")
    (order,) = runner.take(5)
    assert order.fallback == 1 and "send" not in offered(rpc, order)


def test_a_small_model_cannot_close_a_task_by_repeating_it_or_giving_up(hub):
    runner = HandRunner(hub, SMALL)
    task = hub.owner.send("li", "Put this in capitals", "quiet please").id
    li = hub.client(runner.take()[0].token)
    for summary in ("quiet please", "PUT THIS IN CAPITALS", "I could not do it", "Sorry, I don’t have access."):
        with pytest.raises(Invalid, match="still open"):
            li.done(task, summary)
    assert li.done(task, "QUIET PLEASE").state == "done"


def test_any_other_model_is_refused_only_a_repeat(hub):
    runner = HandRunner(hub, AgentSpec("li", "claude"))
    task = hub.owner.send("li", "Try to reproduce the crash").id
    li = hub.client(runner.take()[0].token)
    with pytest.raises(Invalid, match="only repeats"):
        li.done(task, "Try to reproduce the crash")
    assert li.done(task, "I could not, in 50 tries.").state == "done"


def test_the_agents_file_says_which_of_its_models_are_small(tmp_path):
    ways = ['model = "qwen3:0.6b"\nsmall_model = false', 'model = "qwen3:0.6b"', 'model = "qwen3:32b"']
    fallbacks = "".join(f'[[fallback]]\nruntime = "command"\ncommand = ["true"]\n{way}\n' for way in ways)
    write_agent(tmp_path / "agents", f'confine = "none"\n[main]\ncommand = ["true"]\nsmall_model = true\n{fallbacks}')
    roster = Roster(tmp_path / "agents", KnownFolders(tmp_path / "home"))
    roster.refresh()
    (spec,) = roster.specs
    assert [way.small_model for way in (spec, *spec.fallbacks)] == [True, False, True, False]


def test_a_fallback_to_another_model_is_not_small_because_the_main_one_is(tmp_path):
    main = 'model = "tiny"\nconfine = "none"\n[main]\nruntime = "opencode"\nsmall_model = true\n'
    write_agent(tmp_path / "agents", f'{main}[[fallback]]\nmodel = "qwen3:32b"\n[[fallback]]\nargs = ["-x"]\n')
    roster = Roster(tmp_path / "agents", KnownFolders(tmp_path / "home"))
    roster.refresh()
    assert [way.small_model for way in roster.specs[0].fallbacks] == [False, True]
