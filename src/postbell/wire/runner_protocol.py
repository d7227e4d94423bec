"""The private protocol between the hub and its runners. Both sides come from the same release."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from postbell.wire.base import Count, ExitCode, Id, Input, Line, Name, Note, Seconds, WaitSeconds
from postbell.wire.mail import Message, Ring
from postbell.wire.members import PoolAgents
from postbell.wire.resume import Resume, Work
from postbell.wire.runs import Heartbeat, Outcome, Output, RunKind, Trouble, Usage

PROTOCOL = 1

HoldCause = Literal["setup", "branch", "checkout", "push", "git"]


class FallbackSpec(Input, frozen=True):
    runtime: Id
    model: Line | None = None
    max_run_secs: Seconds = 3600
    small_model: bool = False


class AgentSpec(Input, frozen=True):
    """What the hub needs to know of an agent.toml: never a command or an address.

    A limit left null is the hub's. With `problem`, the file could not be read and no run starts.
    With `hands_on`, a run ends before its agent has had time to act, so only escalation can judge it.
    """

    name: Name
    runtime: Id = "listen"
    model: Line | None = None
    max_run_secs: Seconds = 3600
    max_runs_per_hour: Count | None = None
    max_daily_cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    heartbeat: Heartbeat | None = None
    problem: Note | None = None
    ticks_call_model: bool = False
    review: Annotated[list[Name], Meta(max_length=10)] = field(default_factory=list)
    checks: bool = False
    repo: bool = False
    lands: bool = False
    protect: Annotated[list[Line], Meta(max_length=100)] = field(default_factory=list)
    hands_on: bool = False
    fallbacks: list[FallbackSpec] = field(default_factory=list)
    missing: Note | None = None
    """Programs that are not installed, where the agent can do something without them."""
    one_task: bool = False
    """A run may work only on its lead."""
    small_model: bool = False
    description: Line | None = None
    confined_by: Note | None = None
    billed_to: Annotated[list[Line], Meta(max_length=12)] = field(default_factory=list)


class PoolSpec(Input, frozen=True):
    name: Name
    members: PoolAgents
    description: Line | None = None


class RunnerCall(Input, frozen=True):
    """`runner` names one agents folder on one machine, and stays the same across restarts."""

    protocol: Count
    runner: Annotated[str, Meta(min_length=1, max_length=200)]


class Register(RunnerCall, frozen=True):
    """All of this runner's agents: sent at start-up, once orphans are stopped, and when the folder changes.

    With `running`, the runner's other runs are reaped as lost. Leave it null while a `take` is in flight.
    """

    agents: Annotated[list[AgentSpec], Meta(max_length=5000)]
    running: list[Id] | None = None
    pools: Annotated[list[PoolSpec], Meta(max_length=1000)] = field(default_factory=list)
    pools_problem: Note | None = None


class Registered(Struct):
    """`problems` says, by name, which agents the hub will not start and why."""

    agents: list[str]
    problems: dict[str, str]
    lease_secs: float


class Take(RunnerCall, frozen=True):
    """Wait for runs to start. Runs missing from `running` are reaped as lost, so make one call at a time."""

    running: list[Id] = field(default_factory=list)
    timeout_seconds: WaitSeconds = 20
    max_parallel_runs: Count | None = None
    stopping: list[Id] = field(default_factory=list)
    """Those of `running` that are being stopped already."""


class Order(Struct):
    """A run that has taken its seat. Its token dies with it. Of `bridged_folders` it may see only its own inbox."""

    run: str
    agent: str
    kind: RunKind
    token: str
    cause: str
    ring: Ring
    resume: Resume
    max_run_secs: float
    lease_secs: float
    fallback: int = 0
    lead: Message | None = None
    work: Work | None = None
    """Where the lead stands for this agent."""
    bridged_folders: list[str] = field(default_factory=list)
    erased_notes: str | None = None
    """For a tick: the last one's state, if the hub has erased some of it."""


class Orders(Struct):
    runs: list[Order]
    stop: list[str] = field(default_factory=list)


class Alive(Input, frozen=True):
    """`output` replaces what the hub holds; leave it out when nothing has changed."""

    run: Id
    pid: ExitCode | None = None
    output: Output | None = None


class Renew(RunnerCall, frozen=True):
    runs: list[Alive] = field(default_factory=list)


class Renewed(Struct):
    """`stop` lists the runs that were told to stop, or that the hub no longer counts as running."""

    stop: list[str]


class Change(Input, frozen=True):
    """What a run's work in a repository came to. `files` is complete, and `diff` may be cut."""

    sha: Id
    ref: Line
    files: Annotated[list[str], Meta(max_length=10_000)] = field(default_factory=list)
    diff: Output = ""


class EndRun(RunnerCall, frozen=True):
    """`state` is a heartbeat's JSON state, for display. `rejected` says why a change was not pushed.

    For a tick whose output was erased meanwhile, the answer's `note` is the mark of erased text.
    """

    run: Id
    outcome: Outcome
    exit_code: ExitCode | None = None
    note: Note | None = None
    output: Output | None = None
    last_text: Note | None = None
    usage: Usage = field(default_factory=Usage)
    state: Note | None = None
    change: Change | None = None
    rejected: Note | None = None
    trouble: Trouble | None = None
    retry_at: Annotated[datetime, Meta(tz=True)] | None = None


class Land(Input, frozen=True):
    commit: Id


class Hold(Input, frozen=True):
    """What is at fault: `setup`, the branch by itself, uncommitted work in its checkout, a refused push, or git."""

    cause: HoldCause
    reason: Note


class Recheck(RunnerCall, frozen=True):
    agent: Name


class Rechecked(Struct):
    reviews: int


class Watch(RunnerCall, frozen=True):
    """Wait until the work of this runner's agents changes. Without `after`, all of them are returned at once."""

    after: Count | None = None
    timeout_seconds: WaitSeconds = 20


class Erased(Struct):
    """What a runner takes off its machine: the files of `jobs`, and the unlanded work on `tasks`.

    `notes` has, by agent, the heartbeat's state as the hub has cleaned it.
    """

    jobs: list[str]
    tasks: list[str]
    notes: dict[str, str]


class Changes(Struct):
    """Pass `seq` as the next `after`."""

    seq: int
    resumes: list[Resume]
    erased: Erased | None = None
