"""What the agent CLIs share: one main conversation, resumed each turn, and heartbeats that stay out of it."""

import re
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from postbell.files import write_atomically
from postbell.runner.runtimes import runtime_named
from postbell.runner.runtimes.base import Launch, Result, Runtime, Turn
from postbell.runner.runtimes.conversation import Conversation, recall, remember
from postbell.runner.runtimes.stream import Stream
from postbell.wire.base import clip, storable
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage

MCP_SERVER = "postbell"
ONE_OFF_AGENTS = ("claude", "codex", "gemini", "opencode")

_STOPPED = (130, 137, 143)  # How a launcher reports SIGINT, SIGKILL and SIGTERM.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Vendor(Runtime):
    name: ClassVar[str]
    reader: ClassVar[type[Stream]]

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.settings = turn.config.main
        self.program = self.settings.program or self.name
        self.mcp_url = f"{turn.url.rstrip('/')}/mcp"
        self.stream = self.reader()
        self._file = turn.state_dir / f"{self.name}-conversation.json"
        self._conversation = recall(self._file, turn.cwd) if turn.kind == "main" else None

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        """A run that has no mail and no conversation, as a job's is."""
        raise Invalid(f"{cls.name} cannot run a job. Use one of: {', '.join(ONE_OFF_AGENTS)}.")

    @abstractmethod
    def main_turn(self, conversation: str | None) -> Launch: ...

    @abstractmethod
    def heartbeat(self, may_read_files: bool) -> Launch:
        """It ignores `args` and `bypass_permissions`: they are there to let a main turn do more."""

    def spent(self, now: Usage, before: Usage) -> Usage:
        """This turn's share of what the stream reports, given what the conversation's last turn reported."""
        return now

    def launch(self) -> Launch:
        self.stream = self.reader()
        if self.turn.kind == "main":
            return self.main_turn(self._conversation.id if self._conversation else None)
        beat = self.turn.config.heartbeat
        return self.heartbeat(may_read_files=beat is None or beat.enable_tools)

    def read(self, line: str) -> None:
        self.stream.feed(line)
        named = self.stream.conversation
        if self.turn.kind == "main" and named and (self._conversation is None or self._conversation.id != named):
            # Stored at once, so that a turn that is killed halfway is resumed too.
            self._keep(named, Usage())

    def finish(self, exit_code: int, stderr: str) -> Result:
        stream, conversation = self.stream, self._conversation
        error = stream.error or (self._complaint(exit_code, stderr) if exit_code > 0 else None)
        if conversation and not stream.conversation:
            # It never opened. Its id stays stored until a fresh start names another: the fault may lie elsewhere.
            self._conversation = None
            return Result(error=error, again=exit_code > 0 and exit_code not in _STOPPED)
        usage = stream.usage
        if conversation and (usage.input_tokens or usage.cost_usd):
            self._keep(conversation.id, usage)
            usage = self.spent(usage, conversation.reported)
        return Result(last_text=stream.last_text, error=error, usage=usage)

    def run_file(self, name: str, content: str) -> Path:
        """A private file that lasts as long as the run."""
        path = self.turn.run_dir / name
        write_atomically(path, content, private=True)
        return path

    def _keep(self, conversation: str, reported: Usage) -> None:
        self._conversation = Conversation(id=conversation, workspace=str(self.turn.cwd), reported=reported)
        remember(self._file, self._conversation)

    def _complaint(self, exit_code: int, stderr: str) -> str | None:
        lines = [line.strip() for line in _COLOUR.sub("", stderr).splitlines() if line[:1].strip()]
        return storable(clip(f"{self.name} exited with {exit_code}: {' '.join(lines[-3:])}", 1000)) if lines else None


def one_off(agent: str, model: str | None = None, bypass_permissions: bool = False) -> tuple[Launch, Stream]:
    """How to run an agent CLI once, with its prompt on stdin, and the reader for its stdout."""
    runtime = runtime_named(agent) if agent in ONE_OFF_AGENTS else None
    if runtime is None or not issubclass(runtime, Vendor):
        raise Invalid(f"{clip(agent, 60)} cannot run a job. Use one of: {', '.join(ONE_OFF_AGENTS)}.")
    return runtime.one_off(model, bypass_permissions), runtime.reader()


def model_option(model: str | None, provider: str = "") -> list[str]:
    """A CLI with one provider does not know its models as `provider/model`."""
    return [f"--model={model.removeprefix(f'{provider}/')}"] if model else []
