"""The people, agents, pools and bridges on the team."""

import difflib
import re
from collections.abc import Sequence

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.views import names_in, view_of
from postbell.store.tables.members import MemberRow
from postbell.store.tables.pools import PoolRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.base import Page, clip, fold_name
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound
from postbell.wire.members import HUB, AddMember, Member, SetPool, SetPublic

OWNER = "owner"

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


def find_member(act: Act, name: str) -> MemberRow:
    if member := act.tx.get(MemberRow, fold_name(name)):
        return member
    names = act.tx.column("SELECT name FROM members WHERE kind <> 'bridge' AND removed_at IS NULL ORDER BY name")
    near = difflib.get_close_matches(fold_name(name)[:64], names, n=2, cutoff=0.5)
    advice = f"Did you mean {' or '.join(near)}?" if near else "`postbell member list` shows the team."
    raise NotFound(f"There is no member named {clip(name, 65)!r}. {advice}", "unknown_member")


def active_member(act: Act, name: str, *, or_auditor: bool = False) -> MemberRow:
    """One who can be given something new. `find_member` also finds those who are only in the history."""
    if (member := find_member(act, name)).removed_at is not None:
        raise Conflict(f"{member.name} was removed from the team. Name someone else.", "member_removed")
    if member.auditor and not or_auditor:
        raise Invalid(f"{member.name} is an auditor, who only reads the audit. Name someone else.")
    return member


def agent_or_pool(act: Act, name: str) -> MemberRow:
    if (member := active_member(act, name, or_auditor=True)).kind not in ("agent", "pool"):
        raise NotFound(
            f"{member.name} is a {member.kind}, and only agents and pools have cards. Name one of those.",
            "unknown_member",
        )
    return member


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
    """Who gets what goes back to a sender: itself, its steward, or nobody if it was the hub or left no heir."""
    member = act.tx.get(MemberRow, sender)
    if member and member.steward:
        return act.tx.get(MemberRow, member.steward)
    return member if member and member.removed_at is None else None


def create_member(
    act: Act, name: str, kind: str, *, admin: bool = False, auditor: bool = False, steward: str | None = None
) -> MemberRow:
    name = fold_name(name)
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} cannot be a name. Use up to 64 ASCII letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit."
        )
    if (earlier := act.tx.get(MemberRow, name)) and earlier.removed_at is not None:
        raise Conflict(f"{name} was removed, and the name stays with their history. Choose another.", "member_removed")
    if name == HUB or earlier:
        raise Conflict(f"The name {name} is taken. Choose another.", "name_taken")
    member = act.tx.insert(
        MemberRow, name=name, kind=kind, admin=admin, auditor=auditor, steward=steward, created_at=act.now
    )
    if kind == "agent":
        act.tx.insert(AgentRow, name=name)
    act.record(Action.MEMBER_ADD, recipient=name, kind=kind, admin=admin or None, auditor=auditor or None)
    return member


def pools(act: Act) -> dict[str, list[str]]:
    """The agents of each pool. Every write asks, so a transaction reads them once."""
    if "pools" not in act.tx.scratch:
        act.tx.scratch["pools"] = {pool.name: names_in(pool.members) for pool in act.tx.select(PoolRow)}
    known: dict[str, list[str]] = act.tx.scratch["pools"]
    return known


def agents_named(act: Act, names: Sequence[str]) -> list[str]:
    if not names:
        raise Invalid("A pool needs at least one agent. Name them in `members`.")
    found = [active_member(act, name) for name in names]
    if other := next((member for member in found if member.kind != "agent"), None):
        raise Invalid(f"{other.name} is a {other.kind}, and only agents can be in a pool. Leave it out.")
    return [*dict.fromkeys(member.name for member in found)]


def fill_pool(act: Act, name: str, agents: list[str], runner: str | None = None) -> None:
    pool = act.tx.get(PoolRow, name) or act.tx.insert(PoolRow, name=name)
    act.tx.update(pool, members=to_json(agents), runner=runner)
    act.tx.scratch.pop("pools", None)
    if names_in(pool.members) != agents:
        act.record(Action.POOL_SET, recipient=name, members=agents)


@writes(Capability.ADMINISTER, name="member_add")
def add_member(act: Act, request: AddMember) -> Member:
    if request.admin and request.kind != "human":
        raise Invalid("Only a human can be an admin. Add --human, or leave out --admin.")
    if request.auditor and (request.admin or request.kind != "human"):
        raise Invalid("An auditor is a human who is no admin. Use --human --auditor, without --admin.")
    member = create_member(act, request.name, request.kind, admin=request.admin, auditor=request.auditor)
    if request.kind == "pool":
        fill_pool(act, member.name, agents_named(act, request.members))
    elif request.members:
        raise Invalid("Only a pool has `members`. Give it the kind `pool`, or leave them out.")
    return view(act, act.tx.update(member, description=request.description))


@writes(Capability.ADMINISTER, name="pool_set")
def set_pool(act: Act, name: str, request: SetPool) -> Member:
    member = active_member(act, name)
    if (pool := act.tx.get(PoolRow, member.name)) is None:
        raise Invalid(f"{member.name} is not a pool. `postbell pool list` shows the pools.")
    if pool.runner:
        raise Conflict(f"{pool.name} is declared in the pools.toml of the runner {pool.runner}. Change it there.")
    fill_pool(act, pool.name, agents_named(act, request.members))
    return view(act, member)


@writes(Capability.ADMINISTER, name="member_public")
def set_public(act: Act, name: str, request: SetPublic) -> Member:
    member = agent_or_pool(act, name)
    if member.public != request.public:
        member = act.tx.update(member, public=request.public)
        act.record(Action.MEMBER_PUBLIC, recipient=member.name, public=request.public)
    return view(act, member)


@reads(Capability.OVERSEE, name="card", quick=True)
def describe(act: Act, name: str) -> Member:
    return view(act, agent_or_pool(act, name))


def describe_if_public(act: Act, name: str) -> Member | None:
    member = act.tx.get(MemberRow, fold_name(name))
    return view_of(Member, member) if member and member.public and member.removed_at is None else None


@reads(Capability.OVERSEE)
def list_members(act: Act) -> Page[Member]:
    return Page([view(act, member) for member in act.tx.select(MemberRow, "WHERE removed_at IS NULL ORDER BY name")])


def view(act: Act, member: MemberRow) -> Member:
    return view_of(Member, member, members=pools(act).get(member.name, []))
