"""Signing a person in to the console, with a token or a one-time link. Either way the browser gets a new session."""

import secrets

from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.ids import token_hash
from postbell.hub.core.operation import Act, writes
from postbell.hub.core.views import view_of, when
from postbell.hub.sessions import sessions
from postbell.store.tables.members import LoginRow, MemberRow, SessionRow
from postbell.wire.base import DAY
from postbell.wire.errors import Forbidden, Unauthorized
from postbell.wire.logins import LoginLink
from postbell.wire.members import OpenedSession

LINK_SECS = 15 * 60
SESSION_SECS = 30 * DAY


@writes(Capability.SIGN_IN, name="login_link", secret=True)
def make_link(act: Act, reached_at: str) -> LoginLink:
    """`reached_at` is the hub's address as the caller knows it, for when no public one is set."""
    require_human(act)
    act.tx.execute("DELETE FROM logins WHERE expires_at <= :now", now=act.now)
    code = secrets.token_hex(16)
    row = act.tx.insert(
        LoginRow, code_hash=token_hash(code), session=act.caller.session, expires_at=act.now + LINK_SECS
    )
    address = (act.settings.public_url or reached_at).rstrip("/")
    return LoginLink(f"{address}/login?code={code}", act.caller.member, when(row.expires_at))


def maker_of(act: Act, code: str) -> Caller:
    """The session that a link stands for. Once that has ended, so has the link."""
    return sessions.caller_of(act, act.tx.need(SessionRow, _unused(act, code).session))


@writes(Capability.SIGN_IN, name="login", secret=True)
def sign_in(act: Act, code: str | None = None) -> OpenedSession:
    """The new session ends with the caller's, and cannot hide who opened that one."""
    require_human(act)
    if code is not None:
        act.tx.delete(_unused(act, code))
    source = act.tx.need(SessionRow, act.caller.session)
    seconds = sessions.within_own_life(act, SESSION_SECS)
    session, token = sessions.create_session(
        act, source.member, "main", ttl_seconds=seconds, opened_by=source.opened_by, parent=source.id
    )
    act.record(Action.LOGIN, id=session.id, way="token" if code is None else "link")
    return view_of(OpenedSession, session, token=token)


def require_human(act: Act) -> None:
    if act.tx.need(MemberRow, act.caller.member).kind != "human":
        raise Forbidden(
            f"Only people sign in to the console, and {act.caller.member} is not one. Use a human's token.", "not_human"
        )


def _unused(act: Act, code: str) -> LoginRow:
    row = act.tx.get(LoginRow, token_hash(code))
    if row is None or row.expires_at <= act.now:
        raise Unauthorized("This link has been used, or has expired. Run `postbell open` for a new one.", "link_spent")
    return row
