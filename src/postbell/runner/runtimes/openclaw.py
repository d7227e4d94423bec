"""OpenClaw: a true main turn through `openclaw agent`, since its wake hook would run a heartbeat turn."""

import json
import math
import os
import shlex
import sys
import time
from pathlib import Path

from postbell.runner.runtimes.base import Launch, Result
from postbell.runner.runtimes.providers import provider_of
from postbell.runner.runtimes.stream import Event, Stream, at, items, text, tokens, usd
from postbell.runner.runtimes.trouble import classify
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage

_MAX_DOCUMENT_CHARS = 8_000_000
_OWN_WARNING = "\N{WARNING SIGN}"
RETRYING_SECS = 10.0
_RECOVERED_SECS = 120
_RUN_VARIABLES = (
    "POSTBELL_URL",
    "POSTBELL_TOKEN",
    "POSTBELL_AGENT",
    "POSTBELL_RUN",
    "POSTBELL_TASK",
    "POSTBELL_JOBS_DIR",
)


class OpenClawStream(Stream):
    """It prints one indented document when the turn ends. `agent`, `agent --local` and `agent exec` each nest it."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._chars = 0

    def feed(self, line: str | bytes) -> None:
        line = (line if isinstance(line, str) else line.decode(errors="replace")).rstrip()
        if line.startswith(_OWN_WARNING):
            self.stray = line[:1000]
        if line.startswith("{"):
            self._lines, self._chars = [], 0
        self._chars += len(line) + 1
        if self._chars <= _MAX_DOCUMENT_CHARS:
            self._lines.append(line)
        if line.endswith("}") and line[0] in "{}":
            super().feed("".join(self._lines))
            self._lines = []

    def _take(self, event: Event) -> None:
        turn = at(event, "result") or event
        self.finished = self.finished or at(turn, "payloads") is not None or event.get("ok") is False
        said = [text(payload, "text") for payload in items(turn, "payloads")]
        self._last_text = next(filter(None, reversed(said)), self._last_text)
        if self._last_text.startswith(_OWN_WARNING):
            self.stray = self._last_text[:1000]
        totals = at(turn, "meta", "agentMeta") or turn
        if usage := at(totals, "usage"):
            read = tokens(usage, "input", "cacheRead", "cacheWrite")
            self.usage = Usage(read, tokens(usage, "output"), usd(totals, "costUsd") or None)
        status = text(event, "status")
        if event.get("ok") is False or status not in ("", "ok") or at(turn, "meta", "error"):
            cause = text(event, "error", "message") or text(turn, "meta", "error", "message")
            self._error = cause or f"OpenClaw's turn ended with the status {status or 'error'}."


class OpenClaw(Vendor):
    """OpenClaw keeps the main conversation itself, under the agent's session key."""

    name = "openclaw"
    reader = OpenClawStream
    sign_in = "openclaw models auth login"
    _refused_at: tuple[float, ...] = ()
    state = (
        "$HOME/.openclaw/",
        "$HOME/.openclaw-$OPENCLAW_PROFILE/",
        "$OPENCLAW_HOME/",
        "$OPENCLAW_STATE_DIR/",
        *(f"{cache}/openclaw-{os.geteuid()}/" for cache in ("$HOME/.cache", "$XDG_CACHE_HOME")),
    )

    @property
    def agent(self) -> str:
        return self.settings.openclaw_agent or self.turn.config.name

    def main_turn(self, conversation: str | None) -> Launch:
        if self.settings.bypass_permissions:
            raise Invalid("OpenClaw has no switch for `main.bypass_permissions`. Remove it, and set its tool policy.")
        session = f"fallback-{number}" if (number := self.turn.config.on_fallback) else "main"
        options = [f"--agent={self.agent}", f"--session-key=agent:{self.agent}:{session}", *self.settings.args]
        if "--local" not in options:
            return Launch(self._argv(self.turn.prompt + self._way_to_the_hub(), options))
        config, env = self._config({"tools": {"toolSearch": False}})
        env |= {"OPENCLAW_CONFIG_PATH": str(config), "OPENCLAW_STATE_DIR": str(self._state_dir())}
        return Launch(self._argv(self.turn.prompt, options), env)

    def heartbeat(self, may_read_files: bool) -> Launch:
        allowed = [f"{MCP_SERVER}__*", *(("read", "ls") if may_read_files else ())]
        tools = {"profile": "full", "allow": allowed, "alsoAllow": [], "toolSearch": False}
        # Included lists are joined, not replaced, so the user's are cleared first.
        cleared = {"tools": {"allow": None, "alsoAllow": None}, "mcp": {"servers": None}}
        config, env = self._config({"tools": tools}, self.run_file("cleared.json", json.dumps(cleared)))
        return Launch(self._argv(self.turn.prompt, [f"--config={config}"], "exec"), env)

    def read_error(self, line: str) -> None:
        """It shows no sign of a retry that worked, so only refusals that keep coming mean a limit."""
        if "[tools]" in line or classify(line[:1000]) != "limited":
            return
        now = time.monotonic()
        earlier = self._refused_at if self._refused_at and now - self._refused_at[-1] < _RECOVERED_SECS else ()
        self._refused_at = (*earlier[:2], now)
        if len(self._refused_at) == 3 and now - self._refused_at[0] >= RETRYING_SECS:
            self.stall(line, secs=0)

    def finish(self, exit_code: int, stderr: str) -> Result:
        result = super().finish(exit_code, stderr)
        if not (result.error or "").startswith("Unknown agent id"):
            return result
        add = shlex.join(["openclaw", "agents", "add", self.agent, "--workspace", str(self.turn.config.workspace)])
        return Result(error=f"OpenClaw has no agent {self.agent}. Run `{add}`, or name one in `main.openclaw_agent`.")

    def _argv(self, message: str, options: list[str], *subcommand: str) -> list[str]:
        model = self.turn.config.model
        if model and "/" not in model and (provider := provider_of(model)):
            model = f"{provider}/{model}"
        return [
            *(self.program, "agent", *subcommand, "--json", *model_option(model)),
            f"--message-file={self.run_file('message.md', message)}",
            f"--timeout={math.ceil(self.turn.max_run_secs)}",
            *options,
        ]

    def _way_to_the_hub(self) -> str:
        """The Gateway runs the turn with its own environment and MCP servers, which its heartbeats share.

        So the token goes in a private command that only this turn is told of, and that ends with the run.
        """
        settings = [f"{name}={value}" for name in _RUN_VARIABLES if (value := self.turn.env.get(name))]
        run = shlex.join([sys.executable, "-P", "-m", "postbell"])
        # A new name each turn: the conversation's history, which a heartbeat can read, holds the earlier ones.
        name = f"postbell-{os.urandom(6).hex()}"
        script = self.run_file(name, f'#!/bin/sh\nexport {shlex.join(settings)}\nexec {run} "$@"\n')
        script.chmod(0o700)
        return f"\nIn this turn only, the postbell command is: {shlex.quote(str(script))}\n"

    def _config(self, settings: Event, *overrides: Path) -> tuple[Path, dict[str, str]]:
        """The user's configuration with this run's MCP server on top, for a turn that runs in our own process."""
        theirs = self._setting("OPENCLAW_CONFIG_PATH") or self._state_dir() / "openclaw.json"
        included = [*([theirs] if theirs.exists() else []), *overrides]
        headers = {"Authorization": "Bearer ${POSTBELL_TOKEN}"}
        server = {"url": self.mcp_url, "transport": "streamable-http", "headers": headers}
        document = {"$include": list(map(str, included)), "mcp": {"servers": {MCP_SERVER: server}}, **settings}
        roots = [str(theirs.parent), str(theirs.resolve().parent), self.turn.env.get("OPENCLAW_INCLUDE_ROOTS")]
        env = {"OPENCLAW_INCLUDE_ROOTS": os.pathsep.join(filter(None, roots))}
        return self.run_file("openclaw.json", json.dumps(document)), env

    def _state_dir(self) -> Path:
        home = self._setting("OPENCLAW_HOME") or self._setting("HOME") or Path.home()
        profile = self.turn.env.get("OPENCLAW_PROFILE") or "default"
        folder = ".openclaw" if profile == "default" else f".openclaw-{profile}"
        return self._setting("OPENCLAW_STATE_DIR") or home / folder

    def _setting(self, variable: str) -> Path | None:
        return self.turn.cwd / Path(value).expanduser() if (value := self.turn.env.get(variable)) else None
