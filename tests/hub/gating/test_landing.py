from postbell.client.nouns import Checks
from postbell.client.transport import Transport
from postbell.wire.runner_protocol import PROTOCOL, AgentSpec, Hold, Recheck
from tests.harness import refused
from tests.hub.by_hand import HandRunner


def test_held_work_raises_one_alert_however_often_it_is_checked_and_only_its_checker_lands_it(hub):
    runner = HandRunner(hub, AgentSpec("tests", "check", checks=True, repo=True, lands=True, one_task=True))
    li = hub.agent("li")
    tasks = [hub.owner.send("li", "Task", review=["tests"]).id for _ in range(2)]
    for task in tasks:
        li.done(task, "Done")

    def checks():
        for _ in tasks:
            (order,) = runner.take()
            hub.client(order.token).claim(order.lead.id)
            yield order, Checks(Transport(hub.url, order.token, timeout=30, retries=0))
            runner.end(order)

    for _ in range(2):
        for order, checker in checks():
            checker.hold(order.lead.id, Hold("branch", "1 failed"))
        hub.advance(3600)
        assert runner.take() == []
        assert all(hub.delivery(task).held_by and "1 failed" in hub.delivery(task).reason for task in tasks)
        assert runner.line.recheck(Recheck(PROTOCOL, runner.name, "tests")).reviews == 2
        hub.sweep()
    for order, checker in checks():
        with refused("forbidden"):
            Checks(Transport(hub.url, hub.owner_token, timeout=30, retries=0)).landing(order.lead.id, "abc")
        checker.landing(order.lead.id, "abc")
        with refused("landing"):
            hub.owner.cancel(order.lead.review_of)
        hub.client(order.token).done(order.lead.id, verdict="accept")
    hub.sweep()
    assert [(hub.delivery(task).state, hub.delivery(task).attempt) for task in tasks] == [("done", 1)] * 2
    assert [(alert.kind, bool(alert.ended_at)) for alert in hub.owner.alerts(ended=True).items] == [("branch", True)]
    assert hub.owner.audit.verify().ok
