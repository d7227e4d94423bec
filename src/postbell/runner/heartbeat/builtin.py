"""How a runner starts the built-in loop and reads its result.

The loop is a process of its own, so that the runner never loads a model's client library and can always stop it.
"""

import sys

import msgspec
from msgspec import Struct, field

from postbell.wire.runs import Usage
from postbell.workspace.config import AgentConfig


class Result(Struct, frozen=True):
    text: str | None = None
    error: str | None = None
    usage: Usage = field(default_factory=Usage)


def argv(config: AgentConfig) -> list[str]:
    # Without -P, a file in the workdir could stand in for a module.
    return [sys.executable, "-P", "-m", "postbell.runner.heartbeat", str(config.folder)]


def read_result(last_line: str) -> Result:
    """The loop prints a result after each step, so that a tick which is stopped still shows what it spent."""
    try:
        return msgspec.json.decode(last_line, type=Result)
    except msgspec.DecodeError:
        return Result()
