"""Budgets on waking an agent. An open breaker stops rings, keeps all mail, and tells a person once."""

from datetime import datetime

import msgspec

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.cadence import zone
from postbell.hub.core.operation import Act
from postbell.hub.mail import gates
from postbell.hub.mail.messages import get_message
from postbell.hub.states import transitions
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.reviews import ReviewRow
from postbell.store.tables.runs import AgentRow, OutputRow, RunRow
from postbell.wire.base import clip
from postbell.wire.runner_protocol import AgentSpec

_CHAIN_FORGOTTEN_SECS = 6 * 3600
_QUOTED_CHARS = 600
_BY_ITSELF = {
    "no_progress": "once a trial run moves mail",
    "runs_per_hour": "an hour after its last run",
    "daily_cost": "after midnight",
}

_decode_spec = msgspec.json.Decoder(AgentSpec).decode


def spec_of(agent: AgentRow) -> AgentSpec | None:
    return None if agent.spec is None else _decode_spec(agent.spec)


def trip(act: Act, name: str, breaker: str, reason: str) -> None:
    agent = act.tx.need(AgentRow, name)
    # The other breakers leave heartbeats running, so a spent budget must be able to take their place.
    if agent.breaker is not None and (breaker != "daily_cost" or agent.breaker in ("paused", "daily_cost")):
        return
    # A trial that fails is no news, so the alert that is already open stands.
    if not (agent.on_trial and breaker == "no_progress"):
        alerts.end_alert(act, f"breaker {name}")
    act.tx.update(agent, breaker=breaker, breaker_reason=reason)
    act.by_hub().record(Action.BREAKER, recipient=name, breaker=breaker, reason=reason)
    text = f"{name} is no longer being woken: {reason}.{_last_run(act, name)} Its mail is kept."
    alerts.raise_alert(act, f"breaker {name}", "breaker", text, remedy(name, breaker), member=name)


def close(act: Act, name: str, breaker: str) -> None:
    """Nobody had to act: the window has passed, or a trial has succeeded."""
    agent = act.tx.need(AgentRow, name)
    if agent.breaker in (None, breaker):
        act.tx.update(agent, breaker=None, breaker_reason=None)
        act.by_hub().record(Action.BREAKER_END, recipient=name, breaker=breaker)
        alerts.end_alert(act, f"breaker {name}")
        transitions.ring_again(act, name)


def close_passed(act: Act) -> None:
    """The sweep's part. The whole hour must pass, or a loop would open its breaker again after every run."""
    for agent in act.tx.select(AgentRow, "WHERE breaker IN ('runs_per_hour', 'daily_cost')"):
        if agent.breaker == "daily_cost":
            passed = _overspent(act, agent, spec_of(agent) or AgentSpec(agent.name)) is None
        else:
            passed = not _runs_this_hour(act, agent)
        if passed:
            close(act, agent.name, agent.breaker or "")


def trial_time(act: Act, agent: AgentRow) -> float:
    """When a `no_progress` breaker lets the next run through."""
    last = _last_ended(act, agent.name)
    return (last.ended_at or 0) + transitions.ring_gap(act, agent.idle_runs) if last else 0


def account_of(act: Act, run: RunRow) -> str:
    """How a run ended, in its own words."""
    if run.outcome == "succeeded":
        text = f"{run.id} ended without finishing it with `done`."
    else:
        text = f"{run.id} ended as {run.outcome}."
    output = act.tx.get(OutputRow, run.id)
    if run.note:
        text += f" {clip(run.note, _QUOTED_CHARS)}"
    if output and output.last_text and output.last_text.strip() not in (run.note or ""):
        text += f' Its last words: "{clip(output.last_text.strip(), _QUOTED_CHARS)}"'
    elif output and not output.last_text and (lines := output.text.strip().splitlines()):
        text += f' Its output ends: "{clip(lines[-1], _QUOTED_CHARS)}"'
    return text


def _last_ended(act: Act, name: str) -> RunRow | None:
    ended = (
        "WHERE agent = :name AND kind = 'main' AND ended_at IS NOT NULL ORDER BY started_at DESC, since DESC LIMIT 1"
    )
    return next(iter(act.tx.select(RunRow, ended, name=name)), None)


def _last_run(act: Act, name: str) -> str:
    if (run := _last_ended(act, name)) is None:
        return ""
    task = get_message(act, run.lead) if run.lead else None
    lead = f' Its last run was for {task.id} "{clip(task.subject, 120)}".' if task else ""
    return lead if run.outcome == "succeeded" and run.moved else f"{lead} {account_of(act, run)}"


def remedy(name: str, breaker: str | None = None) -> str:
    look, unpause = f"Look at `postbell run list --agent {name}`", f"`postbell agent unpause {name}`"
    if breaker in _BY_ITSELF:
        return f"{look}. It goes on by itself {_BY_ITSELF[breaker]}, or at once after {unpause}."
    return f"{look}, fix the cause, then run {unpause}."


def may_start(act: Act, agent: AgentRow, spec: AgentSpec) -> bool:
    """Whether another main run fits this hour's and this day's budget. If not, the breaker opens."""
    limit = act.settings.max_runs_per_hour if spec.max_runs_per_hour is None else spec.max_runs_per_hour
    if limit and not spec.checks and (started := _runs_this_hour(act, agent)) >= limit:
        trip(act, agent.name, "runs_per_hour", f"it has had {started} runs within an hour, which is its limit")
        return False
    return within_cost(act, agent, spec)


def within_cost(act: Act, agent: AgentRow, spec: AgentSpec) -> bool:
    if reason := _overspent(act, agent, spec):
        trip(act, agent.name, "daily_cost", reason)
    return reason is None


def _runs_this_hour(act: Act, agent: AgentRow) -> int:
    started: int = act.tx.value(
        "SELECT count(*) FROM runs WHERE agent = :name AND kind = 'main' AND started_at >= :since "
        "AND NOT for_a_person AND trouble IS NULL",
        name=agent.name,
        since=max(act.now - 3600, agent.counted_from),
    )
    return started


def _overspent(act: Act, agent: AgentRow, spec: AgentSpec) -> str | None:
    limit = act.settings.max_daily_cost_usd if spec.max_daily_cost_usd is None else spec.max_daily_cost_usd
    if limit and (spent := costs(act, max(midnight(act), agent.counted_from), agent.name).get(agent.name, 0)) >= limit:
        return f"it has spent ${spent:.2f} today, and its limit is ${limit:.2f}"
    return None


def midnight(act: Act) -> float:
    today = datetime.fromtimestamp(act.now, zone(act.settings.timezone))
    return today.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()


def costs(act: Act, since: float, name: str | None = None) -> dict[str, float]:
    """What each agent's runs and jobs that started since then have cost."""
    rows = act.tx.rows(
        "SELECT agent, sum(cost_usd) AS cost FROM ("
        "SELECT agent, cost_usd FROM runs WHERE started_at >= :since "
        "UNION ALL SELECT member, cost_usd FROM jobs WHERE started_at >= :since"
        f") AS spent WHERE cost_usd IS NOT NULL {'AND agent = :name' if name else ''} GROUP BY agent",
        since=since,
        name=name,
    )
    return {row.agent: row.cost for row in rows}


def note_answer(act: Act, delivery: DeliveryRow) -> None:
    """A main session acted on its mail."""
    if agent := act.tx.get(AgentRow, delivery.recipient):
        act.tx.update(agent, last_answer_at=act.now)
        note_depth(act, delivery.recipient, delivery.depth)


def note_finished(act: Act, message: MessageRow) -> None:
    """The hourly budget is there to stop loops, and a run that finishes a person's task is none.

    Nor is one that finishes or reviews a part of a goal: their number is bounded, and the goal's own runs count.
    """
    run = act.tx.get(RunRow, act.caller.run) if act.caller.run else None
    if run is None or message.kind != "task":
        return
    work = message.reply_to if act.tx.get(ReviewRow, message.seq) else message.id
    if act.tx.need(MemberRow, message.sender).kind != "agent" or gates.goal_of(act, work or ""):
        act.tx.update(run, for_a_person=True)


def note_depth(act: Act, name: str, depth: int) -> None:
    """What the agent sends next follows from mail this far from a person, whatever thread it is on."""
    member = act.tx.need(MemberRow, name)
    if depth or member.depth:
        act.tx.update(member, depth=depth, depth_at=act.now)


def next_depth(act: Act, sender: MemberRow) -> int:
    if sender.kind != "agent":
        return 0
    return 1 + (sender.depth if act.now - sender.depth_at < _CHAIN_FORGOTTEN_SECS else 0)


def check_chain(act: Act, recipient: MemberRow, depth: int) -> None:
    if recipient.kind == "agent" and 0 < act.settings.max_chain < depth:
        trip(act, recipient.name, "chain", f"its mail is step {depth} of a chain between agents with no person in it")
