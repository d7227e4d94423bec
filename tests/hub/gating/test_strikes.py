"""Runs that move nothing: whose fault it is taken to be, and how work goes on without a person."""

import pytest

from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Usage
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def hub(make_hub):
    return make_hub(now=1e9, ring_backoff_secs=10, ring_backoff_max_secs=80)


@pytest.fixture
def runner(hub):
    return HandRunner(hub, "li")


def run(runner, act=None, outcome="succeeded", **results):
    """The next run, however long its gap. `act` gets its client and its lead's id."""
    hub = runner.hub
    if not (orders := runner.take()):
        hub.advance(80)
        orders = runner.take()
    (order,) = orders
    if act:
        act(hub.client(order.token), order.lead and order.lead.id)
    runner.end(order, outcome, **results)
    return order


def finish(li, task):
    return li.done(task, "42")


def breaker(hub):
    return hub.owner.agents.list().items[0].breaker


def told(hub):
    return [hub.owner.show(item.id) for item in hub.owner.inbox().items if item.subject.startswith("Set aside")]


def test_the_lead_is_the_most_urgent_task_and_finishing_it_rings_the_next_at_once(hub, runner):
    hub.owner.send("li", "Read this", kind="note", priority="urgent")
    later, first = hub.owner.send("li", "Later").id, hub.owner.send("li", "First", "Body", priority="high").id
    assert hub.owner.lead("li").task.id == first
    order = run(runner, finish)
    assert (order.lead.body, order.work.id, hub.owner.runs.show(order.run).lead) == ("Body", first, first)
    assert [order.lead.id for order in runner.take()] == [later]


def test_done_says_what_is_next(hub, runner):
    first, second = (hub.owner.send("li", "Task").id for _ in range(2))
    notes = [hub.owner.send("li", "News", kind="note").id for _ in range(2)]
    li = hub.client(runner.take()[0].token)
    assert f"{first} is still open" in li.done(notes[0]).next
    assert notes[1] in finish(li, first).next
    assert f"Next is task {second}" in li.done(notes[1]).next
    assert "Stop now" in finish(li, second).next


def test_a_one_task_run_may_work_only_on_its_lead(hub):
    runner = HandRunner(hub, AgentSpec("li", "command", one_task=True))
    first, second = (hub.owner.send("li", "Task").id for _ in range(2))
    li = hub.client(runner.take()[0].token)
    with refused("one_task", first):
        finish(li, second)
    assert second not in finish(li, first).next


def test_a_lead_that_is_being_worked_on_is_not_late_for_want_of_a_claim(make_hub):
    runner = HandRunner(hub := make_hub(now=1e9, escalate_after_secs=10), "li")
    for _ in range(2):
        hub.owner.send("li", "Long")
    runner.take()
    hub.advance(25, step=5)
    assert hub.owner.alerts().items == []


def test_a_run_without_done_is_told_so_and_the_sender_gets_its_last_words(hub, runner):
    task = hub.owner.send("li", "Count the invoices").id
    orders = [run(runner, last_text="There are 4711 invoices") for _ in range(3)]
    assert [order.work.setback for order in orders] == [None, "unfinished", "unfinished"]
    (note,) = told(hub)
    assert "There are 4711 invoices" in note.body and f"postbell reopen {task}" in note.body
    assert (hub.delivery(task).state, hub.delivery(task).set_aside, breaker(hub)) == ("blocked", True, None)
    with refused("set_aside"):
        hub.session("li").claim(task)
    assert hub.owner.audit.verify().ok


@pytest.mark.parametrize("loop", ["block on finished work", "same note", "same notes"])
def test_an_answer_that_moves_nothing_meets_growing_gaps_and_is_set_aside(hub, runner, loop):
    old = hub.owner.send("li", "Old").id
    run(runner, finish)
    task = hub.owner.send("li", "Loops").id

    def act(li, task):
        if loop == "block on finished work":
            assert "nothing to wait for" in li.block(task, "Waiting", on=old).reason
        else:
            li.progress(task, "Starting")
        if loop == "same notes":
            li.progress(task, "Step two")

    if loop != "block on finished work":
        run(runner, act)
    for gap in (10, 20):
        run(runner, act)
        hub.advance(gap - 1)
        assert runner.take() == []
        hub.advance(1)
    run(runner, act)
    assert (hub.delivery(task).set_aside, breaker(hub), len(told(hub))) == (True, None, 1)


def test_new_progress_clears_the_strikes_however_the_run_ends(hub, runner):
    task = hub.owner.send("li", "Long").id
    for step in range(2):
        for _ in range(2):
            run(runner, outcome="failed")
        run(runner, lambda li, task, step=step: li.progress(task, f"Step {step}"), "failed")
    assert run(runner, finish).work.setback == "interrupted"
    assert (hub.delivery(task).state, hub.owner.alerts().items) == ("done", [])


def test_a_program_that_takes_its_mail_in_its_own_order_earns_no_strike(hub, runner):
    task = hub.owner.send("li", "Last").id
    for note in [hub.owner.send("li", "News", kind="note").id for _ in range(4)]:
        run(runner, lambda li, _, note=note: li.done(note))
    assert (hub.delivery(task).state, hub.delivery(task).strikes) == ("pending", 0)


@pytest.mark.parametrize("way", ["reopen", "reply to the note", "reply to the task", "unpause"])
def test_a_task_that_was_set_aside_can_be_released(hub, runner, way):
    task = hub.owner.send("li", "Hard").id
    for _ in range(3):
        run(runner, outcome="failed")
    if way == "reopen":
        hub.owner.reopen(task)
    elif way == "unpause":
        hub.owner.agents.unpause("li")
    else:
        hub.owner.reply(told(hub)[0].id if "note" in way else task, "Try the other file")
    assert told(hub) == []
    run(runner, outcome="failed")
    assert (run(runner, finish).lead.id, hub.delivery(task).state) == (task, "done")


def test_an_agents_own_task_that_is_set_aside_reaches_a_person(hub, runner):
    task = hub.session("li").send("li", "Remind myself").id
    for _ in range(3):
        run(runner, outcome="failed", note="It crashed.")
    (alert,) = hub.owner.alerts().items
    assert task in alert.text and "It crashed." in alert.text
    hub.owner.cancel(task)
    assert hub.owner.alerts().items == []


def test_strikes_across_tasks_open_the_breaker_and_a_trial_closes_it(hub, runner):
    tasks = [hub.owner.send("li", "First").id]
    for _ in range(3):
        run(runner, outcome="failed")
    tasks += [hub.owner.send("li", f"Task {n}").id for n in range(2)]
    last = [run(runner, outcome="failed", note="No module named yaml.") for _ in range(3)][-1]
    (alert,) = hub.owner.alerts().items
    assert last.lead.id in alert.text and "No module named yaml." in alert.text and "by itself" in alert.remedy
    assert (runner.take(), breaker(hub)) == ([], "no_progress")
    assert "postbell_open_breakers 1.0" in hub.http("GET", "/metrics").body.decode()
    for _ in range(4):
        run(runner, outcome="failed")
    assert (breaker(hub), [alert.id for alert in hub.owner.alerts().items]) == ("no_progress", [alert.id])
    for _ in tasks:
        run(runner, finish)
    assert [hub.delivery(task).state for task in tasks] == ["done"] * 3
    assert (breaker(hub), hub.owner.alerts().items, told(hub)) == (None, [], [])


def test_bad_tasks_cannot_keep_an_agent_that_works_behind_its_breaker(hub, runner):
    bad = [hub.owner.send("li", "Bad", priority="urgent").id for _ in range(3)]
    for _ in bad:
        run(runner, outcome="failed")
    good = hub.owner.send("li", "Good").id
    assert (breaker(hub), run(runner, finish).lead.id) == ("no_progress", good)
    for _ in range(6):
        run(runner, outcome="failed")
    assert ([hub.delivery(task).set_aside for task in bad], breaker(hub)) == ([True] * 3, None)


def test_runs_that_leave_notes_unread_open_the_breaker_until_the_notes_are_gone(hub, runner):
    note = hub.owner.send("li", "News", kind="note").id
    for _ in range(3):
        run(runner)
    assert breaker(hub) == "no_progress"
    hub.owner.cancel(note)
    hub.sweep()
    assert (breaker(hub), hub.owner.alerts().items) == (None, [])


@pytest.mark.parametrize(
    ("limit", "wait"), [({"max_runs_per_hour": 1}, 3601), ({"max_daily_cost_usd": 1}, 86400 - 1e9 % 86400 + 1)]
)
def test_a_budgets_breaker_closes_when_its_window_has_passed(hub, limit, wait):
    runner = HandRunner(hub, AgentSpec("li", "command", **limit))
    task = hub.owner.send("li", "Dear").id
    run(runner, outcome="failed", note="It crashed.", usage=Usage(cost_usd=2))
    hub.advance(wait - 20)
    assert runner.take() == []
    (alert,) = [alert for alert in hub.owner.alerts().items if alert.kind == "breaker"]
    assert task in alert.text and "It crashed." in alert.text
    hub.advance(20)
    assert (breaker(hub), len(runner.take())) == (None, 1)
    assert alert.id not in [alert.id for alert in hub.owner.alerts().items]


@pytest.mark.parametrize("claims", [True, False])
@pytest.mark.parametrize("outcome", ["succeeded", "timed_out", "lost", "limited"])
def test_a_task_sent_once_is_never_retried(hub, runner, outcome, claims):
    task = hub.owner.send("li", "Pay the invoice", once=True).id
    run(runner, claims and (lambda li, task: li.claim(task)), outcome)
    hub.owner.agents.unpause("li")
    hub.advance(3600)
    (note,) = told(hub)
    assert (runner.take(), hub.delivery(task).set_aside, "`once`" in note.body) == ([], True, True)
    hub.owner.reopen(task)
    assert run(runner, finish).work.setback


def test_once_holds_when_a_claim_runs_out_or_a_review_sends_it_back(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    task = hub.owner.send("li", "Pay", once=True, review="bob").id
    li.claim(task, lease_seconds=5)
    hub.advance(6)
    with refused("set_aside"):
        hub.session("li").claim(task)
    finish(li, task)  # The first attempt was only slow.
    bob.done(bob.inbox().items[0].id, "Wrong account", verdict="send_back")
    assert hub.delivery(task).set_aside and "Wrong account" in told(hub)[0].body
    with refused("invalid", "Only a task"):
        hub.owner.send("li", "News", kind="note", once=True)
