"""What the runner tells the client process about one turn."""

from typing import Literal

from msgspec import Struct

CANCEL_SECS = 0.8
"""How long an agent has to answer `session/cancel`. A stopped run must be gone within five seconds in all."""

Allowance = Literal["mail", "read", "edit", "anything"]
"""What a session is granted when its agent asks. Each includes those before it."""


class Plan(Struct, frozen=True, kw_only=True):
    command: list[str]
    server: str
    mcp_url: str
    allowance: Allowance
    conversation: str | None = None
    model: str | None = None

    @property
    def read_only(self) -> bool:
        return self.allowance in ("mail", "read")
