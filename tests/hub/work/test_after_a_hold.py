"""A hold's alert ends with the hold. Work that is late by then must not be left with neither alert nor deadline."""

import contextlib
import random
from datetime import UTC, datetime

import pytest

from postbell.client.nouns import Checks
from postbell.client.transport import Transport
from postbell.hub.core.views import names_in
from postbell.hub.mail.messages import cause_of, hold_of
from postbell.store.tables.mail import DeliveryRow
from postbell.wire.base import DAY
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec, Hold, Recheck
from tests.fuzzing import FACTOR
from tests.hub.by_hand import HandRunner

PATIENCE = 1801


def alerts_on(hub, task):
    return [alert.kind for alert in hub.owner.alerts().items if alert.message == task]


def outlast_its_due(hub, task):
    hub.advance(2 * DAY, step=DAY / 2)
    assert alerts_on(hub, task) == ["held"]


def assert_a_person_hears_again(hub, task):
    assert alerts_on(hub, task) == []
    hub.advance(PATIENCE)
    assert alerts_on(hub, task) == ["overdue"]


def test_a_held_goal_that_its_person_takes_up(hub):
    li, ann = hub.agent("li"), hub.human("ann")
    goal = ann.send("ann", "Release").id
    li.fail(ann.send("li", "Build", part_of=goal).id, "No compiler")
    outlast_its_due(hub, goal)
    ann.claim(goal, lease_seconds=DAY)
    assert_a_person_hears_again(hub, goal)


def test_a_persons_task_that_is_released_after_its_given_due_time(hub):
    li, _ = hub.agent("li"), hub.human("ann")
    build = hub.owner.send("li", "Build").id
    ship = hub.owner.send("ann", "Ship", after=[build], due=datetime.fromtimestamp(hub.now() + DAY, UTC)).id
    li.fail(build, "No compiler")
    outlast_its_due(hub, ship)
    hub.owner.waive(ship, build, "Ship the old build")
    assert_a_person_hears_again(hub, ship)


@pytest.mark.parametrize("due_in", [None, DAY])
def test_work_that_a_checker_held_and_then_never_checks_again(hub, due_in):
    runner = HandRunner(hub, AgentSpec("tests", "check", checks=True, repo=True, lands=True, one_task=True))
    li, due = hub.agent("li"), due_in and datetime.fromtimestamp(hub.now() + due_in, UTC)
    task = hub.owner.send("li", "Task", review=["tests"], due=due).id
    li.done(task, "Done")
    (order,) = runner.take()
    hub.client(order.token).claim(order.lead.id)
    Checks(Transport(hub.url, order.token, timeout=30, retries=0)).hold(order.lead.id, Hold("branch", "1 failed"))
    runner.end(order)
    hub.advance(2 * DAY, step=DAY / 2)
    assert runner.line.recheck(Recheck(PROTOCOL, runner.name, "tests")).reviews == 1
    assert hub.do(unwatched) == []
    hub.advance(2 * PATIENCE, step=PATIENCE)
    assert alerts_on(hub, task) == alerts_on(hub, order.lead.id) == ["overdue"]


def unwatched(act):
    causes = {*act.tx.column("SELECT cause FROM alerts WHERE ended_at IS NULL")}
    return [
        row
        for row in act.tx.select(DeliveryRow, "WHERE closed_at IS NULL AND escalate_at IS NULL")
        if causes.isdisjoint([cause_of(row), *(f"{hold_of(each)} {row.sender}" for each in names_in(row.held_by))])
    ]


@pytest.mark.fuzz
@pytest.mark.parametrize("database", [None])
def test_no_history_of_goals_reviews_and_due_times_leaves_open_mail_unwatched(make_hub, database):
    hub, dice = make_hub(now=1e9, rate_limit=0, sweep_secs=1e6), random.Random(FACTOR)
    team = {"li": hub.agent("li"), "bob": hub.agent("bob"), "ann": hub.human("ann")}

    def name():
        return dice.choice([*team])

    def waiter(on):
        due = datetime.fromtimestamp(hub.now() + 9000, UTC)
        if (shape := dice.choice(["after", "after, due", "goal", "review"])) == "goal":
            goal = team[name()].send(name(), "Goal").id
            return goal, hub.owner.send(name(), "Part", part_of=goal).id
        if shape == "review":
            task = hub.owner.send("li", "Task", review=[dice.choice(["bob", "ann"])]).id
            team["li"].done(task, "Did it")
            return task, hub.delivery(task).waiting_on[0]
        return team[name()].send(name(), "Task", after=[on], due=due if "due" in shape else None).id, on

    def holder(id):
        return team[next(each.to for each in hub.owner.show(id).deliveries if not each.reassigned_to)]

    steps = [
        lambda task, cause: hub.advance(2 * DAY, step=DAY),
        lambda task, cause: hub.owner.waive(task, cause, "Go on"),
        lambda task, cause: hub.owner.reopen(cause),
        lambda task, cause: dice.choice([hub.owner, *team.values()]).reassign(dice.choice([task, cause]), name()),
        lambda task, cause: holder(cause).fail(cause, "No"),
        lambda task, cause: holder(cause).done(cause, "Did it", verdict=dice.choice([None, "send_back"])),
        lambda task, cause: holder(task).claim(task, lease_seconds=3 * DAY),
        lambda task, cause: holder(task).block(task, "Waiting", on=[cause]),
    ]
    for _ in range(16 * FACTOR):
        task, cause = waiter(team[name()].send(name(), "First").id)
        for step in [steps[4], steps[0], *dice.choices(steps, k=6)]:
            with contextlib.suppress(Conflict, Forbidden, Invalid):
                step(task, cause)
            assert hub.do(unwatched) == []
