"""The team's health: agents, alerts, schedules and the hub's status."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import MAX_RECIPIENTS, Input, Line, Name, Note, Paging, Seconds
from postbell.wire.mail import FileName, Priority
from postbell.wire.runs import Heartbeat

Breaker = Literal["paused", "runs_per_hour", "no_progress", "chain", "daily_cost"]
Condition = Literal[
    "paused", "breaker_open", "misconfigured", "resting", "signed_out", "running", "connected", "idle", "unreachable"
]


class Agent(Struct):
    """Whether an agent is alive (`reachable`, `seat`, ticks), and whether it gets work done (the rest).

    `seat` is the run or session that holds the main seat. `problem` says why its runner cannot start it.
    `condition` sums it up: it is `running` if a run holds the seat, and `connected` if another session does.
    """

    name: str
    runtime: str | None
    model: str | None
    runner: str | None
    reachable: bool
    problem: str | None
    seat: str | None
    breaker: Breaker | None
    breaker_reason: str | None
    backlog: int
    oldest_open_at: datetime | None
    last_ring_at: datetime | None
    last_answer_at: datetime | None
    heartbeat: Heartbeat | None
    heartbeat_stopped: str | None
    heartbeat_state: str | None
    ticks: int
    last_tick_at: datetime | None
    last_tick: str | None
    next_tick_at: datetime | None
    cost_today_usd: float
    condition: Condition
    resting_until: datetime | None = None
    """When it is next tried, while it is `resting` or `signed_out`."""
    resting_cause: str | None = None
    fallback: str | None = None
    """The runtime and model that stand in for [main], while that rests."""
    billed_to: list[str] = field(default_factory=list)
    """For each way that it calls a model, the sign-in or the variable that pays."""
    confined_by: str | None = None


class Pause(Input, frozen=True):
    """With `now`, runs under way are stopped too."""

    reason: Line | None = None
    now: bool = False


class Alert(Struct):
    """The hub telling a person. `kind` is the sort of cause; `person` is null when it is for the admins."""

    id: str
    kind: str
    text: str
    remedy: str
    member: str | None
    message: str | None
    person: str | None
    raised_at: datetime
    notices: int
    remind_at: datetime | None
    ended_at: datetime | None


class AlertQuery(Paging, frozen=True):
    ended: bool = False


class Status(Struct):
    version: str
    store: Literal["sqlite", "postgresql"]
    hubs: int
    open: int
    oldest_open_at: datetime | None
    alerts: int
    unsent_notifications: int
    agents: list[Agent]
    warnings: list[str]


class Health(Struct):
    status: Literal["ok"]
    version: str


class AddSchedule(Input, frozen=True):
    """A task sent at each time that `cron` names, in `timezone` (default: the hub's).

    Each is due `due_seconds` after it is sent. The other fields are those of a send.
    """

    cron: Line
    to: Annotated[list[Name], Meta(min_length=1, max_length=MAX_RECIPIENTS)]
    subject: Line
    body: Note = ""
    priority: Priority = "normal"
    timezone: Line | None = None
    expect: Annotated[list[FileName], Meta(max_length=100)] = field(default_factory=list)
    review: Annotated[list[Name], Meta(max_length=10)] = field(default_factory=list)
    approve: Name | None = None
    once: bool = False
    due_seconds: Seconds | None = None
    notify: bool = True


class Schedule(Struct):
    id: str
    sender: str
    cron: str
    timezone: str
    to: list[str]
    subject: str
    priority: Priority
    next_at: datetime
    last_message: str | None
    paused: bool = False
    expect: list[str] = field(default_factory=list)
    review: list[str] = field(default_factory=list)
    approve: str | None = None
    once: bool = False
    due_seconds: float | None = None
    notify: bool = True
    body: str = ""
