from datetime import UTC, datetime

import pytest

from postbell.hub.core.settings import load_settings
from postbell.hub.gating import strikes
from postbell.hub.mail.messages import deliveries_of, find_message
from postbell.hub.overview import digest
from postbell.wire.base import DAY
from postbell.wire.errors import Invalid
from postbell.wire.plans import Plan, PlanTask
from postbell.wire.runner_protocol import AgentSpec, Change
from postbell.wire.runs import Usage
from tests.harness import refused
from tests.hub.by_hand import HandRunner
from tests.hub.service import all_sent, chat_service

NOON = 1_800_014_400


def set_aside(hub, task):
    hub.do(lambda act: strikes.set_aside(act, deliveries_of(act, find_message(act, task).seq)[0], "It hangs."))


def causes(client):
    return {holdup.id: (holdup.why, sorted(holdup.holds.values())) for holdup in client.digest().held}


def test_a_long_reason_keeps_its_end_where_a_test_run_names_what_failed(hub):
    li, reason = hub.agent("li"), "pytest failed:\n" + "a line of a traceback\n" * 200 + "FAILED test_total"
    waiter = hub.owner.send("li", "Release", after=[task := hub.owner.send("li", "Add up").id]).id
    li.fail(task, reason)
    found = hub.owner.digest()
    for told in (found.failed[0].text, found.held[0].reason, hub.delivery(waiter).reason):
        assert ("pytest failed" in told, "FAILED test_total" in told, len(told) < 1200) == (True, True, True)


def test_waiting_work_is_listed_under_its_root_cause_and_healthy_work_is_not(hub):
    li = hub.agent("li")
    roots = {name: hub.owner.send("li", name).id for name in ("failed", "cancelled", "set_aside", "question", "fine")}
    for name, root in roots.items():
        hub.owner.send("li", f"{name} 2", after=[hub.owner.send("li", f"{name} 1", after=[root]).id])
    asked, denied = (
        hub.delivery(hub.owner.send("li", subject, approve="owner").id).waiting_on[0] for subject in ("Ask", "Deny")
    )
    hub.owner.fail(denied, "Not on a Friday")
    li.fail(roots["failed"], "No compiler")
    hub.owner.cancel(roots["cancelled"])
    set_aside(hub, roots["set_aside"])
    li.block(roots["question"], "Which one?")

    expected = {root: (name, [f"{name} 1", f"{name} 2"]) for name, root in roots.items() if name != "fine"}
    assert causes(hub.owner) == expected | {asked: ("person", ["Ask"]), denied: ("refused", ["Deny"])}
    found = hub.owner.digest()
    assert {task.id: task.text for task in found.failed} == {roots["failed"]: "No compiler", denied: "Not on a Friday"}
    needs = {asked: "approval", roots["question"]: "question", roots["set_aside"]: "set_aside"}
    assert {need.id: need.why for need in found.needs} == needs

    hub.owner.reopen(roots["failed"])
    assert roots["failed"] not in {*causes(hub.owner), *(task.id for task in hub.owner.digest().failed)}


def test_it_says_what_landed_and_what_each_goal_and_agent_cost_in_the_period(hub):
    lander = AgentSpec("tests", "check", checks=True, repo=True, lands=True)
    runner = HandRunner(hub, AgentSpec("li", "command", repo=True), lander)
    tasks = [PlanTask(key="a", to="li", subject="Lexer"), PlanTask(key="b", to="li", subject="Docs", after=["a"])]
    plan = hub.owner.plan(Plan(subject="Release", review=["tests"], tasks=tasks))
    (order,) = runner.take()
    hub.client(order.token).done(plan.tasks["a"], "Split it")
    runner.end(order, change=Change("abc", "postbell/1", ["a.py"], "+ a"), usage=Usage(cost_usd=2))
    (order,) = runner.take()
    review = order.lead.id
    hub.client(order.token).claim(review)
    assert hub.http("POST", f"/v1/messages/{review}/land", {"commit": "f" * 40}, order.token).status == 200
    assert hub.owner.digest().done == []
    hub.client(order.token).done(review, verdict="accept")
    runner.end(order, usage=Usage(cost_usd=0.5))

    found = hub.owner.digest()
    assert [(task.subject, task.text, task.landed) for task in found.done] == [("Lexer", "Split it", "f" * 40)]
    assert [(goal.id, goal.finished, goal.parts, goal.cost_usd) for goal in found.goals] == [(plan.id, 1, 2, 2.5)]
    assert (found.cost_by_agent, found.cost_usd) == ({"li": 2, "tests": 0.5}, 2.5)
    other = hub.human("ann").digest()
    later = hub.owner.digest(datetime.fromtimestamp(hub.now() + 1, UTC))
    for empty in (other, later):
        assert (empty.done, empty.goals, empty.cost_by_agent) == ([], [], {})


def test_work_that_a_checker_holds_is_put_down_to_the_branch_and_asks_no_question(hub):
    li, checker = hub.agent("li"), HandRunner(hub, AgentSpec("tests", "check", checks=True, repo=True, lands=True))
    task = hub.owner.send("li", "Lexer", review=["tests"]).id
    hub.owner.send("li", "Docs", after=[task])
    li.done(task, "Done")
    (order,) = checker.take()
    hub.client(order.token).claim(review := order.lead.id)
    hub.http("POST", f"/v1/messages/{review}/hold", {"cause": "branch", "reason": "main is red"}, order.token)
    assert causes(hub.owner) == {review: ("check", ["Docs", "Lexer"])}
    found = hub.owner.digest()
    assert "main is red" in found.held[0].reason and [need.why for need in found.needs] == ["branch"]


def test_someone_who_is_no_admin_learns_that_a_cause_failed_but_not_what_it_was(hub):
    li, ann = hub.agent("li"), hub.human("ann")
    secret = hub.owner.send("li", "Secret plan").id
    hub.owner.send("li", "Secret sequel", after=[secret])
    ann.send("li", "Follow up", after=[secret])
    li.fail(secret, "Secret reason")
    li.done(ann.send("li", "Errand").id, "Run")
    assert causes(ann) == {secret: ("failed", ["Follow up"])}
    assert [task.subject for task in ann.digest().done] == ["Errand"]
    assert "Secret" not in repr(ann.digest())
    with refused("not_permitted"):
        hub.session("li", "heartbeat").digest()


def test_it_is_bounded_and_says_so(hub, monkeypatch):
    monkeypatch.setattr(digest, "_MAX_ENDED", 2)
    li = hub.agent("li")
    for subject in "abc":
        li.done(hub.owner.send("li", subject).id, "Done")
    found = hub.owner.digest(datetime(1999, 1, 1, tzinfo=UTC))
    assert ([task.subject for task in found.done], found.cut) == (["c", "b"], True)
    assert (found.until - found.since).total_seconds() == pytest.approx(31 * DAY)


def test_each_person_gets_their_own_once_a_day_and_the_teams_channel_only_counts(make_hub, channel):
    with chat_service() as own:
        settings = {"notify_urls": [channel.url], "notify_people": {"ann": [own.url]}, "timezone": "Asia/Tokyo"}
        hub = make_hub(now=NOON, digest_at="07:30", **settings)
        li, ann = hub.agent("li"), hub.human("ann")
        hub.sweep()
        for sender, subject in ((hub.owner, "Secret"), (ann, "Errand")):
            li.done(sender.send("li", subject, notify=False).id, "Done")
        hub.advance(10.5 * 3600 - 1)
        all_sent(hub)
        assert channel.received == []
        hub.advance(2)
        all_sent(hub)
        hub.restart(down_for=60).sweep()
        all_sent(hub)
        ((team,), (hers,)) = channel.received, own.received
        assert "2 done" in team and "Secret" not in team + hers and "Errand" not in team
        assert "1 done" in hers and "Errand" in hers
        hub.restart(down_for=3 * DAY).sweep()
        all_sent(hub)
        assert (len(channel.received), len(own.received)) == (2, 1) and "0 done" in channel.received[1]


def test_a_time_of_day_that_is_none_is_refused_at_the_start(tmp_path):
    with pytest.raises(Invalid, match="not a time of day"):
        load_settings(tmp_path, {"POSTBELL_DIGEST_AT": "25:00"})
