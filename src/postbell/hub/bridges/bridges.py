"""Which bridges exist, whom each serves, and whether it is working."""

import hashlib

import msgspec

from postbell.hub.alerts import alerts
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.ids import new_id
from postbell.hub.core.members import active_member, create_member
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.views import names_in, view_of
from postbell.hub.sessions import sessions
from postbell.store.tables.bridges import BridgeRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import Page, clip, fold_name
from postbell.wire.bridges import AddBridge, Bridge, FileProblem
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound

TOPIC = "bridges"
"""Signalled when a bridge must start, stop or start afresh."""

_PROBLEMS_SHOWN = 100
_problems_in = msgspec.json.Decoder(list[FileProblem]).decode


@reads(Capability.ADMINISTER, name="bridge_add")
def plan_bridge(act: Act, request: AddBridge) -> list[str]:
    """The members that a new bridge would serve, or the reason why it cannot be added."""
    name = request.bridge_name
    for other in act.tx.select(BridgeRow):
        inner, outer = sorted((f"{other.location}/", f"{request.location}/"), key=len, reverse=True)
        if other.kind == request.kind and inner.startswith(outer):
            raise Conflict(
                f"The bridge {other.name} already uses {other.location}. Choose a folder apart from it, "
                f"or run `postbell bridge remove {other.name}` first.",
                "folder_taken",
            )
    member = act.tx.get(MemberRow, name)
    if act.tx.get(BridgeRow, name) or (member and member.kind != "bridge"):
        raise Conflict(f"The name {name} is taken. Give this bridge another, with --name.", "name_taken")
    named = [active_member(act, name) for name in request.members or ()]
    if bridge := next((member for member in named if member.kind == "bridge"), None):
        raise Invalid(f"{bridge.name} is a bridge, and has no inbox. Name people and agents.")
    if request.person:
        if (person := active_member(act, request.person)).kind != "human":
            raise Invalid(f"A folder can belong only to a person, and {person.name} is not one. Leave out --person.")
        named += [person] if named else []
    return sorted({member.name for member in named}) or _everyone(act)


@writes(Capability.ADMINISTER, name="bridge_add")
def add_bridge(act: Act, request: AddBridge) -> Bridge:
    """`request` has its location in the one spelling, and its intervals filled in."""
    members = plan_bridge.run(act, request)
    name = request.bridge_name
    if earlier := act.tx.get(MemberRow, name):
        act.tx.update(earlier, steward=act.caller.member)
    else:
        create_member(act, name, "bridge", steward=act.caller.member)
    row = act.tx.insert(
        BridgeRow,
        name=name,
        kind=request.kind,
        location=request.location,
        place=hashlib.sha256(f"{request.kind} {request.location}".encode()).hexdigest()[:16],
        members=to_json(members) if request.members else None,
        poll_secs=request.poll_seconds,
        settle_secs=request.settle_seconds,
        dates=request.dates,
        created_at=act.now,
        revision=new_id(),
        person=request.person and fold_name(request.person),
    )
    named = request.members and members
    act.record(
        Action.BRIDGE_ADD, recipient=name, kind=row.kind, location=row.location, members=named, person=row.person
    )
    act.tx.topics.add(TOPIC)
    return _view(act, row)


@reads(Capability.ADMINISTER, name="bridge_list")
def list_bridges(act: Act) -> Page[Bridge]:
    return Page([_view(act, row) for row in act.tx.select(BridgeRow, "ORDER BY name")])


@reads(Capability.ADMINISTER, name="bridge_check")
def show_bridge(act: Act, name: str) -> tuple[Bridge, list[str], list[str]]:
    """A bridge, the members that it serves now, and what it remembers of its files."""
    row = _find(act, name)
    return _view(act, row), served_by(act, row), file_states(act, row)


@writes(Capability.ADMINISTER, name="bridge_check")
def restart_bridge(act: Act, name: str, *, signed_in: bool = False) -> Bridge:
    """Whatever was wrong may have been mended, so the bridge should not wait for its next try."""
    row = act.tx.update(_find(act, name), revision=new_id())
    if signed_in:
        act.record(Action.BRIDGE_LOGIN, recipient=row.name)
    act.tx.topics.add(TOPIC)
    return _view(act, row)


@writes(Capability.ADMINISTER, name="bridge_remove")
def remove_bridge(act: Act, name: str) -> Bridge:
    """Its member stays, as the sender of its mail. So does what it saw, in case the folder is added again."""
    row = _find(act, name)
    sessions.end_where(act, "member = :name", "its bridge was removed", name=row.name)
    alerts.end_alert(act, _cause(row))
    act.tx.delete(row)
    act.record(Action.BRIDGE_REMOVE, recipient=row.name)
    act.tx.topics.add(TOPIC)
    return _view(act, row)


@writes(Capability.BRIDGE, name="bridge_sync", routine=True)
def report_health(act: Act, problem: str | None, remedy: str | None) -> None:
    row = own_bridge(act)
    # One outage is worded in many ways. It is another alert only when it needs another fix.
    if remedy != row.remedy:
        alerts.end_alert(act, _cause(row))
    if problem:
        alerts.raise_alert(act, _cause(row), "bridge", f"The bridge {row.name} is failing. {problem}", remedy or "")
    act.tx.update(row, state="failing" if problem else "working", problem=problem, remedy=remedy)


def revisions(act: Act) -> dict[str, str]:
    return {row.name: row.revision for row in act.tx.select(BridgeRow)}


def take_over(act: Act, name: str) -> tuple[Bridge, Caller]:
    """Open the bridge's session. Ending the others stops a hub that has not yet noticed that it lost the lead."""
    row = _find(act, name)
    sessions.end_where(act, "member = :name", "its bridge started again", name=name)
    session, _ = sessions.create_session(act, name, "bridge", scope=names_in(row.members) if row.members else None)
    return _view(act, row), sessions.caller_of(act, session)


def own_bridge(act: Act) -> BridgeRow:
    if (row := act.tx.get(BridgeRow, act.caller.member)) is None:
        raise Forbidden(f"{act.caller.member} is not a bridge. An admin can add one with `postbell bridge add`.")
    return row


def as_its_person(act: Act, row: BridgeRow) -> Act:
    """The folder's person, acting through the bridge's session, and never as an admin."""
    if row.person is None:
        return act
    return act.by(Caller(row.person, act.caller.session, "bridge", opened_by=row.name))


def served_by(act: Act, row: BridgeRow) -> list[str]:
    return names_in(row.members) if row.members else _everyone(act)


def mirrors(act: Act, row: BridgeRow, member: str) -> bool:
    """A person's mail is private, so it is written to a shared folder only if the bridge names them."""
    if row.person:
        return True  # Its mirror holds nothing but that person's own mail.
    return member in names_in(row.members) if row.members else act.tx.need(MemberRow, member).kind != "human"


def file_states(act: Act, row: BridgeRow) -> list[str]:
    return act.tx.column("SELECT state FROM bridge_files WHERE place = :place", place=row.place)


def _everyone(act: Act) -> list[str]:
    return sorted(
        act.tx.column("SELECT name FROM members WHERE kind <> 'bridge' AND removed_at IS NULL AND NOT auditor")
    )


def _find(act: Act, name: str) -> BridgeRow:
    if row := act.tx.get(BridgeRow, fold_name(name)):
        return row
    raise NotFound(f"There is no bridge named {clip(name, 65)!r}. `postbell bridge list` shows them.", "unknown_bridge")


def _cause(row: BridgeRow) -> str:
    return f"bridge {row.name}"


def _view(act: Act, row: BridgeRow) -> Bridge:
    troubled = (
        "SELECT problems FROM bridge_files WHERE place = :place AND problems IS NOT NULL ORDER BY key LIMIT :most"
    )
    stored = act.tx.column(troubled, place=row.place, most=_PROBLEMS_SHOWN)
    files = [problem for problems in stored for problem in _problems_in(problems)][:_PROBLEMS_SHOWN]
    return view_of(Bridge, row, poll_seconds=row.poll_secs, settle_seconds=row.settle_secs, files=files)
