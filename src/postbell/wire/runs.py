"""Runs and heartbeats, as clients see them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from postbell.wire.base import Count, Input, Line, Name, Paging, Seconds, Time

MAX_OUTPUT_CHARS = 64_000
TICK_FAILED = "tick-failed"

RunKind = Literal["main", "heartbeat"]
RunState = Literal["queued", "running", "ended"]
Outcome = Literal["succeeded", "failed", "timed_out", "stopped", "lost", "limited"]
Trouble = Literal["limited", "signed_out", "outage", "conversation"]
"""What ended a run when its task was not at fault. No credit, or a missing program, is `signed_out` too."""
Output = Annotated[str, Meta(max_length=MAX_OUTPUT_CHARS)]


class Usage(Input, frozen=True):
    """What this one run spent."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class Run(Struct):
    """`cause` says why it was started; `note` says how it ended. `lead` is the task that it was started for."""

    id: str
    agent: str
    kind: RunKind
    state: RunState
    cause: str
    messages: list[str]
    queued_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    runner: str | None
    session: str | None
    pid: int | None
    outcome: Outcome | None
    exit_code: int | None
    note: str | None
    usage: Usage
    trouble: Trouble | None = None
    fallback: int = 0
    """Which [[fallback]] carried it out, from 1. With 0, [main] did."""
    stopping: str | None = None
    """Who told it to stop, and how. It is `running` until its processes are gone."""
    lead: str | None = None


class StopRun(Input, frozen=True):
    reason: Line | None = None


class RunLog(Struct):
    id: str
    state: RunState
    output: str
    last_text: str | None


class RunQuery(Paging, frozen=True):
    agent: Name | None = None
    state: RunState | None = None
    kind: RunKind | None = None
    since: Time | None = None


class Heartbeat(Input, frozen=True):
    """When an agent ticks: every `tick_interval_secs`, or by `cron`. `active_hours` reads "08:00-22:00".

    A tick starts a run only if `starts_run`. `max_ticks` of 0 is unlimited.
    """

    tick_interval_secs: Seconds | None = None
    cron: Line | None = None
    timezone: Line | None = None
    active_hours: Line | None = None
    max_ticks: Count = 0
    starts_run: bool = False
    max_run_secs: Seconds = 600


def widened(gap: float, failures: int) -> float:
    """The gap between ticks that call a model: each failure in a row after the first doubles it, up to six hours."""
    return max(gap, min(gap * (1 << min(max(failures - 1, 0), 30)), 6 * 3600))
