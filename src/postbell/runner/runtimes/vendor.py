"""What the agent CLIs share: one main conversation, resumed each turn, and heartbeats that stay out of it."""

import re
from abc import abstractmethod
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from msgspec import structs

from postbell.files import write_atomically
from postbell.runner.runtimes import runtime_named
from postbell.runner.runtimes.base import Launch, Result, Runtime, Turn
from postbell.runner.runtimes.conversation import Conversation, forget, recall, remember
from postbell.runner.runtimes.stream import LINGER_SECS, Stream
from postbell.runner.runtimes.trouble import classify, is_about_credit, stated_reset
from postbell.wire.base import clip, storable
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from postbell.workspace.runtimes import RUNTIMES

MCP_SERVER = "postbell"
ONE_OFF_AGENTS = tuple(name for name, traits in RUNTIMES.items() if traits.runs_jobs)
STALL_SECS = 10.0

_CAPPED = re.compile(r"\bmax(?:imum)?[ _].{0,20}(?:turns|budget)", re.IGNORECASE)
_NO_MAIL = re.compile(r"^MCP issues detected|required MCP servers failed to initialize", re.MULTILINE)
_STOPPED = (130, 137, 143)  # How a launcher reports SIGINT, SIGKILL and SIGTERM.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Vendor(Runtime):
    name: ClassVar[str]
    reader: ClassVar[type[Stream]]
    sign_in: ClassVar[str] = "its own command"

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.settings = turn.config.main
        self.program = self.settings.program or self.name
        self.mcp_url = f"{turn.url.rstrip('/')}/mcp"
        self.stream = self.reader()
        whose = f"{self.name}-fallback-{number}" if (number := turn.config.on_fallback) else self.name
        self._file = turn.state_dir / f"{whose}-conversation.json"
        self._conversation = recall(self._file, turn.cwd) if turn.kind == "main" else None
        self._resumed = False
        self._doubted: Conversation | None = None
        self._stalled: str | None = None

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        """A run that has no mail and no conversation, as a job's is. For a runtime that `runs_jobs`."""
        raise NotImplementedError

    @abstractmethod
    def main_turn(self, conversation: str | None) -> Launch: ...

    @abstractmethod
    def heartbeat(self, may_read_files: bool) -> Launch:
        """It ignores `args` and `bypass_permissions`: they are there to let a main turn do more."""

    def spent(self, now: Usage, before: Usage) -> Usage:
        """This turn's share of what the stream reports, given what the conversation's last turn reported."""
        return now

    def launch(self) -> Launch:
        self.stream, self._resumed, self._stalled = self.reader(), self._conversation is not None, None
        if self.turn.kind == "main":
            return self.main_turn(self._conversation.id if self._conversation else None)
        beat = self.turn.config.heartbeat
        return self.heartbeat(may_read_files=beat is None or beat.enable_tools)

    def read(self, line: str) -> None:
        was_finished = self.stream.finished
        self.stream.feed(line)
        if self.stream.finished != was_finished or self._stalled:
            self._stalled = None
            self.end_within(LINGER_SECS if self.stream.finished else None)
        if self.stream.has_mail is False:  # Whatever it went on to do could not be recorded.
            self.end_within(0)
        named = self.stream.conversation
        if self.turn.kind == "main" and named and (self._conversation is None or self._conversation.id != named):
            # Stored at once, so that a turn that is killed halfway is resumed too.
            self._keep(Conversation(id=named, workspace=str(self.turn.cwd)))

    def stall(self, error: str, secs: float | None = None) -> None:
        """The CLI is waiting out this error by itself. Unless it soon says more, the hub does the waiting instead."""
        if not self.stream.finished and not self._stalled:
            self._stalled = storable(clip(f"{self.name} kept waiting on: {_COLOUR.sub('', error).strip()}", 500))
            self.end_within(STALL_SECS if secs is None else secs)

    def finish(self, exit_code: int, stderr: str) -> Result:
        result = self._account(exit_code, stderr)
        if self._conversation and self.stream.conversation and (result.usage.input_tokens or result.usage.cost_usd):
            before = self._conversation
            self._keep(structs.replace(before, reported=result.usage))
            result = replace(result, usage=self.spent(result.usage, before.reported))
        if exit_code < 0 or exit_code in _STOPPED:
            return result
        if self._lacked_mail(result, stderr):
            error = f"Postbell's tools were out of reach: {self.name} could not connect to {self.mcp_url}."
            note = "Check its settings for a proxy, or for a rule against MCP servers."
            return replace(result, error=error, trouble="outage", note=note)
        return self._judge_conversation(result, failed=bool(result.error or exit_code))

    def _lacked_mail(self, result: Result, stderr: str) -> bool:
        """A complaint about MCP may concern another server, so a call that reached ours overrules it."""
        if self.stream.has_mail is not None:
            return not self.stream.has_mail
        return not result.trouble and bool(_NO_MAIL.search(f"{_COLOUR.sub('', stderr)}\n{self.stream.error}"))

    def _account(self, exit_code: int, stderr: str) -> Result:
        stream = self.stream
        own = stream.error or (self._stalled if self.overstays else None)
        error = own or (self._complaint(exit_code, f"{stderr}\n{stream.stray}") if exit_code > 0 else None)
        result = Result(stream.last_text, error, stream.usage, note=stream.refusals)
        # Once the model has worked, stderr may hold what its tools printed.
        if not error or not (own := own or (stream.stray if stream.worked else error)):
            return result
        trouble = classify(f"{stream.code} {own}", stream.status) or ("limited" if stream.resets_at else None)
        if trouble == "signed_out":
            fix = f"Sign in with `{self.sign_in}` as the runner's user, or correct its API key."
            note = "Add credit to that account." if is_about_credit(own) else fix
            return replace(result, error=clip(error, 400), trouble=trouble, note=note)
        reset = stream.resets_at or stated_reset(own, datetime.now(UTC))
        return replace(result, trouble=trouble, retry_at=reset if trouble == "limited" else None)

    def _judge_conversation(self, result: Result, *, failed: bool) -> Result:
        """No list of wordings is complete, so any resume that the model never answers gives way to a new start."""
        stream, conversation, resumed = self.stream, self._conversation, self._resumed
        full = result.trouble == "conversation"
        if full and not resumed:  # The task filled a new conversation by itself.
            result = replace(result, trouble=None)
        if self._doubted and failed and not stream.worked:  # A new one fares no better, so the fault lies elsewhere.
            self._keep(self._doubted)
        elif conversation is None or result.trouble not in (None, "conversation") or _CAPPED.search(result.error or ""):
            pass
        elif resumed and not stream.worked and (failed or not stream.usage.input_tokens):
            self._conversation, self._doubted = None, conversation if failed and not full else None
            forget(self._file)
            return replace(result, again=True)
        elif full or (failed and conversation.failures):
            forget(self._file)
        elif failed or conversation.failures:
            self._keep(structs.replace(conversation, failures=int(failed)))
        return result

    def run_file(self, name: str, content: str) -> Path:
        """A private file that lasts as long as the run."""
        path = self.turn.run_dir / name
        write_atomically(path, content, private=True)
        return path

    def _keep(self, conversation: Conversation) -> None:
        self._conversation = conversation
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
