"""postbell chat."""

import sys

import click

from postbell.cli import options
from postbell.cli.output import emit, say, table
from postbell.client import Client
from postbell.wire.chats import SERVICES, ChatCode

_service = click.argument("service", type=click.Choice([*SERVICES], case_sensitive=False))


@click.group()
def chat() -> None:
    """Direct the team from Telegram or Slack. The hub needs no public address."""


@chat.command()
@_service
@click.option("--api-url", metavar="URL", help="Call this in place of the service's own API, as for a proxy.")
def add(service: str, api_url: str | None) -> None:
    """Try a bot's tokens, and keep them if they work. Run it again to replace them.

    It asks for the tokens, or reads one a line from standard input. Telegram needs the token that @BotFather gives.
    Slack needs a Socket Mode app's bot token, then its app-level token.
    """
    client = Client()
    tokens = [click.prompt(name, hide_input=sys.stdin.isatty(), err=True) for name in SERVICES[service]]
    added = client.chats.add(service, tokens, url=api_url)
    emit(added, f"Added {added.bot} on {added.service}. Each person now runs `postbell chat link`.")


@chat.command()
@options.member("--for", "Link this person, not yourself. Admins only.")
def link(**whose: str | None) -> None:
    """Print a one-time code. The chat account that sends it to the bot acts as you from then on."""
    code = Client().chats.link(whose["for"])
    emit(code, lambda: _instructions(code))


@chat.command()
@_service
@options.member("--for", "Unlink this person, not yourself. Admins only.")
def unlink(service: str, **whose: str | None) -> None:
    """End what your linked account on a service can do, and what it is told."""
    left = Client().chats.unlink(service, whose["for"])
    emit(left, f"Unlinked from {left.bot}.")


@chat.command("list")
def list_chats() -> None:
    """List the bots, and who has linked an account."""
    page = Client().chats.list()
    rows = [(one.service, one.bot, ", ".join(one.people) or "nobody", one.problem or "ok") for one in page.items]
    empty = "There is no bot. Add one with `postbell chat add telegram` or `postbell chat add slack`."
    emit(page, lambda: table(("service", "bot", "linked", "state"), rows, empty=empty))


@chat.command()
@_service
def remove(service: str) -> None:
    """Remove a bot and its links. What was waiting for it goes to people's other channels."""
    removed = Client().chats.remove(service)
    emit(removed, f"Removed {removed.bot} on {removed.service}.")


def _instructions(code: ChatCode) -> None:
    bots = " or ".join(f"{name} on {service}" for service, name in code.bots.items())
    say(f"Before {code.expires_at.astimezone():%H:%M}, send this to {bots}, in a private chat:\n\n  link {code.code}\n")
    say(f"It works once. Whoever sends it acts as {code.person}.")
