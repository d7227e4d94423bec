from sqlmodel import Field, SQLModel

from postbell.store.tables.columns import big, index


class ReviewersRow(SQLModel, table=True):
    """Who a task's sender wants to review it, and how often it has come back, whoever held it."""

    __tablename__ = "reviewers"

    seq: int = big(primary_key=True)
    names: str = "[]"
    send_backs: int = 0
    conflicts: int = 0


class SubmissionRow(SQLModel, table=True):
    """An author's latest `done` that did not take effect at once. `run` is the run whose commit it still waits for."""

    __tablename__ = "submissions"
    __table_args__ = (index("submissions_run", "run", where="run IS NOT NULL"),)

    seq: int = big(primary_key=True)
    recipient: str = Field(primary_key=True)
    session: str
    opened_by: str
    run: str | None = None
    remaining: str = "[]"
    accepted: str = "[]"
    diff: str = ""


class ReviewRow(SQLModel, table=True):
    """The message `seq` is a review of what `author` did for the message `task`."""

    __tablename__ = "reviews"

    seq: int = big(primary_key=True)
    task: int = big()
    author: str
    change: str | None = None
    landing: str | None = None
    """The commit that its checker has begun to push."""
    held: str | None = None
    """The cause of the alert under which its checker last held it."""
