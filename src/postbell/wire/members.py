"""Members, and the sessions they act through."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Input, Name, Paging, Seconds

HUB = "postbell"
"""The sender of the notes that the hub writes, and the member named in the events it causes."""

MemberKind = Literal["agent", "human", "bridge"]
SessionKind = Literal["main", "heartbeat", "job", "bridge", "runner"]


class AddMember(Input, frozen=True):
    name: Name
    kind: Literal["agent", "human"] = "agent"
    admin: bool = False


class Member(Struct):
    name: str
    kind: MemberKind
    admin: bool
    created_at: datetime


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
