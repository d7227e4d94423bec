"""Sessions: one member, one token, one kind. Ending one frees whatever it held."""

from collections.abc import Sequence

from postbell.hub import transitions
from postbell.hub.capabilities import Caller, Capability, granted
from postbell.hub.ids import fold_id, new_id, new_token, token_hash
from postbell.hub.members import OWNER, create_member, find_member, member_filter
from postbell.hub.operation import Act, reads, to_json, writes
from postbell.hub.paging import Where, newest_first
from postbell.hub.views import names_in, when, word
from postbell.store.tables.mail import DeliveryRow
from postbell.store.tables.members import MemberRow, SessionRow
from postbell.wire.base import Page, fold_name
from postbell.wire.errors import Forbidden, Invalid, NotFound, Unauthorized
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
    return Caller(
        member=session.member,
        session=session.id,
        kind=session.kind,
        opened_by=session.opened_by,
        run=session.run,
        scope=None if session.scope is None else frozenset(names_in(session.scope)),
        capabilities=granted(session.kind, admin=bool(act.tx.need(MemberRow, session.member).admin)),
    )


def require_live(act: Act, session: SessionRow) -> None:
    if session.expires_at is not None and session.expires_at <= min(act.now, session.ended_at or act.now):
        raise Unauthorized(
            f"This token expired at {when(session.expires_at):%Y-%m-%d %H:%M:%S} UTC. {_NEW_TOKEN}", "token_expired"
        )
    if session.ended_at is not None and session.run:
        raise Unauthorized(
            f"This token died with {session.run}, which has ended. Stop here: unfinished work is rung for again.",
            "session_ended",
        )
    if session.ended_at is not None:
        restart = " If it is the one in owner.token, restart the hub." if session.member == OWNER else ""
        raise Unauthorized(f"This token was revoked. {_NEW_TOKEN}{restart}", "session_ended")


def create_session(
    act: Act,
    member: str,
    kind: str,
    *,
    ttl_seconds: float | None = None,
    run: str | None = None,
    scope: Sequence[str] | None = None,
    opened_by: str | None = None,
) -> tuple[SessionRow, str]:
    """The session and its token. The caller has already decided that this is allowed."""
    token = new_token()
    session = act.tx.insert(
        SessionRow,
        id=new_id("ses-"),
        token_hash=token_hash(token),
        member=member,
        kind=kind,
        opened_by=opened_by or act.caller.member,
        run=run,
        scope=None if scope is None else to_json(sorted(set(scope))),
        created_at=act.now,
        expires_at=None if ttl_seconds is None else act.now + ttl_seconds,
    )
    act.record("session_open", recipient=member, id=session.id, kind=kind, run=run)
    return session, token


def end_session(act: Act, session_id: str, cause: str) -> SessionRow:
    session = act.tx.need(SessionRow, session_id)
    if session.ended_at is not None:
        return session
    act.record("session_end", recipient=session.member, id=session.id, cause=cause)
    held = "WHERE recipient = :member AND lease_until IS NOT NULL AND holder = :id"
    for delivery in act.tx.select(DeliveryRow, held, member=session.member, id=session.id):
        transitions.lapse(act, delivery, f"The session that claimed it ended: {cause}.")
    act.tx.execute("DELETE FROM waits WHERE member = :member AND session = :id", member=session.member, id=session.id)
    act.touch(session.member)
    return act.tx.update(session, ended_at=act.now)


def end_expired(act: Act) -> None:
    expired = "SELECT id FROM sessions WHERE ended_at IS NULL AND expires_at <= :now LIMIT 500"
    for session_id in act.tx.column(expired, now=act.now):
        end_session(act, session_id, "it expired")


def owner_token(act: Act, kept: str | None) -> str:
    """The token that HOME holds for the owner, if it still works; else a new one. The first start adds the owner."""
    if act.tx.get(MemberRow, OWNER) is None:
        create_member(act, OWNER, "human", admin=True)
    try:
        if kept and identify(act, kept).admin:
            return kept
    except Unauthorized:
        pass
    return create_session(act, OWNER, "main", opened_by=OWNER)[1]


def open_local_runner(act: Act, hub_id: str) -> str:
    """A token for the runner inside a hub's own process. It is never written down."""
    return create_session(act, OWNER, "runner", run=hub_id, opened_by=OWNER)[1]


def end_local_runners(act: Act, hub_id: str = "hub-%") -> None:
    """One hub's, or those of every hub that was killed before it could end its own."""
    local = "SELECT id FROM sessions WHERE ended_at IS NULL AND kind = 'runner' AND run LIKE :hub"
    for session_id in act.tx.column(local, hub=hub_id):
        end_session(act, session_id, "its hub stopped")


def opened(session: SessionRow, token: str) -> OpenedSession:
    return OpenedSession(session.id, token, session.member, word(session.kind), when(session.expires_at))


@writes(Capability.OPEN_SESSION, name="session_open", secret=True)
def open_session(act: Act, request: OpenSession) -> OpenedSession:
    member = find_member(act, request.member)
    if not act.caller.admin and (member.name != act.caller.member or request.kind not in ("heartbeat", "job")):
        raise Forbidden("You may open only heartbeat and job sessions, and only for yourself. Ask an admin for others.")
    if member.kind == "bridge" and request.kind != "bridge":
        raise Invalid(f"{member.name} is a bridge, so it can have only bridge sessions.")
    scope = None
    if request.kind in ("runner", "bridge"):
        scope = (
            [fold_name(name) for name in request.scope] if request.scope else None if member.admin else [member.name]
        )
    elif request.scope:
        raise Invalid("Only runner and bridge sessions have a scope. Leave it out.")
    return opened(*create_session(act, member.name, request.kind, ttl_seconds=request.ttl_seconds, scope=scope))


@writes(Capability.OPEN_SESSION, name="session_revoke")
def revoke_session(act: Act, session_id: str) -> Session:
    session = act.tx.get(SessionRow, fold_id(session_id))
    if session is None:
        raise NotFound(
            f"There is no session {session_id[:64]!r}. `postbell session list` shows them.", "unknown_session"
        )
    mine = session.id == act.caller.session or session.member == session.opened_by == act.caller.member
    if not (act.caller.admin or mine):
        raise Forbidden("You may revoke only this session and those that you opened. Ask an admin for others.")
    return _view(end_session(act, session.id, f"{act.caller.member} revoked it"))


@reads(Capability.OPEN_SESSION)
def list_sessions(act: Act, query: SessionQuery) -> Page[Session]:
    where = Where() if query.ended else Where("ended_at IS NULL")
    where.equal(member=member_filter(act, query.member))
    return newest_first(act.tx, SessionRow, "created_at", where, query, _view)


@reads(Capability.IDENTIFY, quick=True)
def whoami(act: Act) -> Me:
    session, member = act.tx.need(SessionRow, act.caller.session), act.tx.need(MemberRow, act.caller.member)
    return Me(
        member=member.name,
        member_kind=word(member.kind),
        admin=act.caller.admin,
        session=session.id,
        session_kind=word(session.kind),
        opened_by=session.opened_by,
        run=session.run,
        expires_at=when(session.expires_at),
        capabilities=sorted(capability.value for capability in act.caller.capabilities),
    )


def _view(session: SessionRow) -> Session:
    return Session(
        id=session.id,
        member=session.member,
        kind=word(session.kind),
        opened_by=session.opened_by,
        run=session.run,
        scope=None if session.scope is None else names_in(session.scope),
        created_at=when(session.created_at),
        expires_at=when(session.expires_at),
        ended_at=when(session.ended_at),
    )
