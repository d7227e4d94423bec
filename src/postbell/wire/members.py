"""Members, and the sessions they act through."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import Input, Line, Name, Paging, Seconds, SessionKind

HUB = "postbell"
"""The sender of the notes that the hub writes, and the member named in the events it causes."""

MemberKind = Literal["agent", "human", "bridge", "pool"]
PoolAgents = Annotated[list[Name], Meta(max_length=100)]


class AddMember(Input, frozen=True):
    """A pool stands for the agents in `members`."""

    name: Name
    kind: Literal["agent", "human", "pool"] = "agent"
    admin: bool = False
    description: Line | None = None
    members: PoolAgents = field(default_factory=list)
    auditor: bool = False


class SetAdmin(Input, frozen=True):
    admin: bool


class RemoveMember(Input, frozen=True):
    """Their open work and schedules go `to` that member, or else are cancelled. A `dry_run` only lists them."""

    to: Name | None = None
    dry_run: bool = False


class SetPool(Input, frozen=True):
    members: PoolAgents


class SetPublic(Input, frozen=True):
    public: bool


class Member(Struct):
    """`description` says what it is for, to teammates who must choose where to send work.

    If it is `public`, its A2A card shows that description without a token.
    """

    name: str
    kind: MemberKind
    admin: bool
    created_at: datetime
    description: str | None = None
    members: list[str] = field(default_factory=list)
    auditor: bool = False
    public: bool = False


class OpenSession(Input, frozen=True):
    """`scope` names the members that a runner or bridge session serves.

    Without it, an admin's session serves everyone and any other member's serves that member.
    """

    member: Name
    kind: SessionKind = "main"
    ttl_seconds: Seconds | None = None
    scope: Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None = None


class OpenedSession(Struct):
    """The token is shown here and never again."""

    id: str
    token: str
    member: str
    kind: SessionKind
    expires_at: datetime | None


class Session(Struct):
    id: str
    member: str
    kind: SessionKind
    opened_by: str
    run: str | None
    scope: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    ended_at: datetime | None


class LeftBehind(Struct):
    """An open task or a schedule, as it was before its member was removed."""

    id: str
    subject: str
    sender: str
    to: list[str]


class Removal(Struct):
    """`sessions` counts those that end. Those `opened_for_others` stay open, and the member has seen their tokens."""

    name: str
    to: str | None
    dry_run: bool
    tasks: list[LeftBehind]
    schedules: list[LeftBehind]
    sessions: int
    pools: list[str]
    channels: list[str]
    opened_for_others: list[Session]


class SessionQuery(Paging, frozen=True):
    member: Name | None = None
    ended: bool = False


class Me(Struct):
    member: str
    member_kind: MemberKind
    admin: bool
    session: str
    session_kind: SessionKind
    opened_by: str
    run: str | None
    expires_at: datetime | None
    capabilities: list[str]
