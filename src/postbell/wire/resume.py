"""What a member needs in order to pick its work up again."""

from datetime import datetime

from msgspec import Struct

from postbell.wire.mail import MessageKind, Priority, State

RESUME_ITEMS = 20
"""The most entries in each list of a Resume. `totals` has the true counts."""


class Work(Struct):
    """An open delivery. `progress` and `reason` are cut to 300 characters."""

    id: str
    sender: str
    to: str
    subject: str
    kind: MessageKind
    priority: Priority
    state: State
    due: datetime
    origin: str | None
    progress: str | None
    reason: str | None
    waiting_on: list[str]
    expect: list[str]


class RunningJob(Struct):
    id: str
    summary: str
    message: str | None
    started_at: datetime


class Totals(Struct):
    claimed: int
    pending: int
    blocked: int
    delegated: int
    jobs: int


class Resume(Struct):
    """Work that was begun and then lost its claim leads `pending`, with its `progress` kept."""

    member: str
    claimed: list[Work]
    pending: list[Work]
    blocked: list[Work]
    delegated: list[Work]
    jobs: list[RunningJob]
    totals: Totals
