from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import big, index


class JobRow(SQLModel, table=True):
    """`session` started the job; `job_session` is the one that its supervisor holds."""

    __tablename__ = "jobs"
    __table_args__ = (
        index("jobs_newest", "started_at", "id"),
        index("jobs_member", "member", "started_at"),
        index("jobs_running", "member", "lease_until", where="lease_until IS NOT NULL"),
        index("jobs_cost", "message", where="cost_usd > 0"),
    )

    id: str = Field(primary_key=True)
    member: str
    session: str
    job_session: str
    summary: str
    command: str
    agent: str | None = None
    host: str | None = None
    message: str | None = None
    channel: str | None = None
    target: str | None = None
    retry_of: str | None = None
    depth: int = 0
    status: str = "running"
    presumed_dead: bool = False
    """Only its lease ended it, so its supervisor may still bring the true outcome."""
    stalled: bool = False
    stall_announced: bool = False
    cancel_requested: bool = False
    progress: str | None = None
    started_at: float
    seen_at: float
    lease_until: float | None = None
    ended_at: float | None = None
    duration_secs: float | None = None
    pid: int | None = None
    exit_code: int | None = None
    note: str | None = None
    output_at: float | None = None
    rss_bytes: int | None = big(default=None)
    memory_available_bytes: int | None = big(default=None)
    input_tokens: int = big(default=0)
    output_tokens: int = big(default=0)
    cost_usd: float | None = None
    result: str | None = None
    summary_state: str | None = None
    summary_text: str | None = None
