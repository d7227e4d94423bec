"""How each agent is doing, and a person's switch to stop and resume waking it."""

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import active_member
from postbell.hub.core.operation import Act, reads, writes
from postbell.hub.core.paging import Where
from postbell.hub.core.views import view_of, when
from postbell.hub.gating import strikes
from postbell.hub.runs import heartbeats
from postbell.hub.states import breakers, stops, transitions
from postbell.hub.waking import doorbell, rests, seats
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import Page
from postbell.wire.errors import Invalid
from postbell.wire.team import Agent, Pause

_ON_THE_TEAM = "name IN (SELECT name FROM members WHERE removed_at IS NULL)"


@reads(Capability.OVERSEE)
def list_agents(act: Act) -> Page[Agent]:
    return Page(agent_views(act))


@writes(Capability.ADMINISTER)
def pause(act: Act, name: str, request: Pause) -> Agent:
    """A run under way finishes, unless the pause is for `now`. Mail is kept, and still escalates."""
    agent = _find(act, name)
    _pause(act, agent, request)
    return agent_views(act, agent.name)[0]


@writes(Capability.ADMINISTER)
def pause_all(act: Act, request: Pause) -> Page[Agent]:
    for agent in act.tx.select(AgentRow, f"WHERE {_ON_THE_TEAM} ORDER BY name"):
        _pause(act, agent, request)
    return Page(agent_views(act))


def _pause(act: Act, agent: AgentRow, request: Pause) -> None:
    reason = f"{act.caller.member} paused it" + (f" ({request.reason})" if request.reason else "")
    act.tx.update(agent, breaker="paused", breaker_reason=reason)
    for kind in ("main", "heartbeat"):
        doorbell.unqueue(act, agent.name, kind)
    act.record(Action.PAUSE, recipient=agent.name, reason=request.reason)
    alerts.end_alert(act, f"breaker {agent.name}")
    for run in stops.running(act, agent.name) if request.now else ():
        stops.order(act, run, f"{act.caller.member} paused {agent.name}.")


@writes(Capability.ADMINISTER)
def unpause(act: Act, name: str) -> Agent:
    """Close the breaker, end any rest, give fresh budgets, and ring for whatever is pending."""
    agent = _find(act, name)
    mended = agent.breaker in (None, "no_progress")
    agent = act.tx.update(agent, breaker=None, breaker_reason=None, on_trial=False, counted_from=act.now)
    strikes.close_streak(act, agent, release=mended)
    if (agent.heartbeat_stopped or agent.failed_ticks) and (spec := breakers.spec_of(agent)):
        heartbeats.replan(act, agent, spec.heartbeat)
    breakers.note_depth(act, agent.name, 0)
    rests.forget(act, agent.name)
    transitions.forget_chains(act, agent.name)
    act.record(Action.UNPAUSE, recipient=agent.name)
    alerts.end_alert(act, f"breaker {agent.name}")
    transitions.ring_again(act, agent.name)
    return agent_views(act, agent.name)[0]


def agent_views(act: Act, name: str | None = None) -> list[Agent]:
    """All agents, or one, with no query for each."""
    tx, now = act.tx, act.now
    open_mail = Where("closed_at IS NULL", "starts_at <= :now", now=now).equal(recipient=name)
    backlogs = {
        row.recipient: row
        for row in tx.rows(
            "SELECT recipient, count(*) AS size, min(starts_at) AS oldest "
            f"FROM deliveries {open_mail} GROUP BY recipient",
            **open_mail.params,
        )
    }
    taken = seats.taken(act, name)
    costs = breakers.costs(act, breakers.midnight(act), name)
    which = Where(_ON_THE_TEAM).equal(name=name)
    views = []
    for agent in tx.select(AgentRow, f"{which} ORDER BY name", **which.params):
        spec, backlog, seat = breakers.spec_of(agent), backlogs.get(agent.name), taken.get(agent.name)
        may_see_work = act.caller.admin or act.caller.member == agent.name
        rest = rests.in_force(act, agent)
        standing_in = rests.fallback_due(act, agent, spec) if spec and rest else 0
        views.append(
            view_of(
                Agent,
                agent,
                runtime=spec.runtime if spec and not spec.problem else None,
                model=spec.model if spec else None,
                billed_to=spec.billed_to if spec and may_see_work else [],
                condition=seats.condition(act, agent, seat),
                reachable=seat is not None or seats.has_runner(act, agent),
                seat=seat and seat.holder,
                backlog=backlog.size if backlog else 0,
                oldest_open_at=when(backlog.oldest) if backlog else None,
                heartbeat=spec.heartbeat if spec else None,
                heartbeat_state=agent.heartbeat_state if may_see_work else None,
                last_tick=agent.last_tick if may_see_work else None,
                next_tick_at=when(agent.tick_at),
                resting_cause=rest.cause if rest else None,
                fallback=rests.label(spec, standing_in) if spec and standing_in else None,
                problem=agent.problem or (spec.missing if spec else None),
                cost_today_usd=costs.get(agent.name, 0.0),
                confined_by=spec.confined_by if spec else "nothing, as no runner starts it",
            )
        )
    return views


def _find(act: Act, name: str) -> AgentRow:
    member = active_member(act, name)
    if agent := act.tx.get(AgentRow, member.name):
        return agent
    raise Invalid(f"{member.name} is a {member.kind}, not an agent. `postbell agent list` shows the agents.")
