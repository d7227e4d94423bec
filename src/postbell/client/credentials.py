"""Which hub to call, and as whom."""

import os
from pathlib import Path

from postbell.files import default_home, read_text
from postbell.wire.errors import Unauthorized

DEFAULT_URL = "http://127.0.0.1:8750"
URL_FILE = "url"
OWNER_TOKEN_FILE = "owner.token"
WORKSPACE_MARKER = ".postbell-agent"
"""A file in the root of each agent's workspace, holding the agent's name."""


def find_url() -> str:
    if url := os.environ.get("POSTBELL_URL"):
        return url
    try:
        return read_text(default_home() / URL_FILE).strip() or DEFAULT_URL
    except OSError:
        return DEFAULT_URL


def find_token() -> str:
    """POSTBELL_TOKEN, else the owner's token, which an agent must never pick up by accident."""
    if (token := os.environ.get("POSTBELL_TOKEN")) is not None:
        if not token.strip():
            raise Unauthorized("POSTBELL_TOKEN is set but empty. Set it to a session's token.", "no_token")
        return token.strip()
    if place := _agent_place():
        raise Unauthorized(
            f"POSTBELL_TOKEN is not set, and {place} the owner's token is never used. An agent gets its "
            "token with each run; a person should run this command from another folder.",
            "no_token",
        )
    path = default_home() / OWNER_TOKEN_FILE
    try:
        return read_text(path).strip()
    except OSError as error:
        raise Unauthorized(
            f"POSTBELL_TOKEN is not set and {path} cannot be read ({error.strerror}). "
            "Start a hub with `postbell up`, or set POSTBELL_URL and POSTBELL_TOKEN.",
            "no_token",
        ) from None


def _agent_place() -> str | None:
    if any(name in os.environ for name in ("POSTBELL_RUN", "POSTBELL_AGENT", "POSTBELL_JOB")):
        return "inside a run"
    try:
        here = Path.cwd()
    except OSError:
        return None
    for folder in (here, *here.parents):
        # os.path.exists, unlike Path.exists, takes a folder that we may not enter as a no.
        beside_config = folder.name == "workspace" and os.path.exists(folder.parent / "agent.toml")  # noqa: PTH110
        if beside_config or os.path.exists(folder / WORKSPACE_MARKER):  # noqa: PTH110
            return f"inside the agent workspace {folder}"
    return None
