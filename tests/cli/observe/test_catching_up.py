import time
from types import SimpleNamespace

from postbell.cli.mail import goal
from postbell.wire.plans import Plan, PlanTask
from tests.command_line import run_command


def release(hub):
    tasks = [PlanTask(key="a", to="li", subject="Lexer"), PlanTask(key="b", to="li", subject="Docs", after=["a"])]
    return hub.owner.plan(Plan(subject="Release", tasks=tasks))


def test_the_digest_prints_each_cause_with_what_it_holds(hub, li, capsys):
    plan = release(hub)
    hub.session("li").fail(plan.tasks["a"], "No disk\n\x1b[2Jat all")
    printed = run_command(capsys, "digest", "--since", "12h").out
    assert "0 done, 1 failed, 2 held" in printed and "\x1b" not in printed
    assert f"{plan.tasks['a']}  Lexer failed: No disk" in printed and f"holds {plan.tasks['b']}  Docs" in printed


def test_watching_a_goal_prints_each_change_and_ends_with_its_parts(hub, li, capsys, monkeypatch):
    plan, worker = release(hub), hub.session("li")
    a, b = plan.tasks.values()
    steps = [
        lambda: worker.fail(a, "No disk"),
        lambda: None,
        lambda: hub.owner.reopen(a),
        lambda: (worker.done(a, "Done"), worker.done(b, "Done")),
    ]
    monkeypatch.setattr(goal, "time", SimpleNamespace(sleep=lambda _: steps.pop(0)(), strftime=time.strftime))
    lines = run_command(capsys, "show", plan.id, "--watch").out.splitlines()
    assert [line.split()[2] for line in lines if line.split()[1:2] == [a]] == ["failed", "pending", "done"]
    assert (lines[-1], steps) == ("Parts: 2 done", [])
