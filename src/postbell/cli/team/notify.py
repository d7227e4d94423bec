"""postbell notify."""

import sys

import click

from postbell.cli import options
from postbell.cli.output import emit, hint, table
from postbell.cli.times import relative
from postbell.client import Client
from postbell.wire.base import Page
from postbell.wire.channels import Channel

_NONE = "There are no channels. Add one with `postbell notify add URL`, such as tgram://BOT_TOKEN/CHAT_ID."


@click.group()
def notify() -> None:
    """Choose where people are told of alerts and mail. Changes need no restart."""


@notify.command()
@click.argument("url", required=False)
@options.member("--for", "Make it this person's, not your own.")
@click.option("--team", is_flag=True, help="Make it the team's, where nobody's own mail is quoted.")
def add(url: str | None, team: bool, **whose: str | None) -> None:
    """Send a test notification to an Apprise URL, and keep the URL if it is accepted.

    \b
      tgram://BOT_TOKEN/CHAT_ID           Telegram
      ntfys://ntfy.sh/TOPIC               ntfy
      mailtos://USER:PASSWORD@example.com e-mail
      https://hooks.slack.com/services/…  a Slack or Discord webhook, as it is

    Leave URL out to be asked for it, which keeps its secret out of your shell's history.
    """
    client = Client()
    url = url or click.prompt("Apprise URL", hide_input=sys.stdin.isatty(), err=True)
    channel = client.channels.add(url, person=whose["for"], team=team)
    emit(channel, f"Added {channel.id} for {_whose(channel)}. It accepted a test notification.")
    if team:
        hint("It says only that a person has mail. To read yours where it arrives, add a channel without --team.")


@notify.command("list")
def list_channels() -> None:
    """List the channels. Their addresses hold secrets, and are never shown."""
    page = Client().channels.list()
    emit(page, lambda: _table(page, "ok"))


@notify.command()
@click.argument("id", required=False)
def test(id: str | None) -> None:
    """Send a test notification to one channel, or to all. Exits with 1 if any fails, or there is none."""
    page = Client().channels.test(id)
    emit(page, lambda: _table(page, "accepted"))
    if not page.items or any(channel.problem for channel in page.items):
        raise SystemExit(1)


@notify.command()
@click.argument("id")
def remove(id: str) -> None:
    """Remove a channel. What was waiting for it goes to those that remain."""
    if "://" in id:
        raise click.UsageError("Give the channel's id, not its address. `postbell notify list` shows the ids.")
    channel = Client().channels.remove(id)
    emit(channel, f"Removed {channel.id}, the {channel.scheme}:// channel of {_whose(channel)}.")


def _table(page: Page[Channel], sound: str) -> None:
    rows = [
        (
            *(one.id, _whose(one), f"{one.scheme}://…", one.source, one.waiting or None),
            *(relative(one.failing_since), one.problem or sound),
        )
        for one in page.items
    ]
    table(("id", "for", "address", "source", "waiting", "first failed", "state"), rows, empty=_NONE)


def _whose(channel: Channel) -> str:
    return channel.person or "the team"
