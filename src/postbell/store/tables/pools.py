from sqlmodel import Field, SQLModel


class PoolRow(SQLModel, table=True):
    """The agents that a member of the kind `pool` stands for. `runner` is the one whose file says so."""

    __tablename__ = "pools"

    name: str = Field(primary_key=True)
    members: str = "[]"
    runner: str | None = None
