"""Revoking a session. A run or a job does not outlive its token."""

from postbell.hub.core.capabilities import Capability
from postbell.hub.core.operation import Act, writes
from postbell.hub.core.paging import find
from postbell.hub.core.views import view_of
from postbell.hub.jobs import jobs
from postbell.hub.sessions.sessions import end_session
from postbell.hub.states import stops
from postbell.hub.work import reports
from postbell.store.tables.members import SessionRow
from postbell.wire.errors import Forbidden
from postbell.wire.members import Session


@writes(Capability.SIGN_IN, name="session_revoke")
def revoke_session(act: Act, session_id: str) -> Session:
    session = find(act.tx, SessionRow, session_id, "session", "`postbell session list` shows them.")
    mine = session.id == act.caller.session or session.member == session.opened_by == act.caller.member
    if not (act.caller.admin or mine):
        raise Forbidden("You may revoke only this session and those that you opened. Ask an admin for others.")
    by = act.caller.member
    return view_of(Session, revoke(act, session, f"{by} revoked it", f"{by} revoked its session."))


def revoke(act: Act, session: SessionRow, cause: str, why: str | None = None) -> SessionRow:
    """`why` is what its run or job is told, if that is not the `cause`."""
    if act.tx.need(SessionRow, session.id).ended_at is None:
        why = why or f"{cause}."
        for run in stops.running(act, session.member):
            if run.session == session.id:
                stops.order(act, run, why)
        if session.kind == "job":
            jobs.disown(act, session, why)
        if session.kind == "heartbeat":
            reports.rearm(act, session.member, session.created_at)  # This is how a tick that is run by hand ends.
    return end_session(act, session.id, cause)
