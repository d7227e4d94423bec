from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import added, big, index


class AgentRow(SQLModel, table=True):
    """What the hub keeps for each member that is an agent. `spec` is the AgentSpec that its runner registered."""

    __tablename__ = "agents"
    __table_args__ = (index("agents_runner", "runner"),)

    name: str = Field(primary_key=True)
    runner: str | None = None
    spec: str | None = None
    startable: bool = False
    problem: str | None = None
    breaker: str | None = None
    breaker_reason: str | None = None
    counted_from: float = 0
    """Budgets count the runs started since then: unpausing gives a fresh one."""
    idle_runs: int = 0
    last_ring_at: float | None = None
    last_answer_at: float | None = None
    tick_at: float | None = None
    tick_planned_at: float | None = None
    ticks: int = 0
    failed_ticks: int = 0
    heartbeat_stopped: str | None = None
    heartbeat_state: str | None = None
    last_tick_at: float | None = None
    last_tick: str | None = None
    rests: str = added("[]")
    """The last trouble of [main] and of each fallback, until a run of it ends without any."""
    resting_until: float | None = None
    """Set while none of them can be tried."""
    struck: str = added("[]")
    """The lead tasks of the runs that have moved nothing since its last that did."""
    on_trial: bool = added(False)
    """Its `no_progress` breaker has been lifted for a run, and closes once one moves mail."""
    models: str | None = None
    """The runtimes and models of its last valid agent.toml, in words."""


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        # The store itself refuses a second queued or running run of one kind for an agent.
        index("runs_open", "agent", "kind", "state", where="ended_at IS NULL", unique=True),
        index("runs_newest", "queued_at", "id"),
        index("runs_agent", "agent", "queued_at"),
        index("runs_started", "started_at"),
        index("runs_budget", "agent", "started_at"),
        index("runs_cost", "lead", where="cost_usd > 0"),
    )

    id: str = Field(primary_key=True)
    agent: str
    kind: str
    state: str
    cause: str
    messages: str = "[]"
    queued_at: float
    started_at: float | None = None
    ended_at: float | None = None
    runner: str | None = None
    session: str | None = None
    lease_until: float | None = None
    deadline: float | None = None
    pid: int | None = None
    outcome: str | None = None
    exit_code: int | None = None
    note: str | None = None
    input_tokens: int = big(default=0)
    output_tokens: int = big(default=0)
    cost_usd: float | None = None
    since: int = added(0, wide=True)
    """The audit's last event when it started."""
    for_a_person: bool = added(False)
    """It finished work that a person sent."""
    trouble: str | None = None
    fallback: int = added(0)
    stopping: str | None = None
    """Who told it to stop, and how."""
    shown: str = added("[]")
    """The mail that came mid-run, and was shown in an answer to it."""
    lead: str | None = None
    moved: str | None = None
    """What it has really moved: its `lead`, or only `other` mail."""
    runtime: str | None = None
    model: str | None = None


class OutputRow(SQLModel, table=True):
    """What a run or job printed."""

    __tablename__ = "outputs"
    __table_args__ = (index("outputs_age", "updated_at"),)

    id: str = Field(primary_key=True)
    updated_at: float
    last_text: str | None = None
    text: str = ""


class RunnerRow(SQLModel, table=True):
    __tablename__ = "runners"

    id: str = Field(primary_key=True)
    present_until: float


class WaitRow(SQLModel, table=True):
    """A main session that waits for the doorbell on some hub, or has only just stopped."""

    __tablename__ = "waits"
    __table_args__ = (index("waits_member", "member"),)

    id: str = Field(primary_key=True)
    member: str
    session: str
    hub: str
    until: float


class HubRow(SQLModel, table=True):
    __tablename__ = "hubs"

    id: str = Field(primary_key=True)
    started_at: float
    seen_at: float
