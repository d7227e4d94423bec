from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Heartbeat
from tests.hub.by_hand import HandRunner

NEW_YORK = ZoneInfo("America/New_York")
HOUR = 3600


def li(hub):
    return hub.owner.agents.list().items[0]


def with_heartbeat(hub, **heartbeat):
    return HandRunner(hub, AgentSpec("li", "command", heartbeat=Heartbeat(**heartbeat)))


def test_an_empty_inbox_and_no_goal_start_nothing_all_day(make_hub):
    hub = make_hub(now=1e9)
    runner = with_heartbeat(hub, tick_interval_secs=1800)
    hub.advance(24 * HOUR, step=1800)
    assert (li(hub).ticks, runner.take(), hub.owner.runs.list().items) == (48, [], [])


def test_restarts_keep_the_cadence_and_a_clock_jump_makes_one_tick(make_hub):
    hub = make_hub(now=1e9)
    runner = with_heartbeat(hub, tick_interval_secs=HOUR)
    first = li(hub).next_tick_at
    for _ in range(5):
        hub.restart(down_for=600)
        runner.register()
    assert (li(hub).next_tick_at, li(hub).ticks) == (first, 0)
    hub.jump(10 * HOUR)
    hub.sweep()
    assert li(hub).ticks == 1
    hub.jump(-5 * HOUR)
    assert (li(hub).next_tick_at.timestamp() - hub.now(), li(hub).ticks) == (HOUR, 1)


def test_active_hours_hold_in_their_zone_across_a_daylight_saving_change(make_hub):
    hub = make_hub(now=datetime(2027, 3, 13, 7, tzinfo=NEW_YORK).timestamp())
    with_heartbeat(hub, tick_interval_secs=2 * HOUR, timezone="America/New_York", active_hours="09:00-14:00")
    ticks = set()
    for _ in range(36):
        hub.advance(HOUR)
        ticks.add(li(hub).last_tick_at)
    local = sorted(tick.astimezone(NEW_YORK) for tick in ticks if tick)
    assert [(tick.day, tick.hour) for tick in local] == [(day, hour) for day in (13, 14) for hour in (9, 11, 13)]
    hub.restart(down_for=32 * HOUR)  # Until four in the morning, past a whole day's ticks.
    assert (li(hub).ticks, li(hub).next_tick_at) == (6, datetime(2027, 3, 16, 13, tzinfo=UTC))


def test_a_tick_runs_with_a_read_only_token_never_overlaps_and_stops_at_max_ticks(make_hub):
    hub = make_hub(now=1e9)
    runner = with_heartbeat(hub, tick_interval_secs=10, starts_run=True, max_ticks=2)
    hub.advance(10)
    (tick,) = runner.take()
    assert (tick.kind, tick.cause, hub.client(tick.token).whoami().session_kind) == ("heartbeat", "tick", "heartbeat")
    hub.advance(10)
    assert runner.take() == []
    runner.end(tick)
    hub.advance(10)
    runner.end(*runner.take())
    hub.advance(100, step=10)
    assert (runner.take(), li(hub).ticks) == ([], 2)


def test_a_failing_tick_is_a_finding_and_ticks_go_on_through_the_outage(make_hub):
    hub = make_hub(now=1e9)
    runner = with_heartbeat(hub, tick_interval_secs=10, starts_run=True)
    main = hub.session("li")
    for attempt in range(6):
        hub.advance(10)
        runner.end(
            *runner.take(), "failed", note=f"It exited with status 7 after {attempt} ms.", output="curl: refused"
        )
        if attempt == 0:
            (note,) = main.wait(0).messages
            main.done_notes([note])
    assert "curl: refused" in main.show(note).body
    assert (main.show(note).report.count, main.inbox().items) == (6, [])
    assert "status 7" in hub.owner.alerts().items[0].text
    hub.advance(10)
    runner.end(*runner.take())
    assert hub.owner.alerts().items == []
    hub.advance(10)
    runner.end(*runner.take(), "failed", note="It exited with status 7 after 0 ms.")
    assert [order.kind for order in runner.take()] == ["main"]


def test_failing_ticks_that_call_a_model_come_at_widening_gaps_until_one_succeeds(make_hub):
    hub = make_hub(now=1e9)
    beat = Heartbeat(tick_interval_secs=HOUR, starts_run=True)
    runner, gaps = HandRunner(hub, AgentSpec("li", heartbeat=beat, ticks_call_model=True)), []
    for outcome in [*["failed"] * 5, "succeeded", "succeeded"]:
        gaps.append(li(hub).next_tick_at.timestamp() - hub.now())
        hub.advance(gaps[-1])
        runner.end(*runner.take(), outcome)
    assert [gap / HOUR for gap in gaps] == [1, 1, 2, 4, 6, 6, 1]


def test_a_heartbeat_whose_runner_was_killed_raises_one_alert_until_it_is_back(make_hub):
    hub = make_hub(now=1e9)
    runner = with_heartbeat(hub, tick_interval_secs=60, starts_run=True)
    hub.advance(300, step=60)
    assert hub.owner.alerts().items == []
    hub.advance(300, step=60)
    assert [(alert.kind, alert.member) for alert in hub.owner.alerts().items] == [("unwatched", "li")]
    runner.end(*runner.take())
    hub.sweep()
    assert hub.owner.alerts().items == []


def test_a_schedule_that_cannot_be_read_is_a_problem_with_an_alert(hub):
    runner = with_heartbeat(hub, cron="61 * * * *")
    assert "'61' is not from 0 to 59" in runner.registered.problems["li"]
    assert [alert.kind for alert in hub.owner.alerts().items] == ["config"]
