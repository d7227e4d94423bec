import pytest

from tests.harness import eventually
from tests.hub.by_hand import HandRunner

PLAN = """Subject = "Café 2.0"

[[Task]]
key = 1
to = "coders"
subject = "Split the lexer out"
body-file = "lexer.md"
attach = "lexer.md"
due = "2h"

[[Task]]
key = "docs"
To = "li"
subject = "Describe it"
after = 1
due = 2099-01-15
"""


@pytest.fixture
def plan(hub, cli, tmp_path):
    hub.agent("li")
    cli("pool", "add", "coders", "li")
    (tmp_path / "lexer.md").write_text("Tokens first.")
    return tmp_path / "plan.toml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_as_people_save_it_is_checked_sent_and_shown_as_a_tree(hub, cli, plan, encoding):
    plan.write_text(PLAN, encoding=encoding, newline="\r\n")
    assert "2 tasks in 2 steps" in cli("plan", plan, "--dry-run").out
    assert hub.owner.sent().items == []
    sent = cli("plan", plan, "--json").json
    lexer, docs = (hub.owner.show(sent["tasks"][key]) for key in ("1", "docs"))
    assert (lexer.body, lexer.attachments[0].name, docs.after) == ("Tokens first.", "lexer.md", [lexer.id])
    shown = cli("show", sent["id"]).out
    assert all(words in shown for words in ("Café 2.0", "1 pending, 1 blocked", lexer.id, "Describe it"))


@pytest.mark.parametrize(
    ("right", "wrong", "saying"),
    [
        ("after = 1", "afterr = 1", "Task 'docs': `afterr` is not a key of a task. Did you mean `after`?"),
        ('due = "2h"', 'due = "soonish"', "Task '1'"),
        ('attach = "lexer.md"', 'attach = "gone.md"', "gone.md"),
        ("[[Task]]", "[Task]", "not valid TOML"),
        ('due = "2h"', "due = 0001-01-01T00:00:00+01:00", "is not a time"),
        ('lexer.md"\ndue', '\\u0000"\ndue', "no file can have that name"),
        pytest.param("key = 1", f"key = {'9' * 5000}", "too long", id="decimal"),
        pytest.param("key = 1", f"key = 0x{'f' * 5000}", "too long", id="hexadecimal"),
        ("Subject =", "task = 1\nSubject =", "given twice"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_nothing_is_sent(hub, cli, plan, right, wrong, saying):
    plan.write_text(PLAN.replace(right, wrong))
    ran = cli("plan", plan, code=None)
    assert (bool(ran.code), saying in ran.err, hub.owner.sent().items) == (True, True, [])


def test_a_lead_sends_a_plan_over_mcp_for_the_task_that_it_was_woken_for(hub):
    runner = HandRunner(hub, "lead", "li")
    goal = hub.owner.send("lead", "Release").id
    (order,) = runner.take()

    def call(name, **arguments):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        return hub.http("POST", "/mcp", request, order.token, headers).json["result"]["content"][0]["text"]

    assert "Task 'a'" in call("plan", tasks=[{"key": "a", "to": "li", "title": "Build"}])
    call("plan", tasks=[{"key": "a", "to": "li", "subject": "Build"}])
    assert "pending li: Build" in call("show")
    assert hub.delivery(goal).state == "blocked"


def test_a_pool_is_declared_in_a_file_beside_the_agents(make_hub, cli, tmp_path):
    hub = make_hub(agents=(agents := tmp_path / "agents"))
    hub.agent("li")
    (agents / "pools.toml").write_text('[Coders]\nmembers = ["li"]\ndescription = "Python"\n', encoding="utf-8-sig")
    (pool,) = eventually(lambda: cli("pool", "list", "--json").json["items"])
    assert (pool["name"], pool["members"], pool["description"]) == ("coders", ["li"], "Python")
