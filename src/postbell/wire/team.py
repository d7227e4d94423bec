"""The team's health: agents, alerts, schedules and the hub's status."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from postbell.wire.base import MAX_RECIPIENTS, Input, Line, Name, Note, Paging
from postbell.wire.mail import Priority
from postbell.wire.runs import Heartbeat

Breaker = Literal["paused", "runs_per_hour", "no_progress", "chain", "daily_cost"]


class Agent(Struct):
    """Whether an agent is alive (`reachable`, `seat`, ticks), and whether it gets work done (the rest).

    `seat` is the run or session that holds the main seat. `problem` says why its runner cannot start it.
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


class Pause(Input, frozen=True):
    reason: Line | None = None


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
    """A task sent at each time that `cron` names, in `timezone` (default: the hub's)."""

    cron: Line
    to: Annotated[list[Name], Meta(min_length=1, max_length=MAX_RECIPIENTS)]
    subject: Line
    body: Note = ""
    priority: Priority = "normal"
    timezone: Line | None = None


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
