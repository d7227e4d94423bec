"""`status`."""

from datetime import datetime, timedelta

import click

from postbell.cli.output import emit, fields, plural, say, table
from postbell.cli.times import relative
from postbell.client import Client
from postbell.wire.team import Agent, Status
from postbell.workspace.agents import default_agents, misnamed_folders


@click.command()
def status() -> None:
    """Show whether each agent can be woken, and whether its work is moving."""
    client = Client()
    team = client.status()
    team.warnings += misnamed_folders(default_agents())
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
    say_confinement({agent.name: agent.confined_by for agent in team.agents})
    for agent in team.agents:
        explains = agent.fallback or agent.condition in ("resting", "signed_out")
        if explains and agent.resting_cause and not any(agent.resting_cause in warning for warning in team.warnings):
            state = f"uses {agent.fallback} for now" if agent.fallback else f"is {condition(agent)}"
            say(f"\n{agent.name} {state}: {agent.resting_cause}")
    troubles = [
        f"{agent.name}: {trouble}"
        for agent in team.agents
        for trouble in (agent.problem, agent.breaker_reason, agent.heartbeat_stopped)
        if trouble and not any(trouble in warning for warning in team.warnings)
    ]
    if warnings := troubles + team.warnings:
        say("\n" + "\n".join(f"Warning: {warning}" for warning in warnings), color="yellow")


def say_confinement(confined_by: dict[str, str | None]) -> None:
    """A line for each group of agents that the same thing confines."""
    for index, means in enumerate(dict.fromkeys(filter(None, confined_by.values()))):
        names = ", ".join(name for name, theirs in confined_by.items() if theirs == means)
        say(("" if index else "\n") + f"{names}: confined by {means}.")


def condition(agent: Agent) -> str:
    if agent.condition == "resting" and agent.resting_until:
        until = agent.resting_until.astimezone()
        soon = until - datetime.now(until.tzinfo) < timedelta(hours=20)
        return f"resting until {until:%H:%M}" if soon else f"resting until {until:%a %d %b %H:%M}"
    words = {
        "signed_out": "signed out",
        "breaker_open": f"breaker open ({agent.breaker})",
        "running": "awake",
        "connected": "awake",
    }
    return words.get(agent.condition, agent.condition)
