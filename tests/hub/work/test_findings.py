import pytest

from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Heartbeat
from tests.harness import refused
from tests.hub.by_hand import HandRunner


@pytest.fixture
def hub(make_hub):
    return make_hub(now=1e9)


def test_a_second_outage_is_a_second_note_and_one_that_goes_on_is_not(hub):
    runner = HandRunner(hub, AgentSpec("li", heartbeat=Heartbeat(tick_interval_secs=60, starts_run=True)))
    main = hub.session("li")

    def tick(down, outcome="succeeded"):
        hub.advance(60)
        (order,) = runner.take()
        reported = hub.client(order.token).report("site-down", "No answer") if down else None
        runner.end(order, outcome)
        return reported and reported.id

    first = tick(down=True)
    main.done_notes([first])
    tick(down=False, outcome="stopped")
    assert [tick(down=True), tick(down=True)] == [first, first]
    tick(down=False)
    second = tick(down=True)
    assert (second != first, main.wait(0).messages) == (True, [second])


def test_a_tick_by_hand_rearms_what_it_does_not_report(hub):
    main, first = hub.agent("li"), hub.session("li", "heartbeat")
    note = first.report("site-down", "No answer").id
    main.done_notes([note])
    hub.advance(60)
    hub.owner.sessions.revoke(hub.session("li", "heartbeat").session_id)
    assert first.report("site-down", "No answer").id != note


def test_a_finding_is_one_note_while_that_is_open_and_another_once_it_says_something_new(hub):
    main, heartbeat = hub.agent("li"), hub.session("li", "heartbeat")
    (note,) = {heartbeat.report("disk", f"{full}% full").id for full in (70, 75, 80)}
    shown = main.show(note)
    assert (shown.body, shown.report.count, shown.report.text) == ("70% full", 3, "80% full")
    main.done_notes([note])
    assert heartbeat.report("disk", "80%  Full").id == note
    worse = heartbeat.report("disk", "100% full, database down").id
    assert main.wait(0).messages == [worse]


def test_news_that_comes_while_the_note_is_being_handled_is_not_closed_with_it(hub):
    main, heartbeat = hub.agent("li"), hub.session("li", "heartbeat")
    note = heartbeat.report("disk", "80% full").id
    main.wait(0)
    assert heartbeat.report("disk", "100% full").id == note
    main.done_notes([note])
    assert heartbeat.report("disk", "100% full").id != note


@pytest.mark.parametrize("obstacle", ["paused", "busy", "silent"])
def test_an_urgent_finding_reaches_a_person_if_main_cannot_take_it(hub, obstacle):
    runner, heartbeat = HandRunner(hub, "li"), hub.session("li", "heartbeat")
    if obstacle == "paused":
        hub.owner.agents.pause("li")
    elif obstacle == "busy":
        hub.owner.send("li", "Other work")
        runner.take()
    mild = heartbeat.report("db", "The database is down").id
    note = heartbeat.report("db", "The database is down", urgent=True).id
    assert (hub.delivery(mild).state, hub.owner.show(note).priority) == ("cancelled", "urgent")
    if obstacle == "silent":
        assert hub.owner.alerts().items == []
        hub.advance(120)
    (alert,) = hub.owner.alerts().items
    assert (alert.message, "The database is down" in alert.text) == (note, True)
    hub.session("li").done_notes([note])
    assert hub.owner.alerts().items == []


def test_a_heap_of_findings_shuts_out_more_but_not_an_urgent_one(hub):
    hub.agent("li")
    heartbeat = hub.session("li", "heartbeat")
    for number in range(100):
        heartbeat.report(f"key {number}", "Seen")
    with refused("too_many_reports"):
        heartbeat.report("another", "Seen")
    assert heartbeat.report("another", "Seen", urgent=True).count == 1


def test_a_token_that_a_run_opened_ends_with_the_run(hub):
    runner = HandRunner(hub, "li")
    hub.owner.send("li", "Task")
    (order,) = runner.take()
    opened = [hub.client(hub.client(order.token).sessions.open("li", kind).token) for kind in ("heartbeat", "job")]
    assert [client.whoami().member for client in opened] == ["li", "li"]
    runner.end(order)
    for client in opened:
        with refused("session_ended", order.run):
            client.whoami()


def test_a_token_cannot_open_one_that_expires_later_than_itself(hub):
    hub.agent("li")
    main = hub.session("li", ttl_seconds=60)
    assert main.sessions.open("li", "heartbeat").expires_at == main.whoami().expires_at
