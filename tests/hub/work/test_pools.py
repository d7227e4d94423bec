from concurrent.futures import ThreadPoolExecutor

import pytest

from postbell.wire.mail import MessageQuery
from postbell.wire.runner_protocol import PROTOCOL, PoolSpec, Register
from postbell.workspace.current import render
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def hub(make_hub):
    return make_hub(sweep_secs=3600)


@pytest.fixture
def runner(hub):
    runner = HandRunner(hub, "li", "bob")
    hub.owner.members.add("coders", "pool", members=["li", "bob"])
    return runner


def holder(hub, task):
    (current,) = (each for each in hub.owner.show(task).deliveries if not each.reassigned_to)
    return current.to


def finish(hub, runner, order):
    hub.client(order.token).done(order.lead.id, "Done")
    runner.end(order)


def test_each_member_gets_one_task_and_the_most_urgent_follows_as_soon_as_one_is_free(hub, runner):
    with ThreadPoolExecutor(4) as threads:
        tasks = [*threads.map(lambda n: hub.client(hub.owner_token).send("coders", f"Task {n}").id, range(4))]
    assert sorted(holder(hub, task) for task in tasks) == ["bob", "coders", "coders", "li"]
    urgent = hub.owner.send("coders", "Now", priority="urgent").id
    first, second = runner.take()
    assert first.lead.id != second.lead.id
    finish(hub, runner, first)
    assert holder(hub, urgent) == first.agent
    assert hub.delivery(urgent, first.agent).pool == "coders"
    assert hub.owner.audit.verify().ok


def test_a_released_task_is_handed_over_by_the_done_that_releases_it(hub, runner):
    first = hub.owner.send("owner", "Decide").id
    second = hub.owner.send("coders", "Build", after=[first]).id
    assert holder(hub, second) == "coders"
    hub.owner.done(first, "Decided")
    assert holder(hub, second) in ("li", "bob")


def test_a_task_that_a_pool_gave_out_is_listed_once_and_not_as_cancelled(hub, runner):
    task = hub.owner.send("coders", "Build").id
    assert [(item.to, item.state) for item in hub.owner.sent().items] == [(holder(hub, task), "pending")]
    assert hub.owner.sent(MessageQuery(state="cancelled")).items == []
    assert [item.id for item in hub.owner.sent(MessageQuery(to="coders")).items] == [task]


def test_an_agent_that_listens_for_itself_gets_a_task_when_it_waits_and_keeps_it_while_it_works(hub):
    ann, joe = hub.agent("ann"), hub.agent("joe")
    hub.owner.members.add("writers", "pool", members=["ann", "joe"])
    sent = hub.owner.send("writers", "Write")
    assert "Nothing can wake any agent of writers" in sent.warnings[0]
    assert ann.wait(0).messages == [sent.id]
    hub.advance(20)
    assert joe.wait(0).messages == []


@pytest.mark.parametrize("stop", ["rests", "is paused"])
def test_a_task_moves_on_with_its_progress_when_its_member_stops_but_not_while_it_runs(hub, runner, stop):
    task = hub.owner.send("coders", "Build").id
    (order,) = runner.take()
    hub.client(order.token).progress(task, "Half is built")
    if stop == "is paused":
        hub.owner.agents.pause(order.agent)
    assert holder(hub, task) == order.agent
    runner.end(order, *(["limited"] if stop == "rests" else []), trouble="limited" if stop == "rests" else None)
    (then,) = runner.take()
    assert (then.agent != order.agent, then.lead.id) == (True, task)
    assert hub.delivery(task, then.agent).progress == "Half is built"


def test_a_once_task_moves_on_only_if_no_run_has_had_it(hub, runner):
    task = hub.owner.send("coders", "Pay", once=True).id
    hub.owner.agents.pause(first := holder(hub, task))
    (order,) = runner.take()
    hub.owner.agents.unpause(first)
    runner.end(order, "limited", trouble="limited")
    assert (holder(hub, task), runner.take()) == (order.agent, [])


def test_a_task_that_was_given_to_a_member_by_name_stays_with_it(hub, runner):
    task = hub.owner.send("li", "Only li knows how").id
    hub.owner.agents.pause("li")
    assert holder(hub, task) == "li"


def test_a_pool_reviews_its_own_work_through_another_member(hub, runner):
    task = hub.owner.send("coders", "Build", review=["coders"]).id
    (order,) = runner.take()
    other = ({"li", "bob"} - {order.agent}).pop()
    hub.owner.agents.pause(other)
    finish(hub, runner, order)
    assert runner.take() == []
    hub.owner.agents.unpause(other)
    (review,) = runner.take()
    assert (review.agent, review.lead.review_of) == (other, task)


def test_an_agents_reviewers_follow_its_tasks_only_into_pools_that_it_is_in(hub, runner):
    lead = hub.agent("lead")
    hub.owner.members.add("all", "pool", members=["lead", "li"])
    hub.owner.send("lead", "Ship", review=["owner"])
    assert [hub.owner.show(lead.send(pool, "Build").id).review for pool in ("coders", "all")] == [[], ["owner"]]


def test_a_pool_with_nobody_to_wake_escalates_until_somebody_is_back(hub, runner):
    hub.owner.agents.pause_all()
    task = hub.owner.send("coders", "Build").id
    hub.advance(1801)
    assert "in the pool coders" in next(alert.text for alert in hub.owner.alerts().items if alert.message == task)
    runner.take()
    hub.owner.agents.unpause("bob")
    assert holder(hub, task) == "bob"
    assert not [alert for alert in hub.owner.alerts().items if alert.message == task]


def test_a_note_goes_to_every_member_and_a_reply_goes_with_its_task(hub, runner):
    hub.owner.agents.pause_all()
    assert hub.owner.send("coders", "Lunch", kind="note").to == ["li", "bob"]
    reply = hub.owner.reply(hub.owner.send("coders", "Build").id, "Use tabs").id
    hub.owner.agents.unpause("bob")
    assert holder(hub, reply) == "bob"


def test_a_pool_holds_only_agents_and_has_no_session(hub, runner):
    with refused("invalid", "only agents"):
        hub.owner.members.add("mixed", "pool", members=["li", "owner"])
    with refused("invalid", "is a pool"):
        hub.owner.sessions.open("coders")
    assert hub.owner.members.set_pool("coders", ["BOB"]).members == ["bob"]
    assert holder(hub, hub.owner.send("coders", "Build").id) == "bob"


def test_a_runners_file_declares_pools_and_a_mistake_in_it_changes_nothing(hub, runner):
    def declare(*agents):
        request = Register(PROTOCOL, runner.name, runner.specs, None, [PoolSpec("night", [*agents])])
        return runner.line.register(request).problems

    assert declare("li") == {}
    assert "bobb" in declare("li", "bobb")["pools.toml"]
    assert {member.name: member.members for member in hub.owner.members.list().items}["night"] == ["li"]
    with refused("conflict", "pools.toml"):
        hub.owner.members.set_pool("night", ["bob"])
    assert (declare("li", "bob"), hub.owner.alerts().items) == ({}, [])


@pytest.mark.parametrize("author_is", ["free", "busy", "resting"])
def test_work_that_is_sent_back_leaves_its_author_only_if_it_would_wait_there(hub, runner, author_is):
    task = hub.owner.send("coders", "Build", review=["owner"]).id
    (order,) = runner.take()
    finish(hub, runner, order)
    if author_is != "free":
        hub.owner.send(order.agent, "Something long")
        (other,) = runner.take()
    if author_is == "resting":
        runner.end(other, "limited", trouble="limited")
    hub.owner.done(hub.delivery(task, order.agent).waiting_on[0], "It drops a row", verdict="send_back")
    (again,) = runner.take()
    assert (again.lead.id, again.agent == order.agent) == (task, author_is == "free")
    assert "It drops a row" in render(hub.client(again.token).resume())


def test_work_that_is_sent_back_stays_with_the_run_that_handed_it_in(hub, runner):
    task = hub.owner.send("coders", "Build", review=["owner"]).id
    (order,) = runner.take()
    (review,) = hub.client(order.token).done(task, "Done").waiting_on
    hub.owner.done(review, "It drops a row", verdict="send_back")
    assert holder(hub, task) == order.agent


def test_a_pools_goal_wakes_a_member_when_a_part_fails(hub, runner):
    goal = hub.owner.send("coders", "Release", after=[first := hub.owner.send("owner", "Decide").id]).id
    part = hub.owner.send("owner", "Sign", part_of=goal).id
    hub.owner.done(first, "Decided")
    hub.owner.fail(part, "No pen")
    assert [order.lead.id for order in runner.take()] == [goal]
