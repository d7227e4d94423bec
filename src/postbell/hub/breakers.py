"""Budgets on waking an agent. An open breaker stops rings, keeps all mail, and tells a person once."""

from datetime import datetime

import msgspec

from postbell.hub import alerts
from postbell.hub.cadence import zone
from postbell.hub.operation import Act
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.runs import AgentSpec

_CHAIN_FORGOTTEN_SECS = 6 * 3600

_decode_spec = msgspec.json.Decoder(AgentSpec).decode


def spec_of(agent: AgentRow) -> AgentSpec | None:
    return None if agent.spec is None else _decode_spec(agent.spec)


def trip(act: Act, name: str, breaker: str, reason: str) -> None:
    agent = act.tx.need(AgentRow, name)
    # The other breakers leave heartbeats running, so a spent budget must be able to take their place.
    if agent.breaker is not None and (breaker != "daily_cost" or agent.breaker in ("paused", "daily_cost")):
        return
    alerts.end_alert(act, f"breaker {name}")
    act.tx.update(agent, breaker=breaker, breaker_reason=reason)
    act.by_hub().record("breaker", recipient=name, breaker=breaker, reason=reason)
    text = f"{name} is no longer being woken: {reason}. Its mail is kept."
    alerts.raise_alert(act, f"breaker {name}", "breaker", text, remedy(name), member=name)


def remedy(name: str) -> str:
    return f"Look at `postbell run list --agent {name}`, fix the cause, then run `postbell agent unpause {name}`."


def may_start(act: Act, agent: AgentRow, spec: AgentSpec) -> bool:
    """Whether another main run fits this hour's and this day's budget. If not, the breaker opens."""
    limit = act.settings.max_runs_per_hour if spec.max_runs_per_hour is None else spec.max_runs_per_hour
    started = act.tx.value(
        "SELECT count(*) FROM runs WHERE agent = :name AND kind = 'main' AND started_at >= :since",
        name=agent.name,
        since=max(act.now - 3600, agent.counted_from),
    )
    if limit and started >= limit:
        trip(act, agent.name, "runs_per_hour", f"it has had {started} runs within an hour, which is its limit")
        return False
    return within_cost(act, agent, spec)


def within_cost(act: Act, agent: AgentRow, spec: AgentSpec) -> bool:
    limit = act.settings.max_daily_cost_usd if spec.max_daily_cost_usd is None else spec.max_daily_cost_usd
    if limit and (spent := costs(act, max(midnight(act), agent.counted_from), agent.name).get(agent.name, 0)) >= limit:
        trip(act, agent.name, "daily_cost", f"it has spent ${spent:.2f} today, and its limit is ${limit:.2f}")
        return False
    return True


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


def after_main_run(act: Act, name: str, *, counts: bool) -> None:
    """`idle_runs` rises when a run starts, and falls to 0 whenever the agent moves mail."""
    agent = act.tx.need(AgentRow, name)
    left = act.tx.value(
        "SELECT 1 FROM deliveries WHERE recipient = :name AND ring_at IS NOT NULL AND rung_at IS NOT NULL LIMIT 1",
        name=name,
    )
    if not left or not counts:
        act.tx.update(agent, idle_runs=max(agent.idle_runs - 1, 0) if left else 0)
    elif 0 < act.settings.max_idle_runs <= agent.idle_runs:
        trip(act, name, "no_progress", f"its last {agent.idle_runs} runs ended without moving any mail")


def note_answer(act: Act, delivery: DeliveryRow, *, moved: bool) -> None:
    """A main session acted on its mail. A bare claim is an answer, but not yet work."""
    if agent := act.tx.get(AgentRow, delivery.recipient):
        act.tx.update(agent, last_answer_at=act.now, idle_runs=0 if moved else agent.idle_runs)
        note_depth(act, delivery.recipient, delivery.depth)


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
