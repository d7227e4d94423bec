"""`status` and `alerts`."""

from typing import Any

import click

from postbell.cli import options
from postbell.cli.output import emit, fields, more, one_line, plural, say, table
from postbell.cli.times import relative
from postbell.client import Client
from postbell.wire.base import Page
from postbell.wire.team import Agent, Alert, Status


@click.command()
def status() -> None:
    """Show whether each agent can be woken, and whether its work is moving."""
    client = Client()
    team = client.status()
    emit(team, lambda: _team(team, client.url))


def _team(team: Status, url: str) -> None:
    oldest = f", the oldest sent {relative(team.oldest_open_at)}" if team.oldest_open_at else ""
    unsent = team.unsent_notifications
    fields(
        [
            ("Hub", f"{url} (postbell {team.version} on {team.store})"),
            ("Hubs", team.hubs if team.hubs > 1 else None),
            ("Open mail", f"{team.open:,}{oldest}"),
            ("Alerts", f"{team.alerts}; see `postbell alerts`" if team.alerts else "none"),
            ("Unsent", plural(unsent, "notification") if unsent else None),
        ]
    )
    say()
    rows = [
        (
            *(agent.name, agent.runtime, condition(agent), agent.backlog),
            *map(relative, (agent.oldest_open_at, agent.last_ring_at, agent.last_answer_at, agent.next_tick_at)),
            f"${agent.cost_today_usd:.2f}" if agent.cost_today_usd else "",
        )
        for agent in team.agents
    ]
    headings = ("agent", "runtime", "state", "open", "oldest", "rung", "answered", "next tick", "cost today")
    table(headings, rows, empty="There are no agents yet. Add one with `postbell agent add NAME`.")
    troubles = [
        f"{agent.name}: {trouble}"
        for agent in team.agents
        for trouble in (agent.problem, agent.breaker_reason, agent.heartbeat_stopped)
        if trouble and not any(trouble in warning for warning in team.warnings)
    ]
    if warnings := troubles + team.warnings:
        say("\n" + "\n".join(f"Warning: {warning}" for warning in warnings), color="yellow")


def condition(agent: Agent) -> str:
    if agent.breaker:
        return "paused" if agent.breaker == "paused" else f"breaker open ({agent.breaker})"
    if agent.problem:
        return "misconfigured"
    return "awake" if agent.seat else "idle" if agent.reachable else "unreachable"


@click.command()
@click.option("--ended", is_flag=True, help="Also list alerts whose cause has ended.")
@options.paging
def alerts(**filters: Any) -> None:
    """List what the hub is telling a person, and what to do about it. An alert ends when its cause does."""
    page = Client().alerts(**filters)
    emit(page, lambda: _alerts(page))
    more(page.next)


def _alerts(page: Page[Alert]) -> None:
    if not page.items:
        say("No alerts.")
    for index, alert in enumerate(page.items):
        say(("\n" if index else "") + one_line(alert.text), color=None if alert.ended_at else "red")
        fields(
            [
                ("Next step", None if alert.ended_at else alert.remedy),
                ("Raised", f"{relative(alert.raised_at)}, for {alert.person or 'the admins'} ({alert.kind})"),
                ("Reminder", relative(alert.remind_at)),
                ("Ended", relative(alert.ended_at)),
            ],
            indent=2,
        )
