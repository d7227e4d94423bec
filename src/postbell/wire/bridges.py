"""Bridges: folders, on Google Drive or on disk, that serve as inboxes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Input, Name, fold_name

BridgeKind = Literal["drive", "folder"]
"""Each is a module in `bridges/`."""
DateOrder = Literal["day-first", "month-first"]


class AddBridge(Input, frozen=True, kw_only=True):
    """`location` is a Drive folder's address or id, or a path on the hub's machine.

    `name` defaults to `kind`. Without `members` the bridge serves everyone, later members included, but
    mirrors no person's mail.
    With `person`, the folder is theirs: whoever can write there sends, answers and approves as that person, only
    their own mail is mirrored, and `name` defaults to PERSON-KIND.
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
    person: Name | None = None

    @property
    def bridge_name(self) -> str:
        return fold_name(self.name or (f"{self.person[:50]}-{self.kind}" if self.person else self.kind))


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
    kind: str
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
    person: str | None = None


class BridgeCheck(Struct):
    """What trying the folder found. `folders` names the members who have one. Each warning gives its fix."""

    bridge: Bridge
    account: str
    folders: list[str]
    warnings: list[str]
