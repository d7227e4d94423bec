"""`pool`: members that stand for several agents."""

import click

from postbell.cli.completion import member_names
from postbell.cli.inputs import split_commas
from postbell.cli.output import emit, table
from postbell.client import Client
from postbell.wire.base import Page

_agents = click.argument("agents", nargs=-1, required=True, shell_complete=member_names)


@click.group()
def pool() -> None:
    """Add, change and list pools. A task sent to a pool is done by whichever of its agents is free."""


@pool.command()
@click.argument("name")
@_agents
@click.option("--description", metavar="TEXT", help="What it is good at, for whoever chooses a recipient.")
def add(name: str, agents: tuple[str, ...], description: str | None) -> None:
    """Add a pool. One can also be declared in pools.toml, beside the agents' folders.

    \b
      postbell pool add coders li bob
    """
    added = Client().members.add(name, "pool", members=split_commas(*agents), description=description)
    emit(added, f"Added the pool {added.name}, of {', '.join(added.members)}.")


@pool.command("set")
@click.argument("name", shell_complete=member_names)
@_agents
def set_pool(name: str, agents: tuple[str, ...]) -> None:
    """Replace a pool's agents. One that leaves keeps the tasks that it has."""
    changed = Client().members.set_pool(name, split_commas(*agents))
    emit(changed, f"The pool {changed.name} is now {', '.join(changed.members)}.")


@pool.command("list")
def list_pools() -> None:
    """List the pools."""
    pools = [member for member in Client().members.list().items if member.kind == "pool"]
    rows = [(one.name, ", ".join(one.members), one.description) for one in pools]
    emit(Page(pools), lambda: table(("name", "agents", "description"), rows, empty="No pools."))
