"""Ticks, from a deadline stored per agent: restarts keep the cadence, and a long gap makes one tick."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from postbell.hub.alerts import alerts
from postbell.hub.core import cadence
from postbell.hub.core.actions import Action
from postbell.hub.core.operation import Act, to_json
from postbell.hub.runs import outputs
from postbell.hub.states import breakers
from postbell.hub.waking import doorbell, rests, seats
from postbell.hub.work import reports
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import clip
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Invalid
from postbell.wire.mail import Report
from postbell.wire.runs import TICK_FAILED, Heartbeat, widened

_DEFAULT_INTERVAL_SECS = 1800
_CLOCK_WENT_BACK_SECS = 60
_FOR_A_RUNNER_SECS = 300
_EVIDENCE_CHARS = 2000
_UNWATCHED = "unwatched "
_NOTES = ("last_assessment", "last_plan", "last_action")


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
    alerts.end_alert(act, f"ticks {agent.name}")


def tick_due(act: Act) -> None:
    due = "WHERE tick_at <= :now OR (tick_at IS NOT NULL AND tick_planned_at > :future) LIMIT 200"
    for agent in act.tx.select(AgentRow, due, now=act.now, future=act.now + _CLOCK_WENT_BACK_SECS):
        if (spec := breakers.spec_of(agent)) and spec.heartbeat:
            try:
                _keep_time(act, agent, spec.heartbeat)
            except Invalid as error:  # Its time zone has gone from this machine. The other agents must still tick.
                _stop(act, agent, error.detail.rstrip("."))


def watch_runners(act: Act) -> None:
    """A tick that no runner takes is nobody's mail, so nothing else would escalate it."""
    queued = act.tx.rows(
        "SELECT agent, queued_at, present_until FROM runs JOIN agents ON agents.name = runs.agent "
        "LEFT JOIN runners ON runners.id = agents.runner "
        "WHERE ended_at IS NULL AND kind = 'heartbeat' AND state = 'queued'"
    )
    since = act.now - min(_FOR_A_RUNNER_SECS, act.settings.escalate_after_secs)
    told = {*act.tx.column("SELECT member FROM alerts WHERE ended_at IS NULL AND kind = 'unwatched'")}
    for name in told - {tick.agent for tick in queued}:
        alerts.end_alert(act, f"{_UNWATCHED}{name}")
    for name, queued_at, present_until in queued:
        if name not in told and queued_at <= since and (present_until or 0) <= act.now:
            text = f"The heartbeat of {name} is not ticking: its runner is not connected, so nothing is being watched."
            remedy = "Start `postbell runner`, or `postbell up`, on the machine that has its folder."
            alerts.raise_alert(act, f"{_UNWATCHED}{name}", "unwatched", text, remedy, member=name)


def after_run(act: Act, run: RunRow, state: str | None, retry_at: float | None) -> None:
    """A tick that fails may be the very outage that it watches for, so it is a finding, and ticks go on."""
    agent = act.tx.need(AgentRow, run.agent)
    failed = 0 if run.outcome == "succeeded" else agent.failed_ticks + (run.outcome != "stopped")
    last_tick = f"run {run.outcome}" + (f": {clip(run.note, 300)}" if run.note else "")
    agent = act.tx.update(
        agent, failed_ticks=failed, last_tick=last_tick, heartbeat_state=state or agent.heartbeat_state
    )
    if not agent.heartbeat_stopped:
        alerts.end_alert(act, f"heartbeat {agent.name}")
    if run.outcome == "succeeded":
        reports.rearm(act, agent.name, run.started_at or act.now)
        alerts.end_alert(act, f"ticks {agent.name}")
    elif run.outcome != "stopped":
        _tell_of_failure(act.by_hub(), agent, run)
        _back_off(act, agent)
        if retry_at and (planned := act.tx.need(AgentRow, agent.name).tick_at):
            act.tx.update(agent, tick_at=max(planned, min(retry_at, act.now + rests.LONGEST_SECS)))


def reworded(state: str | None, edit: Callable[[str], str]) -> str | None:
    """A tick's state, with its notes edited. One that cannot be read is all notes."""
    try:
        fields = msgspec.json.decode(state or "", type=dict[str, Any])
    except msgspec.DecodeError:
        return state and edit(state)
    notes = {key: edit(text) for key, text in fields.items() if key in _NOTES and text and isinstance(text, str)}
    return state if fields | notes == fields else to_json(fields | notes)


def erased_notes(agent: AgentRow) -> str | None:
    return agent.heartbeat_state if ERASED in (agent.heartbeat_state or "") else None


def _tell_of_failure(act: Act, agent: AgentRow, run: RunRow) -> None:
    name, cause = agent.name, clip(run.note or f"It ended as {run.outcome}.", 300)
    output = outputs.kept(act, run.id)[0][-_EVIDENCE_CHARS:].strip()
    evidence = f"The output of {run.id} ends:\n\n{output}" if output not in cause else ""
    if run.trouble != "limited":
        reports.file(act, name, Report(TICK_FAILED, f"A tick failed. {cause}"), evidence)
    # The main session may close the note and leave the watch blind.
    if run.trouble == "signed_out" or 0 < act.settings.max_idle_runs <= agent.failed_ticks:
        text = f"The heartbeat of {name} keeps failing, and ticks go on. {cause}"
        remedy = f"Look at `postbell run list --agent {name}`. This ends with the first tick that succeeds."
        alerts.raise_alert(act, f"ticks {name}", "failing", text, remedy, member=name)


def _back_off(act: Act, agent: AgentRow) -> None:
    spec = breakers.spec_of(agent)
    if not (spec and spec.heartbeat and spec.ticks_call_model and agent.tick_at and agent.failed_ticks > 1):
        return
    with suppress(Invalid):  # The next tick stops the heartbeat, and says why.
        first = next_tick(act, spec.heartbeat)
        gap = spec.heartbeat.tick_interval_secs or next_tick(replace(act, now=first), spec.heartbeat) - first
        if wait := widened(gap, agent.failed_ticks) - gap:
            act.tx.update(agent, tick_at=next_tick(replace(act, now=act.now + wait), spec.heartbeat))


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


def _stop(act: Act, agent: AgentRow, reason: str) -> None:
    name = agent.name
    act.tx.update(agent, tick_at=None, heartbeat_stopped=reason)
    doorbell.unqueue(act, name, "heartbeat")
    act.by_hub().record(Action.BREAKER, recipient=name, breaker="heartbeat", reason=reason)
    text = f"The heartbeat of {name} has stopped: {reason}. Its main session is still woken."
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
        if busy or seats.obstacle(agent, "heartbeat"):
            return agent
        doorbell.queue(act, agent.name, "heartbeat", "tick")
        act.signal_change(agent.name)
    elif agent.last_tick_at:
        reports.rearm(act, agent.name, agent.last_tick_at)
    last_tick = f"{seen.mail} open, {seen.rung} rung and unanswered, {seen.jobs} jobs running"
    return act.tx.update(agent, ticks=agent.ticks + 1, last_tick_at=act.now, last_tick=last_tick)


def _active_hours(act: Act, heartbeat: Heartbeat) -> cadence.Hours | None:
    if heartbeat.active_hours is None:
        return None
    return cadence.Hours.parse(heartbeat.active_hours, heartbeat.timezone or act.settings.timezone)
