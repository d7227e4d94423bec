from datetime import UTC, datetime

import pytest

from postbell.wire.team import AddSchedule
from tests.harness import refused

FRIDAY = datetime(2027, 1, 15, 8, tzinfo=UTC).timestamp()


@pytest.fixture
def hub(make_hub):
    hub = make_hub(now=FRIDAY)
    hub.agent("li")
    return hub


def test_a_scheduled_task_is_sent_on_the_terms_of_its_schedule(hub):
    ann = hub.human("ann")
    terms = {"expect": ["books.csv"], "review": ["owner"], "approve": "Ann", "once": True, "due_seconds": 7200}
    with refused("unknown_member"):
        hub.owner.schedules.add(AddSchedule("0 9 * * *", ["li"], "Books", review=["nobody"]))
    hub.owner.schedules.add(AddSchedule("0 9 * * *", ["li"], "Books", **terms))
    hub.advance(3600)
    task = hub.owner.show(hub.owner.schedules.list().items[0].last_message)
    assert (task.expect, task.review, task.approve, task.once, task.due.hour) == (
        ["books.csv"],
        ["owner"],
        "ann",
        True,
        11,
    )
    assert [item.subject for item in ann.inbox().items] == ["Approve: Books"]


def test_a_paused_schedule_sends_only_when_it_is_run_and_makes_up_for_nothing(hub):
    schedule = hub.owner.schedules.add(AddSchedule("0 9 * * *", ["li"], "Books")).id
    assert hub.owner.schedules.pause(schedule).paused
    hub.advance(2 * 86_400)
    with refused("not_sender"):
        hub.session("li").schedules.run(schedule)
    ran = hub.owner.schedules.run(schedule).last_message
    assert hub.owner.schedules.unpause(schedule).next_at == datetime(2027, 1, 17, 9, tzinfo=UTC)
    hub.sweep()
    assert [item.id for item in hub.owner.sent().items] == [ran]


def test_a_schedule_can_name_a_months_last_day_or_nth_weekday(hub):
    days = {"L * *": "01-31", "L feb *": "02-28", "20,L * *": "01-20", "* * mon#1": "02-01", "* * 5L": "01-29"}
    added = {day: hub.owner.schedules.add(AddSchedule(f"0 9 {day}", ["li"], "Books")) for day in days}
    assert {day: f"{schedule.next_at:%m-%d}" for day, schedule in added.items()} == days
    with refused("invalid", "mon#6"):
        hub.owner.schedules.add(AddSchedule("0 9 * * mon#6", ["li"], "Books"))
