"""The team at a glance, in words for a person and in numbers for a monitor."""

from dataclasses import dataclass
from typing import Literal

from postbell import __version__
from postbell.hub.alerts import addresses, alerts
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads
from postbell.hub.core.views import when
from postbell.hub.runs.agents import agent_views
from postbell.hub.upkeep.cluster import LIVE_SECS
from postbell.store.tables.alerts import AlertRow
from postbell.wire.team import Status


@dataclass(frozen=True)
class Measures:
    backlog: dict[str, int]
    oldest_open_secs: dict[str, float]
    ring_to_claim_secs: list[float]
    """Sorted, over the deliveries that are claimed now or were closed in the last hour."""
    refusals: int
    open_breakers: list[tuple[str, str]]
    open_alerts: int
    unsent_notifications: int


@reads(Capability.OVERSEE)
def status(act: Act, store: Literal["sqlite", "postgresql"]) -> Status:
    tx, agents = act.tx, agent_views(act)
    open_mail = tx.rows(
        "SELECT count(*) AS size, min(starts_at) AS oldest FROM deliveries "
        "WHERE closed_at IS NULL AND starts_at <= :now",
        now=act.now,
    )[0]
    mine = alerts.visible(act).add("ended_at IS NULL")
    warnings = []
    if not addresses.for_admins(act):
        warnings.append(
            "No notification channel is set, so alerts stay on the hub's machine. Run `postbell notify add URL`."
        )
    for agent in agents:
        if agent.breaker:
            warnings.append(
                f"{agent.name} is not being woken: {agent.breaker_reason}. `postbell agent unpause {agent.name}`"
            )
        elif agent.backlog and not agent.reachable and not agent.problem:
            warnings.append(f"{agent.name} has open mail, and nothing can wake it now.")
    broken = tx.select(AlertRow, f"{mine} AND message IS NULL AND cause NOT LIKE 'breaker %' LIMIT 50", **mine.params)
    return Status(
        version=__version__,
        store=store,
        hubs=tx.value("SELECT count(*) FROM hubs WHERE seen_at > :recently", recently=act.now - LIVE_SECS),
        open=open_mail.size,
        oldest_open_at=when(open_mail.oldest),
        alerts=tx.value(f"SELECT count(*) FROM alerts {mine}", **mine.params),
        unsent_notifications=_unsent(act),
        agents=agents,
        warnings=warnings + [f"{alert.text} {alert.remedy}" for alert in broken],
    )


@reads(Capability.METRICS, name="metrics")
def measure(act: Act) -> Measures:
    tx = act.tx
    inboxes = tx.rows(
        "SELECT name, count(seq) AS size, min(starts_at) AS oldest FROM members LEFT JOIN deliveries "
        "ON recipient = name AND closed_at IS NULL AND starts_at <= :now "
        "WHERE members.kind <> 'bridge' AND removed_at IS NULL GROUP BY name",
        now=act.now,
    )
    answered = "SELECT claimed_at - rung_at FROM deliveries WHERE claimed_at >= rung_at AND {} LIMIT 10000"
    waits = tx.column(answered.format("lease_until IS NOT NULL"))
    waits += tx.column(answered.format("closed_at > :since"), since=act.now - 3600)
    return Measures(
        backlog={row.name: row.size for row in inboxes},
        oldest_open_secs={row.name: act.now - (row.oldest or act.now) for row in inboxes},
        ring_to_claim_secs=sorted(waits),
        refusals=int(tx.value("SELECT sum(refusals.count) FROM refusals") or 0),
        open_breakers=tx.rows(
            "SELECT name, breaker FROM agents WHERE breaker IS NOT NULL "
            "UNION ALL SELECT name, 'heartbeat' FROM agents WHERE name IN "
            "(SELECT member FROM alerts WHERE ended_at IS NULL AND kind IN ('failing', 'unwatched'))"
        ),
        open_alerts=tx.value("SELECT count(*) FROM alerts WHERE ended_at IS NULL"),
        unsent_notifications=_unsent(act),
    )


def _unsent(act: Act) -> int:
    unsent = "SELECT count(*) FROM outbox WHERE attempts + unsettled > 0 OR next_at <= :now"
    count: int = act.tx.value(unsent, now=act.now)
    return count
