from datetime import UTC, datetime, timedelta

import pytest

from postbell.hub.alerts import outbox
from postbell.wire.base import DAY
from postbell.wire.team import AddSchedule
from tests.hub.by_hand import HandRunner

HOUR = 3600
START = datetime(2027, 1, 4, 8, 30, tzinfo=UTC)


@pytest.fixture
def hub(make_hub):
    return make_hub(now=START.timestamp())


def test_mail_stays_visible_and_can_be_finished_the_moment_the_clock_is_set_back(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    first, second, closed = (hub.owner.send("li", subject).id for subject in ("First", "Second", "Closed"))
    later = hub.owner.send("li", "Later", at=START + timedelta(minutes=10)).id
    li.done(closed, "Done")
    hub._offset -= HOUR
    assert [item.id for item in li.inbox().items] == li.wait(0).messages == [first, second]
    li.done(first, "Done")
    hub.owner.reassign(second, "bob")
    bob.done(second, "Done")
    hub.owner.reopen(closed)
    li.done(closed, "Done")
    hub.advance(HOUR + 600)
    assert [item.id for item in li.inbox().items] == [later]
    assert hub.owner.audit.verify().flaws == []


@pytest.mark.parametrize("while_down", [False, True])
def test_every_timer_goes_on_after_a_jump_of_thirty_days_is_corrected(hub, while_down):
    runner, bob, _ = HandRunner(hub, "li"), hub.agent("bob"), hub.agent("eve")
    hub.owner.schedules.add(AddSchedule("0 9 * * *", ["owner"], "Daily"))
    hub.owner.send("eve", "Old")
    hub.jump(30 * DAY)
    hub.sweep()
    (reminded,) = hub.owner.alerts().items
    rung, claimed, ignored = (hub.owner.send(name, "Task").id for name in ("li", "bob", "eve"))
    (order,) = runner.take()
    bob.claim(claimed)
    brief = hub.session("bob", ttl_seconds=60)
    hub.restart(down_for=-30 * DAY) if while_down else hub.jump(-30 * DAY)

    assert hub.hub.leads and brief.whoami().expires_at == START + timedelta(seconds=60)
    hub.advance(1800, step=900)
    assert (hub.owner.runs.show(order.run).outcome, hub.delivery(claimed).state) == ("lost", "pending")
    assert [order.ring.messages for order in runner.take()] == [[rung]]
    alerts = {alert.message: alert for alert in hub.owner.alerts().items}
    assert ignored in alerts and alerts[reminded.message].notices > reminded.notices
    assert [item.subject for item in hub.owner.inbox().items] == ["Daily", "Daily"]
    assert hub.owner.audit.verify().flaws == []


def test_a_small_step_back_repeats_no_time_of_day_and_holds_up_no_frequent_schedule(hub):
    for cron, subject in (("0 9 * * *", "Daily"), ("*/10 * * * *", "Often")):
        hub.owner.schedules.add(AddSchedule(cron, ["owner"], subject))
    hub.advance(HOUR)
    hub.jump(-HOUR)
    assert {row.subject: row.next_at - START for row in hub.owner.schedules.list().items} == {
        "Daily": timedelta(days=1, minutes=30),
        "Often": timedelta(minutes=10),
    }


def test_a_notice_that_waits_to_be_tried_again_does_not_wait_for_the_old_time(hub):
    def queue(act):
        outbox.post_to_chat(act, "chat", None, "Started", "")
        act.tx.execute("UPDATE outbox SET next_at = next_at + 60, attempts = 1")

    hub.do(queue)
    hub.jump(-30 * DAY)
    assert hub.do(lambda act: act.tx.value("SELECT next_at FROM outbox")) < hub.now() + 60


def test_more_mail_than_one_step_takes_is_all_brought_back(hub):
    names = [hub.owner.members.add(f"agent-{number}").name for number in range(30)]
    for _ in range(8):
        hub.owner.send(names, "Task")
    hub.jump(-HOUR)
    assert hub.owner.status().open == 240
