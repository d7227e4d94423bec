"""How each agent is doing, and a person's switch to stop and resume waking it."""

from postbell.hub import alerts, breakers, doorbell, heartbeats
from postbell.hub.capabilities import Capability
from postbell.hub.members import find_member
from postbell.hub.operation import Act, reads, writes
from postbell.hub.paging import Where
from postbell.hub.runs import RUNNING
from postbell.hub.views import when, word
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import Page
from postbell.wire.errors import Invalid
from postbell.wire.team import Agent, Pause


@reads(Capability.OVERSEE)
def list_agents(act: Act) -> Page[Agent]:
    return Page(agent_views(act))


@writes(Capability.ADMINISTER)
def pause(act: Act, name: str, request: Pause) -> Agent:
    """A run under way finishes. Mail is kept, and still escalates."""
    agent = _find(act, name)
    reason = f"{act.caller.member} paused it" + (f" ({request.reason})" if request.reason else "")
    act.tx.update(agent, breaker="paused", breaker_reason=reason)
    for kind in ("main", "heartbeat"):
        doorbell.unqueue(act, agent.name, kind)
    act.record("pause", recipient=agent.name, reason=request.reason)
    alerts.end_alert(act, f"breaker {agent.name}")
    return agent_views(act, agent.name)[0]


@writes(Capability.ADMINISTER)
def unpause(act: Act, name: str) -> Agent:
    """Close the breaker, give fresh budgets, and ring for whatever is pending."""
    agent = _find(act, name)
    act.tx.update(agent, breaker=None, breaker_reason=None, idle_runs=0, counted_from=act.now)
    if agent.heartbeat_stopped and (spec := breakers.spec_of(agent)):
        heartbeats.replan(act, agent, spec.heartbeat)
    breakers.note_depth(act, agent.name, 0)
    act.tx.execute("UPDATE deliveries SET depth = 0 WHERE recipient = :name AND closed_at IS NULL", name=agent.name)
    act.tx.execute(
        "UPDATE deliveries SET ring_at = :now WHERE recipient = :name AND ring_at > :now AND starts_at <= :now",
        name=agent.name,
        now=act.now,
    )
    act.record("unpause", recipient=agent.name)
    alerts.end_alert(act, f"breaker {agent.name}")
    act.touch(agent.name)
    return agent_views(act, agent.name)[0]


def agent_views(act: Act, name: str | None = None) -> list[Agent]:
    """All agents, or one, in a fixed number of queries."""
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
    seats = dict(tx.rows("SELECT member, session FROM waits WHERE until > :now", now=now))
    seats.update(tx.rows("SELECT recipient, holder FROM deliveries WHERE lease_until > :now", now=now))
    seats.update(tx.rows(f"SELECT agent, id FROM runs WHERE {RUNNING} AND kind = 'main'"))
    present = {*tx.column("SELECT id FROM runners WHERE present_until > :now", now=now)}
    costs = breakers.costs(act, breakers.midnight(act), name)
    which = Where().equal(name=name)
    views = []
    for agent in tx.select(AgentRow, f"{which} ORDER BY name", **which.params):
        spec, backlog = breakers.spec_of(agent), backlogs.get(agent.name)
        may_see_work = act.caller.admin or act.caller.member == agent.name
        views.append(
            Agent(
                name=agent.name,
                runtime=spec.runtime if spec and not spec.problem else None,
                model=spec.model if spec else None,
                runner=agent.runner,
                reachable=agent.name in seats or (bool(agent.startable) and agent.runner in present),
                problem=agent.problem,
                seat=seats.get(agent.name),
                breaker=word(agent.breaker),
                breaker_reason=agent.breaker_reason,
                backlog=backlog.size if backlog else 0,
                oldest_open_at=when(backlog.oldest) if backlog else None,
                last_ring_at=when(agent.last_ring_at),
                last_answer_at=when(agent.last_answer_at),
                heartbeat=spec.heartbeat if spec else None,
                heartbeat_stopped=agent.heartbeat_stopped,
                heartbeat_state=agent.heartbeat_state if may_see_work else None,
                ticks=agent.ticks,
                last_tick_at=when(agent.last_tick_at),
                last_tick=agent.last_tick if may_see_work else None,
                next_tick_at=when(agent.tick_at),
                cost_today_usd=costs.get(agent.name, 0.0),
            )
        )
    return views


def _find(act: Act, name: str) -> AgentRow:
    member = find_member(act, name)
    if agent := act.tx.get(AgentRow, member.name):
        return agent
    raise Invalid(f"{member.name} is a {member.kind}, not an agent. `postbell agent list` shows the agents.")
