"""Runs, and the protocol between the hub and the runners that supervise them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import Count, ExitCode, Id, Input, Line, Name, Note, Paging, Seconds, WaitSeconds
from postbell.wire.mail import Ring
from postbell.wire.resume import Resume

PROTOCOL = 1
MAX_OUTPUT_CHARS = 64_000

RunKind = Literal["main", "heartbeat"]
RunState = Literal["queued", "running", "ended"]
Outcome = Literal["succeeded", "failed", "timed_out", "stopped", "lost"]
Output = Annotated[str, Meta(max_length=MAX_OUTPUT_CHARS)]


class Usage(Input, frozen=True):
    """What this one run spent."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class Run(Struct):
    """`cause` says why it was started; `note` says how it ended."""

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


class RunLog(Struct):
    id: str
    state: RunState
    output: str
    last_text: str | None


class RunQuery(Paging, frozen=True):
    agent: Name | None = None
    state: RunState | None = None
    kind: RunKind | None = None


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


class AgentSpec(Input, frozen=True):
    """What the hub needs to know of an agent.toml: never a command or an address.

    A limit left null is the hub's. With `problem`, the file could not be read and no run starts.
    """

    name: Name
    runtime: Id = "listen"
    model: Line | None = None
    max_run_secs: Seconds = 3600
    max_runs_per_hour: Count | None = None
    max_daily_cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    heartbeat: Heartbeat | None = None
    problem: Note | None = None


class RunnerCall(Input, frozen=True):
    """`runner` names one agents folder on one machine, and stays the same across restarts."""

    protocol: int
    runner: Annotated[str, Meta(min_length=1, max_length=200)]


class Register(RunnerCall, frozen=True):
    """All of this runner's agents: sent at start-up, once orphans are stopped, and when the folder changes.

    With `running`, the runner's other runs are reaped as lost. Leave it null while a `take` is in flight.
    """

    agents: Annotated[list[AgentSpec], Meta(max_length=5000)]
    running: list[Id] | None = None


class Registered(Struct):
    """`problems` says, by name, which agents the hub will not start and why."""

    agents: list[str]
    problems: dict[str, str]
    lease_secs: float


class Take(RunnerCall, frozen=True):
    """Wait for runs to start. Runs missing from `running` are reaped as lost, so make one call at a time."""

    running: list[Id] = field(default_factory=list)
    timeout_seconds: WaitSeconds = 20


class Order(Struct):
    """A run that has taken its seat. Its token dies with it."""

    run: str
    agent: str
    kind: RunKind
    token: str
    cause: str
    ring: Ring
    resume: Resume
    max_run_secs: float
    lease_secs: float


class Orders(Struct):
    runs: list[Order]


class Alive(Input, frozen=True):
    """`output` replaces what the hub holds; leave it out when nothing has changed."""

    run: Id
    pid: ExitCode | None = None
    output: Output | None = None


class Renew(RunnerCall, frozen=True):
    runs: list[Alive] = field(default_factory=list)


class Renewed(Struct):
    """`stop` lists the runs that the hub no longer counts as running."""

    stop: list[str]


class EndRun(RunnerCall, frozen=True):
    """`state` is a heartbeat's JSON state, for display."""

    run: Id
    outcome: Outcome
    exit_code: ExitCode | None = None
    note: Note | None = None
    output: Output | None = None
    last_text: Note | None = None
    usage: Usage = field(default_factory=Usage)
    state: Note | None = None


class Watch(RunnerCall, frozen=True):
    """Wait until the work of this runner's agents changes. Without `after`, all of them are returned at once."""

    after: Count | None = None
    timeout_seconds: WaitSeconds = 20


class Changes(Struct):
    """Pass `seq` as the next `after`."""

    seq: int
    resumes: list[Resume]
