"""The ACP runtime, with a scripted agent at the other end of real pipes."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from postbell.runner.acp.permissions import permits
from postbell.runner.acp.plan import Plan
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine
from postbell.runner.turn import Ending, Supervision
from postbell.wire.runs import Usage
from tests.runner.bench import TOKEN, agent, lines, order

COMMAND = f"command = {json.dumps([sys.executable, 'acp_agent.py'])}"


@pytest.fixture
def work(agents, tmp_path, closed_url):
    """One turn. Gives its ending, and what the agent heard: parameters by method, and answers by id."""
    (workspace := agents / "li/workspace").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("acp_agent.py"), workspace)
    machine = Machine(closed_url, tmp_path / "home", Ledger(tmp_path / "ledger", agents))
    machine.install_command()

    def one_turn(top="", **script):
        (workspace / "script.json").write_text(json.dumps(script))
        (workspace / "heard.jsonl").write_text("")
        config = agent(agents, f'{top}\n[main]\nruntime = "acp"\n{COMMAND}')
        stop = Ending("stopped")
        ending = Supervision(machine, order(), verdict=lambda: stop if (workspace / "hanging").exists() else None)
        ending, heard = ending.run(config), map(json.loads, lines(workspace / "heard.jsonl"))
        return ending, {one.get("method") or one["id"]: one.get("params") or one.get("result") for one in heard}

    return one_turn


def spent(tokens, cost):
    counts = {"totalTokens": tokens + tokens // 10, "inputTokens": tokens, "outputTokens": tokens // 10}
    money = {"amount": cost, "currency": "USD"}
    return [{"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": money, "cumulativeUsage": counts}]


def test_turns_share_a_session_and_each_counts_only_its_own_usage(work, closed_url):
    can = {"loadSession": True, "mcpCapabilities": {"http": True}}
    first, heard = work(can=can, updates=spent(100, 0.25))
    assert (first.outcome, first.last_text, first.usage) == ("succeeded", "All done.", Usage(100, 10, 0.25))
    [server] = heard["session/new"]["mcpServers"]
    assert (server["url"], server["headers"][0]["value"]) == (f"{closed_url}/mcp", f"Bearer {TOKEN}")

    second, heard = work(can=can, updates=spent(300, 1))
    assert (heard["session/load"]["sessionId"], heard["session/load"]["mcpServers"]) == ("s1", [server])
    assert (second.usage, "old answer" in second.output) == (Usage(200, 20, 0.75), False)

    gone = {"session/resume": {"code": -32002, "message": "Resource not found"}}
    third, heard = work(can={"sessionCapabilities": {"resume": {}}}, errors=gone)
    assert (third.outcome, "session/resume" in heard) == ("succeeded", True)
    assert heard["session/new"]["mcpServers"][0]["args"][-2:] == ["postbell", "mcp"]


def test_it_is_given_its_model_and_its_requests_are_answered_once_each(work):
    models = [{"value": "acme/small", "name": "Small"}, {"value": "acme/large", "name": "Large"}]
    choice = {"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "acme/small"}
    asks = [{"title": "mcp__postbell__done"}, {"title": "pytest -q", "kind": "execute"}]
    ending, heard = work('model = "large"', ask=asks, session={"configOptions": [choice | {"options": models}]})
    assert heard["session/set_config_option"]["value"] == "acme/large"
    assert [heard[ask]["outcome"]["optionId"] for ask in ("ask0", "ask1")] == ["allow_once", "reject_once"]
    assert '"title": "pytest -q", "kind": "execute", "status": "pending"' in ending.output
    assert "refused pytest -q" in ending.note and "bypass_permissions" in ending.note


def test_a_stopped_run_cancels_the_prompt_and_keeps_its_usage(work):
    ending, heard = work(hang=True)
    assert (ending.outcome, heard["session/cancel"], ending.usage) == ("stopped", {"sessionId": "s1"}, Usage(7, 2))


def test_an_agent_that_is_signed_out_is_not_the_tasks_fault(work):
    ending, _ = work(errors={"session/new": {"code": -32000, "message": "Please sign in"}})
    assert (ending.outcome, ending.trouble) == ("failed", "signed_out") and "Please sign in" in ending.note


@pytest.mark.parametrize(
    ("event", "trouble"),
    [
        ({"type": "error", "code": 429, "message": "Slow down"}, "limited"),
        ({"type": "error", "code": -32603, "message": "Internal error: You've hit your usage limit"}, "limited"),
        ({"type": "error", "code": 503, "message": "No"}, "outage"),
        ({"type": "error", "code": 500, "message": "Something odd"}, None),
        ({"type": "result", "stop_reason": "refusal"}, None),
    ],
)
def test_a_failure_is_classified_as_for_any_runtime(turn, event, trouble):
    runtime = turn("acp", main=COMMAND)
    runtime.launch()
    runtime.read(json.dumps(event))
    result = runtime.finish(0, "")
    assert (bool(result.error), result.trouble) == (True, trouble)


@pytest.mark.parametrize(
    ("call", "least"),
    [
        ({"title": "postbell_done", "kind": "other"}, "mail"),
        ({"title": "done (postbell MCP Server)"}, "mail"),
        ({"title": "done(id: k7f2q)", "_meta": {"gemini-cli": {"mcp": {"server_name": "postbell"}}}}, "mail"),
        ({"kind": "read", "locations": [{"path": "notes.md"}]}, "read"),
        ({"kind": "edit", "content": [{"type": "diff", "path": "notes.md"}]}, "edit"),
        ({"kind": "edit", "locations": [{"path": "../agent.toml"}]}, "anything"),
        ({"kind": "edit", "locations": [{"path": "a\0"}]}, "anything"),
        ({"kind": "edit"}, "anything"),
        ({"title": "postbell_done", "kind": "execute"}, "anything"),
        ({"title": "mcp__wiki__delete"}, "anything"),
    ],
)
def test_a_session_is_granted_only_what_its_kind_allows(tmp_path, call, least):
    kinds = ["mail", "read", "edit", "anything"]
    plans = [Plan(command=[], server="postbell", mcp_url="", allowance=kind) for kind in kinds]
    assert [plan.allowance for plan in plans if permits(plan, call, tmp_path)] == kinds[kinds.index(least) :]
