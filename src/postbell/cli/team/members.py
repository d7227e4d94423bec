"""`member` and `session`."""

from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.completion import member_names
from postbell.cli.inputs import split_commas
from postbell.cli.output import emit, emit_page, hint, plural, say, table, warn
from postbell.cli.times import duration, relative
from postbell.client import Client
from postbell.wire.base import SessionKind
from postbell.wire.members import Member, Removal, SessionQuery


@click.group()
def member() -> None:
    """Add, list and remove members. `postbell agent add` also makes the folder that lets an agent be woken."""


@member.command("add")
@click.argument("name")
@click.option("--human", is_flag=True, help="A person, not an agent.")
@click.option("--admin", is_flag=True, help="A person who manages members and sessions, and reads everything.")
@click.option("--auditor", is_flag=True, help="A person who reads, exports and verifies the audit, and nothing else.")
@click.option("--description", metavar="TEXT", help="What they are for. Teammates read it to choose where work goes.")
def add_member(name: str, human: bool, admin: bool, auditor: bool, description: str | None) -> None:
    """Add a member."""
    is_person = human or admin or auditor
    added = Client().members.add(
        name, "human" if is_person else "agent", admin=admin, auditor=auditor, description=description
    )
    emit(added, f"Added the {'auditor' if auditor else added.kind} {added.name}.")
    hint(f"Give them a token with `postbell session open {added.name}`.")


@member.command("public")
@click.argument("name", shell_complete=member_names)
@click.option("--off", is_flag=True, help="Make it private again.")
def set_public(name: str, off: bool) -> None:
    """Let anyone who can reach the hub read the A2A card of an agent or pool. Sending work still needs a token."""
    changed = Client().members.set_public(name, not off)
    emit(changed, f"{changed.name}'s card shows its description {'only with' if off else 'without'} a token.")


@member.command("list")
def list_members() -> None:
    """List the members."""
    page = Client().members.list()
    rows = [(one.name, one.kind, _role(one), relative(one.created_at), one.description) for one in page.items]
    emit(page, lambda: table(("name", "kind", "role", "added", "description"), rows))


def _role(one: Member) -> str:
    return "admin" if one.admin else "auditor" if one.auditor else "public" if one.public else ""


@member.command("admin")
@click.argument("name", shell_complete=member_names)
@click.option("--off", is_flag=True, help="Take the rights away.")
def set_admin(name: str, off: bool) -> None:
    """Make a person an admin, or with --off an ordinary member. It holds at once, in every session of theirs."""
    changed = Client().members.set_admin(name, not off)
    emit(changed, f"{changed.name} is {'an' if changed.admin else 'not an'} admin.")


@member.command("remove")
@click.argument("name", shell_complete=member_names)
@options.member("--to", "Who takes over their open work and schedules. Without it, those are cancelled.")
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
def remove_member(name: str, to: str | None, dry_run: bool) -> None:
    """Remove a person, agent or pool for good. Their sessions and sign-ins end, and their history stays."""
    removal = Client().members.remove(name, to=to, dry_run=dry_run)
    emit(removal, lambda: _describe(removal))
    if theirs := ", ".join(f"{one.id} ({one.member})" for one in removal.opened_for_others):
        warn(f"{removal.name} has seen the tokens of {theirs}, which stay open. `postbell session revoke ID` ends one.")


def _describe(removal: Removal) -> None:
    done = "Would remove {} and end {}." if removal.dry_run else "Removed {} and ended {}."
    say(done.format(removal.name, plural(removal.sessions, "session")))
    handed = f"taken over by {removal.to}"
    for heading, left, fate in (
        ("Open tasks", removal.tasks, "cancelled"),
        ("Schedules", removal.schedules, "removed unless they only lose one of several recipients"),
    ):
        if left:
            say(f"\n{heading}, {handed if removal.to else fate}:")
            table(
                ("id", "from", "to", "subject"), [(one.id, one.sender, ", ".join(one.to), one.subject) for one in left]
            )
    for heading, names in (("Pools left", removal.pools), ("Channels closed", removal.channels)):
        if names:
            say(f"\n{heading}: {', '.join(names)}")


@click.group()
def session() -> None:
    """Open, list and revoke sessions. A session is one member acting with one token."""


@session.command("open")
@click.argument("name", shell_complete=member_names)
@click.option(
    "--kind", type=click.Choice(get_args(SessionKind), case_sensitive=False), default="main", show_default=True
)
@click.option("--ttl", type=duration, help="End the session after this long.")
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
    emit_page(page, lambda: table(headings, rows, empty="No sessions."))


@session.command()
@click.argument("id")
def revoke(id: str) -> None:
    """End a session and its sign-ins. Its token stops working, its claims lapse, and its run or job is stopped."""
    ended = Client().sessions.revoke(id)
    emit(ended, f"Revoked {ended.member}'s {ended.kind} session {ended.id}.")
