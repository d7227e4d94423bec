"""Stopping a run, as the hub sees it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from postbell.hub.core.actions import Action
from postbell.hub.states import transitions
from postbell.store.tables.mail import DeliveryRow
from postbell.wire.runner_protocol import PROTOCOL, Take
from tests.command_line import run_command
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def runner(hub):
    return HandRunner(hub, "li", "bo")


@pytest.fixture
def task(hub, runner):
    return hub.owner.send("li", "Take forty steps").id


@pytest.fixture
def order(runner, task):
    return runner.take()[0]


def told(runner, timeout=0, stopping=()):
    return runner.line.take(Take(PROTOCOL, runner.name, runner.running, timeout, stopping=[*stopping])).stop


WAYS = {
    "stop": lambda admin, run: admin.runs.stop(run.id),
    "pause": lambda admin, run: admin.agents.pause("li", now=True),
    "pause all": lambda admin, run: admin.agents.pause_all(now=True),
    "revoke": lambda admin, run: admin.sessions.revoke(run.session),
    "cancel": lambda admin, run: admin.cancel(run.lead),
    "reassign": lambda admin, run: admin.reassign(run.lead, "owner"),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_runner_hears_at_once_and_the_seat_is_free_only_when_the_run_has_ended(hub, runner, task, order, way):
    li, ann = hub.client(order.token), hub.human("ann", admin=True)
    li.claim(task)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(told, runner, 25)
        WAYS[way](ann, hub.owner.runs.show(order.run))
        assert waiting.result(20) == runner.renew() == [order.run]
    assert not told(runner, stopping=[order.run])
    with refused("session_ended", "This run was stopped: ann"):
        li.done(task, "All forty")
    hub.owner.agents.unpause("li")
    urgent = hub.owner.send("li", "Now this", priority="urgent").id
    assert not runner.take()

    run = runner.end(order, "failed", exit_code=3)
    assert (run.outcome, run.note.split()[0]) == ("stopped", "ann")
    assert [event.member for event in hub.events(action="run_stop")] == ["ann"]
    assert hub.owner.runs.show(runner.take()[0].run).lead == urgent


def test_run_stop_sets_the_task_aside_until_it_is_reopened(hub, runner, task, order):
    hub.owner.runs.stop(order.run, reason="wrong branch")
    hub.owner.runs.stop(order.run)
    runner.end(order, "stopped")
    assert (hub.delivery(task).state, "wrong branch" in hub.delivery(task).reason) == ("blocked", True)
    hub.advance(120)
    assert not runner.take()
    hub.owner.reopen(task)
    assert runner.take()[0].ring.messages == [task]


def test_only_an_admin_stops_a_run_and_only_one_that_is_running(hub, runner, task, order):
    assert hub.http("POST", f"/v1/runs/{order.run}/stop", token=hub.session("bo").token).status == 403
    hub.owner.send("li", "Next")
    runner.take()
    [queued] = (run for run in hub.owner.runs.list().items if run.state == "queued")
    with refused("run_queued", "agent pause li"):
        hub.owner.runs.stop(queued.id)
    runner.end(order)
    with refused("run_ended", "succeeded"):
        hub.owner.runs.stop(order.run)


def test_a_run_goes_on_when_what_is_cancelled_is_not_what_it_works_on(hub, runner, task, order):
    other, untouched = hub.owner.send("li", "Other").id, hub.owner.send("li", "Untouched").id
    hub.owner.cancel(untouched)
    hub.client(order.token).claim(other)
    hub.owner.cancel(task)
    hub.owner.agents.pause("li")
    assert not told(runner)
    hub.owner.cancel(other)
    assert told(runner) == [order.run]


def test_a_run_that_only_leads_with_a_cancelled_task_is_stopped(hub, runner, task, order):
    hub.owner.cancel(task)
    assert told(runner) == [order.run]


def test_a_run_is_not_stopped_for_its_own_act_nor_for_what_the_hub_makes_of_it(hub, runner, task, order):
    li = hub.client(order.token)
    caller = hub.run(hub.hub.authenticate(order.token))

    def cancel_as_a_consequence(act):
        delivery = act.tx.first(DeliveryRow, "WHERE message = :id", id=task)
        transitions.move(replace(act, caller=caller).by_hub(), delivery, Action.CANCEL, "cancelled")

    hub.do(cancel_as_a_consequence)
    li.claim(own := li.send("li", "A reminder").id)
    li.cancel(own)
    assert not told(runner)


def test_a_stopped_run_whose_runner_is_cut_off_keeps_the_seat_until_its_lease_ends(hub, order):
    hub.owner.runs.stop(order.run)
    hub.sweep()
    assert hub.owner.runs.show(order.run).state == "running"
    hub.advance(order.lease_secs + 1)
    run = hub.owner.runs.show(order.run)
    assert (run.outcome, "stopped saying that it lives" in run.note) == ("stopped", True)


def test_the_commands_pause_and_unpause_everyone(hub, runner, order, capsys, monkeypatch):
    monkeypatch.setenv("POSTBELL_URL", hub.url)

    def agent(*words, code=0):
        return run_command(capsys, "agent", *words, token=hub.owner_token, code=code)

    assert "name or --all" in agent("pause", code=2).err
    assert f"Still under way: {order.run}" in agent("pause", "--all").err
    assert f"Stopping {order.run}" in agent("pause", "--all", "--now").err
    assert told(runner) == [order.run]
    assert "2 agents" in agent("unpause", "--all").out
    assert not any(one.breaker for one in hub.owner.agents.list().items)
