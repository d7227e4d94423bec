"""`whoami`, `member` and `session`."""

from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.inputs import split_commas
from postbell.cli.output import emit, fields, hint, more, table
from postbell.cli.times import Duration, relative, stamp
from postbell.client import Client
from postbell.wire.members import SessionKind, SessionQuery


@click.command()
def whoami() -> None:
    """Show the member and session that your token stands for, and what it may do."""
    client = Client()
    me = client.whoami()
    pairs = [
        ("Member", f"{me.member} ({me.member_kind}{', admin' if me.admin else ''})"),
        ("Session", f"{me.session} ({me.session_kind}), opened by {me.opened_by}"),
        ("Run", me.run),
        ("Expires", stamp(me.expires_at)),
        ("Hub", client.url),
        ("May", ", ".join(me.capabilities)),
    ]
    emit(me, lambda: fields(pairs))


@click.group()
def member() -> None:
    """Add and list members. `postbell agent add` also makes the folder that lets an agent be woken."""


@member.command("add")
@click.argument("name")
@click.option("--human", is_flag=True, help="A person, not an agent.")
@click.option("--admin", is_flag=True, help="A person who manages members and sessions, and reads everything.")
def add_member(name: str, human: bool, admin: bool) -> None:
    """Add a member."""
    added = Client().members.add(name, "human" if human or admin else "agent", admin=admin)
    emit(added, f"Added the {added.kind} {added.name}.")
    hint(f"Give them a token with `postbell session open {added.name}`.")


@member.command("list")
def list_members() -> None:
    """List the members."""
    page = Client().members.list()
    rows = [(one.name, one.kind, "admin" if one.admin else "", relative(one.created_at)) for one in page.items]
    emit(page, lambda: table(("name", "kind", "role", "added"), rows))


@click.group()
def session() -> None:
    """Open, list and revoke sessions. A session is one member acting with one token."""


@session.command("open")
@click.argument("name", shell_complete=member_names)
@click.option(
    "--kind", type=click.Choice(get_args(SessionKind), case_sensitive=False), default="main", show_default=True
)
@click.option("--ttl", type=Duration(), help="End the session after this long.")
@click.option("--scope", multiple=True, metavar="NAME", help="A member that a runner or bridge serves; repeatable.")
def open_session(name: str, kind: SessionKind, ttl: float | None, scope: tuple[str, ...]) -> None:
    """Open a session and print its token, which is shown only this once.

    \b
      export POSTBELL_TOKEN=$(postbell session open li --kind heartbeat --ttl 30d)
    """
    opened = Client().sessions.open(name, kind, ttl_seconds=ttl, scope=split_commas(*scope) if scope else None)
    ends = f" It ends {relative(opened.expires_at)}." if opened.expires_at else ""
    hint(f"Opened the {opened.kind} session {opened.id} for {opened.member}.{ends} Its token, for POSTBELL_TOKEN:")
    emit(opened, opened.token)


@session.command("list")
@options.member("--member", "Only this member's sessions.")
@click.option("--ended", is_flag=True, help="Also list sessions that have ended.")
@options.paging
def list_sessions(**filters: Any) -> None:
    """List live sessions."""
    page = Client().sessions.list(SessionQuery(**filters))
    rows = [
        (
            *(one.id, one.member, one.kind, one.opened_by, one.run),
            *map(relative, (one.created_at, one.expires_at, one.ended_at)),
            ", ".join(one.scope or ()),
        )
        for one in page.items
    ]
    headings = ("id", "member", "kind", "opened by", "run", "opened", "expires", "ended", "scope")
    emit(page, lambda: table(headings, rows, empty="No sessions."))
    more(page.next)


@session.command()
@click.argument("id")
def revoke(id: str) -> None:
    """End a session. Its token stops working and its claims are pending again."""
    ended = Client().sessions.revoke(id)
    emit(ended, f"Revoked {ended.member}'s {ended.kind} session {ended.id}.")
