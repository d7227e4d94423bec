from datetime import UTC, datetime

import pytest

from postbell.wire.runner_protocol import AgentSpec, FallbackSpec
from postbell.wire.runs import Heartbeat
from tests.hub.by_hand import HandRunner
from tests.server.console.visitor import Visitor

HOUR = 3600
LIMIT = "You've hit your 5-hour limit"
WITH_CODEX = AgentSpec("li", "claude", fallbacks=[FallbackSpec("codex", "gpt-5.5", max_run_secs=77)])


@pytest.fixture
def hub(make_hub):
    return make_hub(now=1e9, max_runs_per_hour=2)


def li(hub):
    return hub.owner.agents.list().items[0]


def alerts(hub):
    return hub.owner.alerts().items


def at(hub, seconds):
    return datetime.fromtimestamp(hub.now() + seconds, UTC)


def rest_left(hub):
    return li(hub).resting_until.timestamp() - hub.now()


def finish(hub, runner, task):
    (order,) = runner.take()
    hub.client(order.token).done(task, "There are 12.")
    return runner.end(order)


def test_a_limit_is_waited_out_and_spends_no_attempt_no_budget_and_nobodys_attention(hub):
    runner, task = HandRunner(hub, "li"), hub.owner.send("li", "Count").id
    for _ in range(4):
        (order,) = runner.take()
        assert hub.client(order.token).claim(task).attempt == 1
        runner.end(order, "limited", note=LIMIT, retry_at=(reset := at(hub, 2 * HOUR)))
        agent = li(hub)
        assert (agent.condition, agent.resting_until, agent.resting_cause) == ("resting", reset, LIMIT)
        hub.advance(2 * HOUR - 1, step=1200)
        assert runner.take() == []
        hub.advance(1)
    finish(hub, runner, task)
    assert (hub.delivery(task).state, hub.delivery(task).attempt, li(hub).breaker) == ("done", 1, None)
    assert hub.events(action="alert") == []


def test_the_console_says_until_when_an_agent_rests_and_why(hub):
    runner = HandRunner(hub, "li")
    hub.owner.send("li", "Count")
    runner.end(*runner.take(), "limited", note=f"{LIMIT} <b>", retry_at=at(hub, HOUR))
    page = Visitor(hub).sign_in().read("/agents/li")
    assert [words in page for words in ("Resting", "until 9 Sep, 02:46", f"{LIMIT} <b>", "Try now")] == [True] * 4


def test_work_behind_a_rest_escalates_at_its_due_time_and_says_why(hub):
    runner = HandRunner(hub, "li")
    hub.owner.send("li", "Count", due=at(hub, 3 * HOUR))
    runner.end(*runner.take(), "limited", note=LIMIT, retry_at=at(hub, 5 * HOUR))
    hub.advance(3 * HOUR - 1, step=1200)
    assert alerts(hub) == []
    hub.advance(1)
    assert [(alert.kind, LIMIT in alert.remedy) for alert in alerts(hub)] == [("overdue", True)]


@pytest.mark.parametrize(
    ("outcome", "trouble", "reset", "gaps", "told"),
    [
        ("limited", "limited", None, [30, 60, 120, 240], [0, 0, 0, 0]),
        ("limited", "limited", -HOUR, [1, 2, 4, 8], [0, 0, 0, 0]),
        ("failed", "outage", None, [30, 60, 120, 240], [0, 0, 1, 1]),
        ("failed", "signed_out", None, [30, 60, 120, 240], [1, 1, 1, 1]),
    ],
)
def test_with_no_reset_ahead_the_gaps_double_until_a_run_works(hub, outcome, trouble, reset, gaps, told):
    runner, task = HandRunner(hub, "li"), hub.owner.send("li", "Count").id
    for gap, count in zip(gaps, told, strict=True):
        runner.end(*runner.take(), outcome, trouble=trouble, note="It said no.", retry_at=reset and at(hub, reset))
        assert (rest_left(hub), ["It said no." in alert.text for alert in alerts(hub)]) == (gap, [True] * count)
        assert li(hub).condition == ("signed_out" if trouble == "signed_out" else "resting")
        hub.advance(gap)
    finish(hub, runner, task)
    assert (hub.delivery(task).state, alerts(hub), li(hub).resting_cause) == ("done", [], None)


def test_a_sign_in_is_noticed_with_no_mail_to_try_it_on(hub):
    runner, task = HandRunner(hub, "li"), hub.owner.send("li", "Count").id
    runner.end(*runner.take(), "failed", trouble="signed_out", note="Not logged in")
    hub.owner.cancel(task)
    hub.advance(30)
    runner.end(*runner.take(), "failed", trouble="signed_out", note="Not logged in")
    hub.advance(60)
    runner.end(*runner.take(), "stopped")
    assert (runner.take(), len(alerts(hub))) == ([], 1)
    hub.advance(60)
    runner.end(*runner.take())
    hub.advance(HOUR, step=1200)
    assert (runner.take(), alerts(hub), len(hub.events(action="alert"))) == ([], [], 1)


def test_a_fallbacks_sign_in_is_noticed_although_main_works_again(hub):
    runner, task = HandRunner(hub, WITH_CODEX), hub.owner.send("li", "Count").id
    runner.end(*runner.take(), "limited", retry_at=at(hub, 10))
    runner.end(*runner.take(), "failed", trouble="signed_out", note="Not logged in")
    hub.advance(10)
    finish(hub, runner, task)
    hub.advance(20)
    (trial,) = runner.take()
    assert (trial.fallback, trial.lead, len(alerts(hub))) == (1, None, 1)
    runner.end(trial)
    assert alerts(hub) == []


def test_a_rest_outlives_a_restart_and_unpause_ends_it(hub):
    runner, task = HandRunner(hub, "li"), hub.owner.send("li", "Count").id
    runner.end(*runner.take(), "limited", retry_at=datetime(2999, 1, 1, tzinfo=UTC))
    hub.restart()
    runner.register()
    assert (runner.take(), rest_left(hub)) == ([], 8 * 24 * HOUR)
    hub.owner.agents.unpause("li")
    assert finish(hub, runner, task).outcome == "succeeded"


def test_the_agent_rests_only_when_its_fallback_does_too_and_wakes_with_the_first_reset(hub):
    runner = HandRunner(hub, WITH_CODEX)
    hub.owner.send("li", "Count")
    runner.end(*runner.take(), "limited", note=LIMIT, retry_at=at(hub, HOUR))
    assert (li(hub).condition, li(hub).fallback, li(hub).resting_cause) == ("idle", "codex (gpt-5.5)", LIMIT)
    (second,) = runner.take()
    assert (second.fallback, second.max_run_secs) == (1, 77)
    runner.end(second, "limited", retry_at=at(hub, 2 * HOUR))
    assert (runner.take(), rest_left(hub)) == ([], HOUR)
    hub.advance(HOUR)
    assert [order.fallback for order in runner.take()] == [0]


def test_only_an_outage_that_lasts_moves_to_the_fallback(hub):
    runner, used = HandRunner(hub, WITH_CODEX), []
    hub.owner.send("li", "Count")
    for _ in range(4):
        (order,) = runner.take()
        used.append(runner.end(order, "failed", trouble="outage").fallback)
        if li(hub).resting_until:
            hub.advance(rest_left(hub))
    assert used == [0, 0, 0, 1]


def test_a_limited_tick_is_no_finding_and_the_next_waits_for_the_reset(hub):
    runner = HandRunner(hub, AgentSpec("li", "claude", heartbeat=Heartbeat(tick_interval_secs=60, starts_run=True)))
    hub.advance(60)
    runner.end(*runner.take(), "limited", retry_at=(reset := at(hub, HOUR)))
    assert (li(hub).next_tick_at, li(hub).backlog, alerts(hub)) == (reset, 0, [])
    hub.advance(HOUR)
    runner.end(*runner.take(), "failed", trouble="signed_out", note="Not logged in")
    assert ["Not logged in" in alert.text for alert in alerts(hub)] == [True]


def test_twelve_agents_take_turns_in_order_and_waiting_is_no_failure(make_hub):
    hub = make_hub(now=1e9, run_lease_secs=2 * HOUR)
    names = [f"a{number:02}" for number in range(12, 0, -1)]
    runner, tasks = HandRunner(hub, *names), {}
    for name in names:
        tasks[name] = hub.owner.send(name, "Count").id
        hub.advance(1)
    going = runner.take()
    for order in going:
        hub.client(order.token).claim(tasks[order.agent], lease_seconds=2 * HOUR)
    hub.advance(HOUR - 60, step=1200)
    assert ([order.agent for order in going], runner.take(), alerts(hub)) == (names[:8], [], [])
    for order in going:  # It grows as it is walked.
        hub.client(order.token).done(tasks[order.agent], "There are 12.")
        runner.end(order)
        going += runner.take()
        assert len(runner.running) <= 8
    assert [order.agent for order in going] == names
