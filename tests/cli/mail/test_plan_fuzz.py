"""Whatever a plan's file holds, all its tasks are sent as written, or none is and the refusal says why."""

import json
import tomllib
from datetime import date, datetime, time

import pytest
from hypothesis import strategies as st

from postbell.wire.mail import MessageQuery
from tests.fuzzing import ODD_VALUES, cuts, fuzz, spliced, swapped, swaps

PLAN = {
    "subject": "Release",
    "body": "All of it.",
    "due": "3d",
    "priority": "High",
    "review": ["bob"],
    "to": "owner",
    "task": [
        {"key": 1, "to": "li", "subject": "Split", "body_file": "a.md", "attach": ["a.md"], "due": date(2099, 1, 15)},
        {"key": "docs", "to": ["li"], "subject": "Describe", "body": "In full.", "after": 1, "at": "2h", "once": True},
    ],
    "Task": [{"key": "ship", "to": "li", "subject": "Ship", "after_end": ["1"], "part_of": "docs", "expect": "b.md"}],
}
TIMES = [date.min, date.max, time(9), *map(datetime.fromisoformat, ("0001-01-01T00:00+23:59", "9999-12-31T23:59"))]
VALUES = [*ODD_VALUES, *TIMES, "docs", "ship", 1, "li", "bob", "owner", "0s", "999999999w", "job-1", "a,,b"]
PIECES = st.sampled_from([*'\n"=[]{}.,#\\\0', "9" * 5000, "[" * 2000, "\nkind = 'note'\n", "\napprove = 'owner'\n"])


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return str(value) if isinstance(value, date | time | float) else json.dumps(value, ensure_ascii=False)


@pytest.fixture
def team(make_hub, tmp_path):
    hub = make_hub(rate_limit=0)
    for name in ("li", "bob"):
        hub.agent(name)
    (tmp_path / "a.md").write_text("Tokens first.")
    return hub


@fuzz(50, swaps(VALUES, most=2), st.just([]) | cuts(PIECES, most=2))
def test_a_damaged_plan_is_sent_whole_or_refused(team, cli, tmp_path, changes, damage):
    text = spliced("".join(f"{key} = {toml(value)}\n" for key, value in swapped(PLAN, changes).items()), damage)
    (file := tmp_path / "plan.toml").write_text(text, encoding="utf-8", errors="replace")
    before = team.owner.sent(MessageQuery(limit=1)).items
    ran = cli("plan", file, "--json", code=None)
    if ran.code:
        refusal = json.loads(ran.out or ran.err)
        assert refusal["status"] < 500 and refusal["detail"]
        assert [one.id for one in team.owner.sent(MessageQuery(limit=1)).items] == [one.id for one in before]
        return
    written = tomllib.loads(file.read_text(encoding="utf-8"))
    tasks = [*written.get("task", ()), *written.get("Task", ())]
    assert [*ran.json["tasks"]] == [str(task["key"]) for task in tasks]
    for task, message_id in zip([written, *tasks], [ran.json["id"], *ran.json["tasks"].values()], strict=True):
        message = team.owner.show(message_id)
        assert message.subject.split() == task["subject"].split()
        assert message.body == ("Tokens first." if "body_file" in task else task.get("body", ""))
