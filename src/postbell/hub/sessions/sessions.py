"""Sessions: one member, one token, one kind. Ending one frees whatever it held."""

import math
from collections.abc import Sequence
from contextlib import suppress

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Caller, Capability, granted
from postbell.hub.core.ids import new_id, new_token, token_hash
from postbell.hub.core.members import OWNER, active_member, create_member, member_filter
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.paging import Where, newest_first
from postbell.hub.core.views import names_in, view_of, when
from postbell.hub.gating import strikes
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow, SessionRow
from postbell.store.tables.runs import RunRow
from postbell.wire.base import Page, fold_name
from postbell.wire.errors import Forbidden, Invalid, Unauthorized
from postbell.wire.members import Me, OpenedSession, OpenSession, Session, SessionQuery

_NEW_TOKEN = "Ask an admin for a new one: `postbell session open NAME --kind KIND`."


def identify(act: Act, token: str) -> Caller:
    session = act.tx.first(SessionRow, "WHERE token_hash = :hash", hash=token_hash(token))
    if session is None:
        raise Unauthorized(
            f"This hub does not know that token. Check POSTBELL_URL and POSTBELL_TOKEN. {_NEW_TOKEN}", "unknown_token"
        )
    require_live(act, session)
    return caller_of(act, session)


def caller_of(act: Act, session: SessionRow) -> Caller:
    member = act.tx.need(MemberRow, session.member)
    return Caller(
        member=session.member,
        session=session.id,
        kind=session.kind,
        opened_by=session.opened_by,
        run=session.run,
        scope=None if session.scope is None else frozenset(names_in(session.scope)),
        capabilities=granted(session.kind, admin=bool(member.admin), auditor=bool(member.auditor)),
    )


def may_change_role(act: Act, caller: Caller) -> bool:
    return caller.member != OWNER and act.tx.need(MemberRow, caller.member).kind == "human"


def require_live(act: Act, session: SessionRow) -> None:
    if session.expires_at is not None and session.expires_at <= min(act.now, session.ended_at or act.now):
        raise Unauthorized(
            f"This token expired at {when(session.expires_at):%Y-%m-%d %H:%M:%S} UTC. {_NEW_TOKEN}", "token_expired"
        )
    if session.run and (run := act.tx.get(RunRow, session.run)) and run.stopping:
        raise Unauthorized(f"This run was stopped: {run.stopping} Do nothing more.", "session_ended")
    if session.ended_at is not None and session.run:
        raise Unauthorized(
            f"This token died with {session.run}, which has ended. Stop here: unfinished work is rung for again.",
            "session_ended",
        )
    if session.ended_at is not None:
        restart = " If it is the one in owner.token, restart the hub." if session.member == OWNER else ""
        raise Unauthorized(f"This token was revoked. {_NEW_TOKEN}{restart}", "session_ended")


def require_same_role(act: Act) -> None:
    """A request may have been admitted before its member stopped being an admin."""
    if act.caller.admin and act.caller.member != OWNER and not act.tx.need(MemberRow, act.caller.member).admin:
        raise Unauthorized(f"{act.caller.member} has just stopped being an admin. Try again.", "session_ended")


def create_session(
    act: Act,
    member: str,
    kind: str,
    *,
    ttl_seconds: float | None = None,
    run: str | None = None,
    scope: Sequence[str] | None = None,
    opened_by: str | None = None,
    parent: str | None = None,
) -> tuple[SessionRow, str]:
    """The session and its token. The caller has already decided that this is allowed."""
    active_member(act, member, or_auditor=True)  # A code or link may have been made before they were removed.
    token = new_token()
    session = act.tx.insert(
        SessionRow,
        id=new_id("ses-"),
        token_hash=token_hash(token),
        member=member,
        kind=kind,
        opened_by=opened_by or act.caller.member,
        run=run,
        parent=parent,
        scope=None if scope is None else to_json(sorted(set(scope))),
        created_at=act.now,
        expires_at=None if ttl_seconds is None else act.now + ttl_seconds,
    )
    act.record(Action.SESSION_OPEN, recipient=member, id=session.id, kind=kind, run=run)
    return session, token


def end_session(act: Act, session_id: str, cause: str) -> SessionRow:
    session = act.tx.need(SessionRow, session_id)
    if session.ended_at is not None:
        return session
    act.record(Action.SESSION_END, recipient=session.member, id=session.id, cause=cause)
    held = "WHERE recipient = :member AND lease_until IS NOT NULL AND holder = :id"
    for delivery in act.tx.select(DeliveryRow, held, member=session.member, id=session.id):
        strikes.lapse(act, delivery, f"The session that claimed it ended: {cause}.")
    act.tx.execute("DELETE FROM waits WHERE member = :member AND session = :id", member=session.member, id=session.id)
    act.signal_change(session.member)
    session = act.tx.update(session, ended_at=act.now)
    if session.run and session.kind == "main":
        end_where(act, "run = :run", cause, run=session.run)
    end_where(act, "parent = :id", f"{session.id}, which made it, ended", id=session.id)
    return session


def end_where(act: Act, condition: str, cause: str, **params: object) -> None:
    for session_id in act.tx.column(f"SELECT id FROM sessions WHERE ended_at IS NULL AND {condition}", **params):
        end_session(act, session_id, cause)


def end_expired(act: Act) -> None:
    end_where(act, "expires_at <= :now LIMIT 500", "it expired", now=act.now)


def owner_token(act: Act, kept: str | None) -> str:
    """The token that HOME holds for the owner, if it still works; else a new one. The first start adds the owner."""
    if act.tx.get(MemberRow, OWNER) is None:
        create_member(act, OWNER, "human", admin=True)
    with suppress(Unauthorized):
        if kept and identify(act, kept).admin:
            return kept
    return create_session(act, OWNER, "main", opened_by=OWNER)[1]


def open_local_runner(act: Act, hub_id: str) -> str:
    """A token for the runner inside a hub's own process. It is never written down."""
    return create_session(act, OWNER, "runner", run=hub_id, opened_by=OWNER)[1]


def end_local_runners(act: Act, hub_id: str = "hub-%") -> None:
    """One hub's, or those of every hub that was killed before it could end its own."""
    end_where(act, "kind = 'runner' AND run LIKE :hub", "its hub stopped", hub=hub_id)


@writes(Capability.OPEN_SESSION, name="session_open", secret=True)
def open_session(act: Act, request: OpenSession) -> OpenedSession:
    member = active_member(act, request.member, or_auditor=request.kind == "main")
    if not act.caller.admin and (member.name != act.caller.member or request.kind not in ("heartbeat", "job")):
        raise Forbidden("You may open only heartbeat and job sessions, and only for yourself. Ask an admin for others.")
    if member.kind == "pool":
        raise Invalid(f"{member.name} is a pool, so it has no sessions. Open one for an agent of it.")
    if member.kind == "bridge" and request.kind != "bridge":
        raise Invalid(f"{member.name} is a bridge, so it can have only bridge sessions.")
    scope = None
    if request.kind in ("runner", "bridge"):
        scope = (
            [fold_name(name) for name in request.scope] if request.scope else None if member.admin else [member.name]
        )
    elif request.scope:
        raise Invalid("Only runner and bridge sessions have a scope. Leave it out.")
    seconds = request.ttl_seconds if act.caller.admin else within_own_life(act, request.ttl_seconds)
    # A heartbeat token reads its member's mail, so it must not be a way to outlast a revocation.
    parent = act.caller.session if request.kind == "heartbeat" and not act.caller.admin else None
    session, token = create_session(
        act, member.name, request.kind, ttl_seconds=seconds, scope=scope, run=act.caller.run, parent=parent
    )
    return view_of(OpenedSession, session, token=token)


def within_own_life(act: Act, seconds: float | None) -> float | None:
    """So that nobody outlasts their token by opening another."""
    if (expires_at := act.tx.need(SessionRow, act.caller.session).expires_at) is None:
        return seconds
    return min(seconds or math.inf, expires_at - act.now)


@reads(Capability.OPEN_SESSION)
def list_sessions(act: Act, query: SessionQuery) -> Page[Session]:
    where = Where() if query.ended else Where("ended_at IS NULL")
    where.equal(member=member_filter(act, query.member))
    return newest_first(act.tx, SessionRow, "created_at", where, query, lambda session: view_of(Session, session))


@reads(Capability.IDENTIFY, quick=True)
def whoami(act: Act) -> Me:
    session, member = act.tx.need(SessionRow, act.caller.session), act.tx.need(MemberRow, act.caller.member)
    return view_of(
        Me,
        session,
        member_kind=member.kind,
        admin=act.caller.admin,
        session=session.id,
        session_kind=session.kind,
        capabilities=sorted(capability.value for capability in act.caller.capabilities),
    )
