"""Waiting out what no task is to blame for: a usage limit, a sign-out or an outage.

[main] and each [[fallback]] rest on their own. The agent rests while none of them can be tried, and the run after a
rest is the trial that finds out whether its cause has ended.
"""

import msgspec
from msgspec import Struct

from postbell.hub.alerts import alerts
from postbell.hub.core.operation import Act, to_json
from postbell.hub.states import breakers, transitions
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import DAY, clip
from postbell.wire.runner_protocol import AgentSpec

LONGEST_SECS = 8 * DAY
"""A weekly limit fits. A later reset is more likely misread, and one run finds out."""

_OUTAGES_THAT_LAST = 3


class Rest(Struct):
    """`times` counts the runs in a row that met this trouble."""

    trouble: str
    cause: str
    until: float
    times: int
    fallback: int


_decode = msgspec.json.Decoder(list[Rest]).decode


def after_run(act: Act, run: RunRow, retry_at: float | None) -> bool:
    """The one place where a rest begins. Returns whether the agent now rests."""
    agent = act.tx.need(AgentRow, run.agent)
    rests, spec = _of(agent), breakers.spec_of(agent)
    if spec is None or run.fallback > len(spec.fallbacks) or run.outcome in ("lost", "stopped"):
        return False
    before = rests.pop(run.fallback, None)
    times = before.times + 1 if before and before.trouble == run.trouble else 1
    if before and times == 1:
        alerts.end_alert(act, _cause(agent, before))
    if run.trouble in ("limited", "signed_out", "outage"):
        cause = clip(run.note or "It gave no reason.", 600)
        rests[run.fallback] = rest = Rest(run.trouble, cause, _end(act, retry_at, times), times, run.fallback)
        _tell(act, agent, spec, rest)
    if run.trouble:
        transitions.ring_again(act, agent.name)
    ways = _ways(rests, spec)
    until = min(rest.until if rest else 0 for rest in ways)
    act.tx.update(agent, rests=to_json([*rests.values()]), resting_until=until if until > act.now else None)
    return until > act.now


def wake_rested(act: Act) -> None:
    for agent in act.tx.select(AgentRow, "WHERE resting_until <= :now", now=act.now):
        act.tx.update(agent, resting_until=None)
        transitions.ring_again(act, agent.name)


def trials_due(act: Act, runner: str | None = None) -> list[str]:
    """The agents with a sign-out to try again. It does not wait for mail, or the alert would outlast its cause."""
    resting = "WHERE rests <> '[]' AND startable AND breaker IS NULL AND resting_until IS NULL"
    agents = act.tx.select(AgentRow, resting)
    return [agent.name for agent in agents if runner in (None, agent.runner) and _on_trial(act, agent)]


def begin_trial(act: Act, agent: AgentRow) -> int:
    """Which is tried, as for `fallback_due`. The next trial is put off now, in case this one is stopped or lost."""
    if (rest := _on_trial(act, agent)) is None:
        return 0
    rest.until = _end(act, None, rest.times)
    act.tx.update(agent, rests=to_json([*(_of(agent) | {rest.fallback: rest}).values()]))
    return rest.fallback


def forget(act: Act, name: str) -> None:
    """A person has asked for a fresh start, or changed what the agent runs."""
    agent = act.tx.need(AgentRow, name)
    for rest in _of(agent).values():
        alerts.end_alert(act, _cause(agent, rest))
    act.tx.update(agent, rests="[]", resting_until=None)


def fallback_due(act: Act, agent: AgentRow, spec: AgentSpec) -> int:
    """Which carries out the next main run: 0 for [main], or a fallback's number."""
    ways = _ways(_of(agent), spec)
    return next((number for number, rest in enumerate(ways) if rest is None or rest.until <= act.now), 0)


def in_force(act: Act, agent: AgentRow) -> Rest | None:
    """The rest that the agent waits out, or else the one that keeps [main] from being used."""
    rests = _of(agent)
    if agent.resting_until:
        return next((rest for rest in rests.values() if rest.until == agent.resting_until), None)
    return rest if (rest := rests.get(0)) and rest.until > act.now else None


def explains_silence(act: Act, agent: AgentRow) -> bool:
    """It rests, or has not yet had the usual time to answer since it did."""
    spec, since = breakers.spec_of(agent), act.now - act.settings.escalate_after_secs
    return spec is not None and all(rest and rest.until > since for rest in _ways(_of(agent), spec))


def cut_short(act: Act, delivery: DeliveryRow) -> bool:
    """Its last claim was by a run that met trouble, so the next carries on with the same attempt."""
    last = (
        "SELECT r.trouble FROM claims c JOIN sessions s ON s.id = c.session LEFT JOIN runs r ON r.id = s.run "
        "WHERE c.seq = :seq AND s.member = :member ORDER BY c.since DESC LIMIT 1"
    )
    return bool(act.tx.value(last, seq=delivery.seq, member=delivery.recipient))


def label(spec: AgentSpec, fallback: int) -> str:
    way = spec.fallbacks[fallback - 1] if fallback else spec
    return way.runtime + (f" ({way.model})" if way.model else "")


def _of(agent: AgentRow) -> dict[int, Rest]:
    return {rest.fallback: rest for rest in _decode(agent.rests)}


def _on_trial(act: Act, agent: AgentRow) -> Rest | None:
    due = [rest for rest in _of(agent).values() if rest.trouble == "signed_out" and rest.until <= act.now]
    spec = breakers.spec_of(agent) if due else None
    return min(due, key=lambda rest: rest.until) if spec and not (spec.checks or spec.hands_on) else None


def _ways(rests: dict[int, Rest], spec: AgentSpec) -> list[Rest | None]:
    """The last rest of each that may be tried, in order. Most outages are over before a change of model would pay."""
    if (main := rests.get(0)) and main.trouble == "outage" and main.times < _OUTAGES_THAT_LAST:
        return [main]
    return [rests.get(number) for number in range(len(spec.fallbacks) + 1)]


def _end(act: Act, retry_at: float | None, times: int) -> float:
    if retry_at is not None and retry_at > act.now:
        return min(retry_at, act.now + LONGEST_SECS)
    # A reset that has just passed deserves a quick retry, but one that stays in the past must not make a loop.
    first = act.settings.ring_backoff_secs if retry_at is None else min(1, act.settings.ring_backoff_secs)
    return act.now + min(first * (1 << min(times - 1, 30)), max(first, act.settings.ring_backoff_max_secs))


def _tell(act: Act, agent: AgentRow, spec: AgentSpec, rest: Rest) -> None:
    way = f"its fallback {label(spec, rest.fallback)}" if rest.fallback else label(spec, 0)
    if rest.trouble == "signed_out":
        text = f"{agent.name} cannot use {way}. {rest.cause}"
    elif rest.trouble == "outage" and rest.times >= _OUTAGES_THAT_LAST:
        text = f"{agent.name} has met an outage in {rest.times} runs in a row of {way}. {rest.cause}"
    else:
        return
    remedy = (
        "Its mail is kept, and it tries again by itself; the first run that works ends this. "
        f"`postbell agent unpause {agent.name}` tries at once."
    )
    alerts.raise_alert(act, _cause(agent, rest), rest.trouble, text, remedy, member=agent.name)


def _cause(agent: AgentRow, rest: Rest) -> str:
    return f"rest {agent.name} {rest.fallback}"
