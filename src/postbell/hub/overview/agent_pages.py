"""What each agent is working on, and how fast and how dear the work has been."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise

from postbell.hub.core import members
from postbell.hub.core.cadence import zone
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import view_of
from postbell.hub.overview.needs import Task, my_mail
from postbell.hub.runs.agents import agent_views
from postbell.hub.states.breakers import midnight
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip, fold_name
from postbell.wire.team import Agent

DAYS = 14

_TEAM_SAMPLE_PER_DAY = 300
_TIMES = "SELECT closed_at, claimed_at - starts_at AS to_claim, closed_at - starts_at AS to_done FROM deliveries"
_DONE = "state || '' = 'done' AND kind = 'task'"
_AGENT_SAMPLE = f"{_TIMES} WHERE recipient = :name AND {_DONE} ORDER BY seq DESC LIMIT 5000"


@dataclass(frozen=True)
class Card:
    """`task` is what it last worked on under a claim, if the caller may read that. `stuck` counts its alerts."""

    agent: Agent
    task: Task | None
    claims: int
    stuck: int


@dataclass(frozen=True)
class Day:
    """The medians are over the tasks finished that day, in seconds since each arrived."""

    date: date
    to_claim: float | None
    to_done: float | None
    cost_usd: float | None


@dataclass(frozen=True)
class Pool:
    """Of the tasks that no agent has been given yet, the `ready` ones wait only for one to be free."""

    name: str
    description: str | None
    agents: list[str]
    ready: int
    blocked: int


@reads(Capability.OVERSEE)
def pools(act: Act) -> list[Pool]:
    waiting = "SELECT state || '', count(*) FROM deliveries WHERE recipient = :name AND closed_at IS NULL GROUP BY 1"
    found = []
    for name, agents in sorted(members.pools(act).items()):
        counts, description = dict(act.tx.rows(waiting, name=name)), act.tx.need(MemberRow, name).description
        found.append(Pool(name, description, agents, counts.get("pending", 0), counts.get("blocked", 0)))
    return found


@reads(Capability.OVERSEE)
def cards(act: Act, name: str | None = None) -> list[Card]:
    name = name and fold_name(name)
    claimed = my_mail(act).add("d.lease_until IS NOT NULL").add("d.recipient = :name", name=name)
    tasks = {
        row.member: view_of(Task, row, text=clip(row.progress or "", 200))
        for row in act.tx.rows(
            "SELECT d.recipient AS member, d.message AS id, d.progress, d.updated_at AS at, "
            f"(SELECT subject FROM messages m WHERE m.seq = d.seq) AS subject FROM deliveries d {claimed} "
            "ORDER BY d.updated_at",
            **claimed.params,
        )
    }
    claims = dict(act.tx.rows("SELECT recipient, count(*) FROM deliveries WHERE lease_until > 0 GROUP BY recipient"))
    stuck = dict(
        act.tx.rows(
            "SELECT member, count(*) FROM alerts WHERE ended_at IS NULL AND message IS NOT NULL GROUP BY member"
        )
    )
    return [
        Card(agent, tasks.get(agent.name), claims.get(agent.name, 0), stuck.get(agent.name, 0))
        for agent in agent_views(act, name)
    ]


@reads(Capability.ADMINISTER)
def trends(act: Act, name: str | None = None) -> list[Day]:
    """One agent's last days, or the team's. Days are the hub's, as they are for a daily cost limit."""
    hub_zone = zone(act.settings.timezone)
    today = datetime.fromtimestamp(midnight(act), hub_zone)
    starts = [today + timedelta(days=offset) for offset in range(1 - DAYS, 2)]
    bounds = [(int(start.timestamp()), int(end.timestamp())) for start, end in pairwise(starts)]
    done = defaultdict(list)
    for row in act.tx.rows(_AGENT_SAMPLE if name else _team_sample(bounds), name=name):
        done[datetime.fromtimestamp(row.closed_at, hub_zone).date()].append(row)
    costs = dict(act.tx.rows(_costs(bounds, name), name=name))
    return [
        Day(
            start.date(),
            _median([row.to_claim for row in done[start.date()]]),
            _median([row.to_done for row in done[start.date()]]),
            costs.get(number),
        )
        for number, start in enumerate(starts[:-1])
    ]


def _team_sample(bounds: list[tuple[int, int]]) -> str:
    """Each day's latest tasks, so that a busy team costs no more to chart than a quiet one."""
    return " UNION ALL ".join(
        f"SELECT * FROM ({_TIMES} WHERE closed_at >= {start} AND closed_at < {end} AND {_DONE} "
        f"AND recipient || '' IN (SELECT name FROM agents) ORDER BY closed_at DESC LIMIT {_TEAM_SAMPLE_PER_DAY}) AS d"
        for start, end in bounds
    )


def _costs(bounds: list[tuple[int, int]], name: str | None) -> str:
    days = " UNION ALL ".join(
        f"SELECT {number} AS number, sum(cost_usd) AS cost FROM {table} WHERE started_at >= {start} "
        f"AND started_at < {end}{f' AND {whose} = :name' if name else ''}"
        for table, whose in (("runs", "agent"), ("jobs", "member"))
        for number, (start, end) in enumerate(bounds)
    )
    return f"SELECT number, sum(cost) AS cost FROM ({days}) AS days GROUP BY number"


def _median(seconds: list[float | None]) -> float | None:
    known = [max(value, 0.0) for value in seconds if value is not None]
    return statistics.median(known) if known else None
