"""The people, agents and bridges on the team."""

import difflib
import re

from postbell.hub.capabilities import Capability
from postbell.hub.operation import Act, reads, writes
from postbell.hub.views import when, word
from postbell.store.tables.members import MemberRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import Page, clip, fold_name
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound
from postbell.wire.members import HUB, AddMember, Member

OWNER = "owner"

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


def find_member(act: Act, name: str) -> MemberRow:
    if member := act.tx.get(MemberRow, fold_name(name)):
        return member
    names = act.tx.column("SELECT name FROM members WHERE kind <> 'bridge' ORDER BY name")
    near = difflib.get_close_matches(fold_name(name)[:64], names, n=2, cutoff=0.5)
    advice = f"Did you mean {' or '.join(near)}?" if near else "`postbell member list` shows the team."
    raise NotFound(f"There is no member named {clip(name, 65)!r}. {advice}", "unknown_member")


def sender_named(act: Act, name: str | None) -> str | None:
    """A filter's name, which may also be the hub's own."""
    return None if name is None else HUB if fold_name(name) == HUB else find_member(act, name).name


def self_unless_admin(act: Act, name: str | None) -> str:
    """The member that a read is about: the caller's own, unless an admin names another."""
    if name is None or fold_name(name) == act.caller.member:
        return act.caller.member
    if not act.caller.admin:
        raise Forbidden("Only an admin may look at another member's work. Leave the member out to see your own.")
    return find_member(act, name).name


def member_filter(act: Act, name: str | None) -> str | None:
    """As `self_unless_admin`, but an admin who names nobody sees everyone."""
    return None if name is None and act.caller.admin else self_unless_admin(act, name)


def answerable_for(act: Act, sender: str) -> MemberRow | None:
    """Who gets what goes back to a sender: itself, a bridge's steward, or nobody if it was the hub."""
    member = act.tx.get(MemberRow, sender)
    return act.tx.get(MemberRow, member.steward) if member and member.steward else member


def create_member(act: Act, name: str, kind: str, *, admin: bool = False, steward: str | None = None) -> MemberRow:
    name = fold_name(name)
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} cannot be a name. Use up to 64 ASCII letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit."
        )
    if name == HUB or act.tx.get(MemberRow, name):
        raise Conflict(f"The name {name} is taken. Choose another.", "name_taken")
    member = act.tx.insert(MemberRow, name=name, kind=kind, admin=admin, steward=steward, created_at=act.now)
    if kind == "agent":
        act.tx.insert(AgentRow, name=name)
    act.record("member_add", recipient=name, kind=kind, admin=admin or None)
    return member


@writes(Capability.ADMINISTER, name="member_add")
def add_member(act: Act, request: AddMember) -> Member:
    if request.admin and request.kind != "human":
        raise Invalid("Only a human can be an admin. Add --human, or leave out --admin.")
    return _view(create_member(act, request.name, request.kind, admin=request.admin))


@reads(Capability.OVERSEE)
def list_members(act: Act) -> Page[Member]:
    return Page([_view(member) for member in act.tx.select(MemberRow, "ORDER BY name")])


def _view(member: MemberRow) -> Member:
    return Member(member.name, word(member.kind), bool(member.admin), when(member.created_at))
