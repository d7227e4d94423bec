"""What a member needs in order to pick its work up again."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from postbell.wire.mail import Gate, Message, MessageKind, Priority, State

RESUME_ITEMS = 20
"""The most entries in each list of a Resume. `totals` has the true counts."""

SIMPLE_CHARS = 4000
"""The longest body of a simple task."""


class Work(Struct):
    """An open delivery. `progress` and `reason` are cut to 300 characters.

    `inputs` are the results that it starts from. `refusal` says what a person did not grant, so `done` is refused.
    `setback` says that the last attempt was `interrupted`, or ended with the task `unfinished`.
    `simple` is given for a run's lead: a short prompt can hold all there is to read, and it needs only an answer.
    """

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
    held: bool = False
    earlier_progress: list[str] = field(default_factory=list)
    sent_back: str | None = None
    refusal: str | None = None
    inputs: list[Gate] = field(default_factory=list)
    setback: Literal["interrupted", "unfinished"] | None = None
    once: bool = False
    simple: bool | None = None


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


class Lead(Struct):
    """The task that an agent's next run would be started for, as the agent sees it."""

    task: Message | None = None
    work: Work | None = None
