"""`inbox`, `sent` and `search`. None of them moves a message."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.output import emit_page, table
from postbell.cli.times import relative, when
from postbell.client import Client
from postbell.wire.base import Page
from postbell.wire.mail import OPEN_STATES, InboxQuery, Item, MessageKind, MessageQuery, State

_state = options.choice("--state", ("open", *get_args(State)), "Only mail in this state.")
_kind = options.choice("--kind", get_args(MessageKind), "Only tasks, or only notes.")
_since = click.option("--since", type=when(past=True), help="Only mail sent from then on: 2h, yesterday, 2027-01-15.")
_to = options.member("--to", "Only mail to this member.")


@click.command()
@options.member("--member", "Another member's inbox; admins only.")
@options.choice("--state", OPEN_STATES, "Only mail in this state.")
@options.paging
def inbox(**filters: Any) -> None:
    """List your open mail, most urgent then oldest first."""
    _emit(Client().inbox(InboxQuery(**filters)), "No open mail.", without="to")


@click.command()
@_to
@_state
@_kind
@_since
@options.paging
def sent(**filters: Any) -> None:
    """List what you sent, newest first, with a line per recipient."""
    _emit(Client().sent(MessageQuery(**filters)), "No sent mail.", without="from")


@click.command()
@click.argument("text", nargs=-1)
@options.member("--sender", "Only mail from this member.")
@_to
@_state
@_kind
@_since
@options.paging
def search(text: tuple[str, ...], **filters: Any) -> None:
    """Search the mail that you may read, open or closed, newest first. Without TEXT, list all of it."""
    _emit(Client().messages(MessageQuery(q=" ".join(text) or None, **filters)), "Nothing matches.")


def item_table(items: Sequence[Item], *, without: str, empty: str = "") -> None:
    rows = [
        (
            item.id,
            "held" if item.held else item.state,
            item.kind,
            "" if item.priority == "normal" else item.priority,
            "" if without == "from" else item.sender,
            "" if without == "to" else item.to,
            relative(item.created_at),
            relative(item.due) if item.state in OPEN_STATES else "",
            item.subject,
        )
        for item in items
    ]
    table(("id", "state", "kind", "priority", "from", "to", "sent", "due", "subject"), rows, empty=empty)


def _emit(page: Page[Item], empty: str, *, without: str = "") -> None:
    emit_page(page, lambda: item_table(page.items, without=without, empty=empty))
