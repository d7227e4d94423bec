"""Who may do what. Every operation names one capability, and this table alone grants them."""

from dataclasses import dataclass
from enum import StrEnum, auto

from postbell.wire.members import HUB


class Capability(StrEnum):
    IDENTIFY = auto()
    READ = auto()
    """The member's own mail, received and sent."""
    SEND = auto()
    WORK = auto()
    """Claim, progress, block, finish and fail the member's own deliveries, and wait for the doorbell."""
    DIRECT = auto()
    """Cancel, reassign and reopen what the member sent; schedule and import tasks."""
    OVERSEE = auto()
    """See the team's members and status, and the runs and alerts that concern the member."""
    AUDIT = auto()
    """Read and export the events that concern the member."""
    AUDIT_ALL = auto()
    """Widens that to every event, and allows verifying them."""
    SIGN_IN = auto()
    """Sign in to the console, and end one's own sessions."""
    OPEN_SESSION = auto()
    REPORT = auto()
    START_JOB = auto()
    READ_JOB = auto()
    UPDATE_JOB = auto()
    SUPERVISE_JOB = auto()
    SUMMARISE_JOB = auto()
    BRIDGE = auto()
    RUN = auto()
    METRICS = auto()
    ADMINISTER = auto()


_C = Capability

BY_SESSION_KIND: dict[str, frozenset[Capability]] = {
    "main": frozenset(
        {_C.IDENTIFY, _C.READ, _C.SEND, _C.WORK, _C.DIRECT, _C.OVERSEE, _C.OPEN_SESSION}
        | {_C.AUDIT, _C.SIGN_IN}
        | {_C.START_JOB, _C.READ_JOB, _C.UPDATE_JOB, _C.SUMMARISE_JOB}
    ),
    "heartbeat": frozenset({_C.IDENTIFY, _C.READ, _C.READ_JOB, _C.REPORT, _C.SUMMARISE_JOB}),
    "job": frozenset({_C.IDENTIFY, _C.UPDATE_JOB, _C.SUPERVISE_JOB}),
    "bridge": frozenset({_C.IDENTIFY, _C.SEND, _C.BRIDGE}),
    "runner": frozenset({_C.IDENTIFY, _C.RUN}),
    "monitor": frozenset({_C.METRICS}),
}

ALSO_FOR_ADMINS: dict[str, frozenset[Capability]] = {
    "main": frozenset({_C.ADMINISTER, _C.METRICS, _C.AUDIT_ALL}),
    "heartbeat": frozenset({_C.METRICS}),
}

ONLY_FOR_AUDITORS = frozenset({_C.IDENTIFY, _C.SIGN_IN, _C.AUDIT, _C.AUDIT_ALL})


def granted(session_kind: str, *, admin: bool, auditor: bool = False) -> frozenset[Capability]:
    if auditor:
        return ONLY_FOR_AUDITORS
    extra = ALSO_FOR_ADMINS.get(session_kind, frozenset()) if admin else frozenset()
    return BY_SESSION_KIND.get(session_kind, frozenset()) | extra


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is acting, as the token says. `scope` limits a runner or bridge to some members."""

    member: str
    session: str | None = None
    kind: str | None = None
    opened_by: str | None = None
    run: str | None = None
    scope: frozenset[str] | None = None
    capabilities: frozenset[Capability] = frozenset()

    @property
    def admin(self) -> bool:
        return Capability.ADMINISTER in self.capabilities

    @property
    def audits(self) -> bool:
        return Capability.AUDIT_ALL in self.capabilities

    @property
    def auditor(self) -> bool:
        return self.audits and not self.admin

    def serves(self, member: str) -> bool:
        return self.scope is None or member in self.scope


THE_HUB = Caller(HUB)
"""The hub acting by itself: on a deadline, or as the consequence of someone's act."""
