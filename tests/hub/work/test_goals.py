from datetime import UTC, datetime

import pytest

from postbell.wire.mail import MessageQuery
from postbell.wire.plans import Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Usage
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def team(hub):
    """A lead, a worker, and a goal that the lead has claimed."""
    lead, li = hub.agent("lead"), hub.agent("li")
    lead.claim(goal := hub.owner.send("lead", "Release").id)
    return lead, li, goal


def task(key, to="li", **fields):
    return PlanTask(key=key, to=to, subject=f"Do {key}", **fields)


def test_a_goal_is_not_done_until_each_part_is_done_or_waived(hub, team):
    lead, li, goal = team
    first, second = (lead.send("li", subject, part_of=goal).id for subject in ("One", "Two"))
    lead.progress(goal, "Both are sent")
    li.done(first, "Done")
    with refused("parts_open", f"Still open: {second}."):
        lead.done(goal, "Released")
    li.fail(second, "No disk")
    with refused("parts_open", f"failed or were cancelled: {second}."):
        lead.done(goal, "Released")
    hub.owner.waive(goal, second, "Not needed")
    assert lead.done(goal, "Released").state == "done"
    assert [part.standing for part in hub.owner.goal(goal).parts] == ["done", "waived"]


def test_a_lead_sleeps_until_a_part_fails_and_again_once_it_has_reopened_it(hub, team):
    lead, li, goal = team
    ids = lead.plan(Plan(part_of=goal, tasks=[task("a"), task("b")])).tasks
    assert hub.delivery(goal).state == "blocked"
    with refused("parts_open"):
        lead.done(goal, "Released")
    li.fail(ids["a"], "No disk")
    assert (hub.delivery(goal).state, "No disk" in hub.delivery(goal).reason) == ("pending", True)
    assert hub.owner.inbox().items == []
    lead.reopen(ids["a"])
    li.done(ids["a"], "Done")
    assert hub.delivery(goal).waiting_on == [ids["b"]]
    li.done(ids["b"], "Done")
    assert goal in lead.wait(0).messages
    assert hub.owner.audit.verify().ok


def test_a_goal_whose_claim_ends_waits_for_its_parts(hub, team):
    lead, _, goal = team
    part = lead.send("li", "One", part_of=goal).id
    hub.owner.sessions.revoke(lead.session_id)
    assert hub.delivery(goal).waiting_on == [part]


def test_a_persons_goal_is_held_by_a_part_that_failed_and_they_get_one_note(hub, team):
    planned = hub.owner.plan(Plan(subject="Night", tasks=[task("a"), task("b", after=["a"])]))
    team[1].fail(planned.tasks["a"], "No disk")
    assert hub.delivery(planned.id).held_by == [planned.tasks["a"]]
    assert [item.subject for item in hub.owner.inbox().items if item.kind == "note"] == ["Failed: Do a"]


def test_no_part_can_wait_for_its_goal_and_no_stranger_can_add_one(hub, team):
    lead, li, goal = team
    later = hub.owner.send("li", "Announce", after=[goal]).id
    with refused("dependency_cycle"):
        lead.send("li", "One", part_of=goal, after=[later])
    part = lead.send("li", "One", part_of=goal).id
    with refused("dependency_cycle"):
        li.block(part, "Waiting", on=[goal])
    with refused("not_yours"):
        li.send("lead", "Mine", part_of=goal)
    with refused("not_yours"):
        li.goal(goal)


def test_cancelling_a_goal_cancels_its_open_parts_at_every_depth_and_holds_what_waits_outside(hub, team):
    lead, li, goal = team
    tasks = [task("a"), task("b", approve="owner"), task("c", part_of="d"), task("d", after=["b"])]
    ids = lead.plan(Plan(part_of=goal, tasks=tasks)).tasks
    li.done(ids["a"], "Done")
    outside = hub.owner.send("li", "Outside", after=[ids["c"]]).id
    hub.owner.cancel(goal, reason="Not this week")
    tree = {part.subject: (part.state, part.depth) for part in hub.owner.goal(goal).parts}
    assert tree == {"Do a": ("done", 1), "Do b": ("cancelled", 1), "Do d": ("cancelled", 1), "Do c": ("cancelled", 2)}
    assert hub.delivery(outside).held_by == [ids["c"]]
    assert (lead.inbox().items, [item.subject for item in hub.owner.inbox().items]) == ([], ["Held: Outside"])


@pytest.mark.parametrize(
    ("tasks", "code", "saying"),
    [
        ([task("lexer"), task("b", after=["lexre"])], "unknown_key", "Task 'b': `after` names 'lexre'"),
        ([task("a"), task("b", to="nobody")], "unknown_member", "Task 'b': There is no member"),
        ([task("a"), task("a")], "duplicate_key", "Task 'a'"),
        ([task("a", after=["b"]), task("b", after=["a"])], "dependency_cycle", "a after b after a"),
        ([task("a"), task("b", after=["a"], part_of="a")], "dependency_cycle", "Task 'a'"),
    ],
    ids=["key", "member", "duplicate", "cycle", "part after its goal"],
)
def test_a_mistake_in_a_plan_names_the_task_and_sends_nothing(hub, tasks, code, saying):
    hub.agent("li")
    for dry_run in (True, False):
        with refused(code, saying):
            hub.owner.plan(Plan(subject="Night", tasks=tasks, dry_run=dry_run))
    assert hub.owner.sent().items == []


def test_a_dry_run_gives_the_order_and_a_retry_makes_no_second_plan(hub):
    hub.agent("li"), hub.agent("bob")
    tasks = [task("c", after=["a", "b"], review=[]), task("a", once=True, due=60), task("b", expect=["b.md"])]
    fields = {"subject": "Night", "tasks": tasks, "review": ["bob"], "priority": "high"}
    assert hub.owner.plan(Plan(**fields, dry_run=True)).order == [["a", "b"], ["c"]]
    assert hub.owner.sent().items == []
    first, again = (hub.owner.plan(Plan(**fields), idempotency_key="night") for _ in range(2))
    assert (again, len(hub.owner.sent().items)) == (first, 4)
    a, b, c = (hub.owner.show(first.tasks[key]) for key in "abc")
    assert (a.once, a.priority, round((a.due - a.created_at).total_seconds())) == (True, "high", 60)
    assert (b.review, b.expect, c.review, c.part_of, {*c.after}) == (["bob"], ["b.md"], [], first.id, {a.id, b.id})
    assert hub.owner.audit.verify().ok


def test_a_persons_own_goal_lets_them_sleep_once_its_parts_are_done(hub):
    li = hub.agent("li")
    planned = hub.owner.plan(Plan(subject="Night", tasks=[task("a")]))
    li.done(planned.tasks["a"], "Done")
    hub.advance(8 * 3600)
    assert (hub.delivery(planned.id).state, hub.owner.alerts().items) == ("pending", [])


@pytest.mark.parametrize("database", [None], ids=["sqlite"])
def test_a_leads_healthy_plan_of_200_tasks_and_eight_hours_troubles_nobody(make_hub, database):
    hub = make_hub(now=1_800_000_000, sweep_secs=3600, run_lease_secs=3600, rate_limit=0)
    runner = HandRunner(hub, "lead", "li", "bob", AgentSpec("tests", "check", checks=True, one_task=True))
    hub.owner.members.add("coders", "pool", members=["li", "bob"])
    # The first 130 are ready at once and quick, which is past an hour's budget of runs. The rest are slow.
    tasks = [task(str(n), "coders", after=[str(n - 2)] * (n >= 130), review=["tests"] * (n < 70)) for n in range(200)]
    goal = hub.owner.send("lead", "Night").id
    (order,) = runner.take()
    hub.client(order.token).plan(Plan(part_of=goal, tasks=tasks))
    runner.end(order)
    began = hub.now()
    while orders := runner.take():
        if any(order.lead.after for order in orders):
            hub.advance(830)
        for order in orders:
            hub.client(order.token).done(order.lead.id, "Done", verdict="accept" if order.agent == "tests" else None)
            runner.end(order, usage=Usage(cost_usd=0.25))
    hub.advance(3600)
    tree = hub.owner.goal(goal)
    assert hub.now() - began > 9 * 3600
    assert [part.state for part in tree.parts] == ["done"] * 200
    assert (tree.goal.state, tree.cost_usd) == ("done", 67.75)
    assert (tree.parts[0].cost_usd, tree.cost_by_agent["tests"]) == (0.5, 17.5)
    assert hub.events(action="alert") == hub.events(action="breaker") == hub.events(action="strike") == []


def test_edit_changes_the_order_and_the_deadline_of_an_open_task(hub):
    li = hub.agent("li")
    now = datetime.fromtimestamp(hub.now(), UTC)
    first, second = hub.owner.send("li", "One").id, hub.owner.send("li", "Two", due=now).id
    hub.advance(1)
    assert [alert.message for alert in hub.owner.alerts().items] == [second]
    hub.owner.edit(second, priority="urgent", due=now.replace(year=now.year + 4))
    hub.owner.edit(first, due=now)
    hub.advance(1)
    assert [alert.message for alert in hub.owner.alerts().items] == [first]
    assert [item.id for item in li.inbox().items] == [second, first]
    assert [item.id for item in hub.owner.messages(MessageQuery(q="two", priority="urgent")).items] == [second]
    with refused("not_sender"):
        li.edit(first, priority="low")
    li.done(first, "Done")
    with refused("closed"):
        hub.owner.edit(first, priority="low")
    assert hub.owner.audit.verify().ok


def test_whoever_holds_a_goal_waives_the_parts_that_it_added_and_no_others(hub, team):
    lead, li, goal = team
    own, given = (sender.send("li", "Part", part_of=goal).id for sender in (lead, hub.owner))
    asked = lead.send("owner", "May I?", part_of=goal).id
    li.fail(own, "No disk")
    with refused("not_sender"):
        lead.waive(goal, given, "Too hard")
    with refused("asked_of_a_person"):
        lead.waive(goal, asked, "Too slow")
    lead.waive(goal, own, "Done another way")
    li.done(given, "Done"), hub.owner.done(asked, "Yes")
    assert lead.done(goal, "Released").state == "done"


def test_a_field_that_is_wrong_over_http_is_named_by_its_tasks_key(hub):
    for wrong, saying in (({"priority": "soon"}, "`priority` cannot be"), ({"aftr": []}, "The request has an unknown")):
        tasks = [{"key": "a", "to": "owner", "subject": "A"}, {"to": "owner", "subject": "B", **wrong, "key": "docs"}]
        with refused("invalid", f"Task 'docs': {saying}"):
            hub.owner.plan({"subject": "Night", "tasks": tasks})


def test_a_plan_behind_a_failure_warns_of_each_held_task_and_sends_one_note(hub, team):
    _, li, _ = team
    li.fail(lost := hub.owner.send("li", "Fetch", notify=False).id, "No disk")
    tasks = [task("a", after=[lost]), task("b", after=["a"]), task("c", after_end=[lost])]
    planned = hub.owner.plan(Plan(subject="Ship", tasks=tasks))
    held = [warning.partition(":")[0] for warning in planned.warnings if f"held, because {lost}" in warning]
    assert held == ["Task 'a'", "Task 'b'", "The goal"]
    assert [part.standing for part in hub.owner.goal(planned.id).parts] == ["held", "pending", "blocked"]
    notes = hub.do(lambda act: act.tx.column("SELECT subject FROM messages WHERE subject LIKE 'Held:%'"))
    assert notes == ["Held: Do a and 2 more"]


def test_a_plan_cannot_wait_for_work_that_waits_for_its_goal(hub, team):
    lead, _, goal = team
    later = lead.send("li", "Announce", after=[goal]).id
    with refused("dependency_cycle", "Task 'b'"):
        lead.plan(Plan(part_of=goal, tasks=[task("a"), task("b", after=["a", later])]))


def test_a_plan_or_goal_too_large_for_one_transaction_is_refused(hub, team, monkeypatch):
    lead, _, goal = team
    with refused("invalid", "400 recipients in all"):
        lead.plan(Plan(part_of=goal, tasks=[task(str(n), to=["li", "lead"]) for n in range(200)]))
    monkeypatch.setattr("postbell.hub.gating.goals.MAX_PARTS", 2)
    lead.send(["li", "owner"], "Part", part_of=goal)
    with refused("too_many_parts", "counting each recipient"):
        lead.send("li", "One more", part_of=goal)


def test_every_approval_of_a_large_plan_is_asked_for_by_the_next_sweep(hub, team):
    hub.owner.plan(Plan(subject="Ship", tasks=[task(str(n), approve="owner") for n in range(12)]))
    hub.advance(1)
    assert (
        hub.do(lambda act: act.tx.value("SELECT count(*) FROM gates WHERE kind = 'approve' AND target LIKE '@%'")) == 0
    )


def test_a_task_of_a_plan_can_be_a_reply(hub, team):
    lead, _, goal = team
    planned = lead.plan(Plan(part_of=goal, tasks=[task("a", reply_to=goal)]))
    assert lead.show(planned.tasks["a"]).reply_to == goal
