"""Bridges: folders, on Google Drive or on disk, that serve as inboxes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Input, Name

BridgeKind = Literal["drive", "folder"]
DateOrder = Literal["day-first", "month-first"]


class AddBridge(Input, frozen=True, kw_only=True):
    """`location` is a Drive folder's address or id, or a path on the hub's machine.

    `name` defaults to `kind`. Without `members` the bridge serves everyone, later members included.
    `dates` says how to read one like 03/04/2027. `credentials` is a Google credentials file's content.
    """

    kind: BridgeKind
    location: Annotated[str, Meta(min_length=1, max_length=2000)]
    name: Name | None = None
    members: Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None = None
    poll_seconds: Annotated[float, Meta(ge=0.05, le=3600)] | None = None
    settle_seconds: Annotated[float, Meta(ge=0, le=3600)] | None = None
    dates: DateOrder | None = None
    credentials: dict[str, Any] | None = None


class BridgeLogin(Input, frozen=True):
    credentials: dict[str, Any]


class FileProblem(Struct):
    """Why a file in a member's folder, or the entry at one of its lines, has not become mail."""

    member: str
    file: str
    line: int | None
    reason: str


class Bridge(Struct):
    """`problem` and `remedy` are set while it is failing. `files` holds the first 100 problems with single files."""

    name: str
    kind: BridgeKind
    location: str
    members: list[str] | None
    poll_seconds: float
    settle_seconds: float
    dates: DateOrder | None
    created_at: datetime
    state: Literal["starting", "working", "failing"]
    problem: str | None
    remedy: str | None
    files: list[FileProblem]


class BridgeCheck(Struct):
    """What trying the folder found. `folders` names the members who have one. Each warning gives its fix."""

    bridge: Bridge
    account: str
    folders: list[str]
    warnings: list[str]
