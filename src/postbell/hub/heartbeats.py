"""Ticks, from a deadline stored per agent: restarts keep the cadence, and a long gap makes one tick."""

from postbell.hub import alerts, breakers, cadence, doorbell
from postbell.hub.operation import Act
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import clip
from postbell.wire.errors import Invalid
from postbell.wire.runs import Heartbeat

_DEFAULT_INTERVAL_SECS = 1800
_CLOCK_WENT_BACK_SECS = 60


def next_tick(act: Act, heartbeat: Heartbeat, last_due: float | None = None) -> float:
    """Raises Invalid for a schedule that cannot be read or never comes."""
    timezone = heartbeat.timezone or act.settings.timezone
    cadence.zone(timezone)
    hours = _active_hours(act, heartbeat)
    if heartbeat.cron is None:
        interval = heartbeat.tick_interval_secs or _DEFAULT_INTERVAL_SECS
        # Counting from when it was due, not from when it ran, stops sweeps' small delays from adding up.
        on_time = last_due is not None and last_due + interval > act.now
        moment = (last_due if last_due is not None and on_time else act.now) + interval
        return moment if hours is None or hours.holds(moment) else hours.next_start(moment)
    after = act.now
    for _ in range(400):
        moment = cadence.next_cron(heartbeat.cron, timezone, after)
        if hours is None or hours.holds(moment):
            return moment
        after = hours.next_start(moment) - 1
    raise Invalid("The heartbeat's `cron` never falls within its `active_hours`. Change one of them.")


def replan(act: Act, agent: AgentRow, heartbeat: Heartbeat | None) -> None:
    """The agent's heartbeat settings have changed, or a person has asked for a fresh start."""
    tick_at = heartbeat and next_tick(act, heartbeat)
    act.tx.update(agent, tick_at=tick_at, tick_planned_at=act.now, ticks=0, failed_ticks=0, heartbeat_stopped=None)
    doorbell.unqueue(act, agent.name, "heartbeat")
    alerts.end_alert(act, f"heartbeat {agent.name}")


def tick_due(act: Act) -> None:
    due = "WHERE tick_at <= :now OR (tick_at IS NOT NULL AND tick_planned_at > :future) LIMIT 200"
    for agent in act.tx.select(AgentRow, due, now=act.now, future=act.now + _CLOCK_WENT_BACK_SECS):
        if (spec := breakers.spec_of(agent)) and spec.heartbeat:
            try:
                _keep_time(act, agent, spec.heartbeat)
            except Invalid as error:  # Its time zone has gone from this machine. The other agents must still tick.
                _stop(act, agent, error.detail.rstrip("."))


def after_run(act: Act, name: str, outcome: str, note: str | None, state: str | None) -> None:
    """Failing ticks open a breaker of their own: a broken heartbeat must not keep the main session from its mail."""
    agent = act.tx.need(AgentRow, name)
    failed = 0 if outcome == "succeeded" else agent.failed_ticks + (outcome != "stopped")
    last_tick = f"run {outcome}" + (f": {clip(note, 300)}" if note else "")
    agent = act.tx.update(
        agent, failed_ticks=failed, last_tick=last_tick, heartbeat_state=state or agent.heartbeat_state
    )
    if 0 < act.settings.max_idle_runs <= failed and not agent.heartbeat_stopped:
        _stop(act, agent, f"its last {failed} ticks failed", f" ({last_tick})")


def may_run(agent: AgentRow) -> bool:
    return agent.breaker not in ("paused", "daily_cost") and agent.problem is None


def _keep_time(act: Act, agent: AgentRow, heartbeat: Heartbeat) -> None:
    hours = _active_hours(act, heartbeat)
    is_due = (agent.tick_at or 0) <= act.now
    # A tick that was missed while the hub was down is not made up for in the night.
    if is_due and (hours is None or hours.holds(act.now)):
        agent = _tick(act, agent, heartbeat)
    if 0 < heartbeat.max_ticks <= agent.ticks:
        act.tx.update(agent, tick_at=None, heartbeat_stopped=f"it has reached max_ticks ({heartbeat.max_ticks})")
    else:
        tick_at = next_tick(act, heartbeat, agent.tick_at if is_due else None)
        act.tx.update(agent, tick_at=tick_at, tick_planned_at=act.now)


def _stop(act: Act, agent: AgentRow, reason: str, evidence: str = "") -> None:
    name = agent.name
    act.tx.update(agent, tick_at=None, heartbeat_stopped=reason)
    doorbell.unqueue(act, name, "heartbeat")
    act.by_hub().record("breaker", recipient=name, breaker="heartbeat", reason=reason)
    text = f"The heartbeat of {name} has stopped: {reason}{evidence}. Its main session is still woken."
    alerts.raise_alert(act, f"heartbeat {name}", "breaker", text, breakers.remedy(name), member=name)


def _tick(act: Act, agent: AgentRow, heartbeat: Heartbeat) -> AgentRow:
    seen = act.tx.rows(
        "SELECT (SELECT count(*) FROM deliveries WHERE recipient = :name AND closed_at IS NULL) AS mail, "
        "(SELECT count(*) FROM deliveries WHERE recipient = :name AND ring_at IS NOT NULL AND rings > 0) AS rung, "
        "(SELECT count(*) FROM jobs WHERE member = :name AND lease_until IS NOT NULL) AS jobs",
        name=agent.name,
    )[0]
    if heartbeat.starts_run:
        busy = any(doorbell.open_run(act, agent.name, "heartbeat", state) for state in ("queued", "running"))
        if busy or not may_run(agent):
            return agent
        doorbell.queue(act, agent.name, "heartbeat", "tick")
        act.touch(agent.name)
    last_tick = f"{seen.mail} open, {seen.rung} rung and unanswered, {seen.jobs} jobs running"
    return act.tx.update(agent, ticks=agent.ticks + 1, last_tick_at=act.now, last_tick=last_tick)


def _active_hours(act: Act, heartbeat: Heartbeat) -> cadence.Hours | None:
    if heartbeat.active_hours is None:
        return None
    return cadence.Hours.parse(heartbeat.active_hours, heartbeat.timezone or act.settings.timezone)
