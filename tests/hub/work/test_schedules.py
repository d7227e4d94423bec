from datetime import UTC, datetime

import pytest

from postbell.wire.base import DAY
from postbell.wire.team import AddSchedule

SUNDAY = datetime(2027, 1, 3, 12, tzinfo=UTC).timestamp()


@pytest.fixture
def hub(make_hub):
    return make_hub(now=SUNDAY)


def test_a_stopped_agent_has_one_task_that_names_every_time_and_one_alert(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    hub.owner.schedules.add(AddSchedule("0 9 * * *", ["li", "bob"], "Report", "On the day's orders"))
    for _ in range(3):
        hub.advance(DAY)
        (own,) = bob.inbox().items
        bob.done(own.id, "Written")
    hub.restart(down_for=2 * DAY)
    (task,) = li.inbox().items
    days = "Mon 2027-01-04", "Tue 2027-01-05", "Wed 2027-01-06", "Thu 2027-01-07", "Fri 2027-01-08"
    assert ", ".join(f"{day} 09:00" for day in days) in li.show(task.id).body
    assert [event.message for event in hub.events(action="alert")] == [task.id]
    assert "Thu 2027-01-07 09:00, Fri 2027-01-08 09:00." in bob.show(bob.inbox().items[0].id).body
    assert hub.owner.audit.verify().flaws == []


def test_a_task_that_may_have_been_begun_does_not_take_on_the_next_time(hub):
    li, ann = hub.agent("li"), hub.human("ann")
    hub.owner.schedules.add(AddSchedule("* * * * *", ["li", "ann"], "Look"))
    hub.advance(60)
    li.claim(li.inbox().items[0].id)
    hub.advance(60)
    assert [len(member.inbox().items) for member in (li, ann)] == [2, 2]


def test_ten_years_of_missed_minutes_are_named_as_a_span(hub):
    li = hub.agent("li")
    hub.owner.schedules.add(AddSchedule("* * * * *", ["li"], "Look"))
    hub.jump(3652 * DAY)
    (task,) = li.inbox().items
    assert "13:40, and every later time that `* * * * *` names up to Fri 2037-01-02 12:00." in li.show(task.id).body
