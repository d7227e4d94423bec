"""Codex CLI, as `codex exec`."""

import json
import os
from collections.abc import Sequence

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.stream import Event, Stream, text, tokens
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.runs import Usage

_HEADLESS = ("exec", "--json", "--skip-git-repo-check")
_NOBODY_TO_ASK = '--config=approval_policy="never"'  # What the sandbox forbids then fails at once.
_KEEP_PATH = "--config=allow_login_shell=false"  # A login shell resets PATH, and loses the run's `postbell`.
_NO_SEARCH_OR_QUESTIONS = (
    '--config=web_search="disabled"',
    "--config=tools.experimental_request_user_input.enabled=false",
)
_READING = ("shell_tool", "view_image")
_BEYOND_READING = (
    *("apps", "browser_use", "computer_use", "goals", "image_generation"),
    *("multi_agent", "plugins", "sleep_tool", "tool_suggest"),
)


class CodexStream(Stream):
    def _take(self, event: Event) -> None:
        kind = event.get("type")
        if kind in ("turn.started", "turn.completed", "turn.failed"):
            self.finished = kind != "turn.started"
        self._acted = self._acted or text(event, "item", "type") not in ("", "error")
        if kind == "thread.started":
            self.conversation = text(event, "thread_id") or None
        elif kind == "item.completed" and text(event, "item", "type") == "agent_message":
            self._last_text = text(event, "item", "text") or self._last_text
        elif kind in ("error", "turn.failed"):
            self._error = text(event, "error", "message") or text(event, "message") or "The Codex turn failed."
        elif kind == "turn.completed":
            usage = event.get("usage")
            self.usage = Usage(tokens(usage, "input_tokens"), tokens(usage, "output_tokens"))
            self._error = ""  # Retries are announced as errors too.


class Codex(Vendor):
    name = "codex"
    reader = CodexStream
    sign_in = "codex login"
    state = ("$HOME/.codex/", "$CODEX_HOME/", f"/tmp/codex-daemon-{os.geteuid()}/")

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return Launch(
            [cls.name, *_HEADLESS, *model_option(model, "openai"), *_sandbox(bypass_permissions), _KEEP_PATH, "-"]
        )

    @classmethod
    def held_to_workspace(cls, argv: Sequence[str]) -> list[str]:
        """Otherwise its sandbox tries to make folders in /tmp, and no command starts."""
        return [*argv[:2], "--config=sandbox_workspace_write.exclude_slash_tmp=true", *argv[2:]]

    @classmethod
    def without_own_sandbox(cls, argv: Sequence[str]) -> tuple[list[str], bool] | None:
        if "--sandbox" not in argv:
            return None
        at = argv.index("--sandbox") + 1
        return [*argv[:at], "danger-full-access", *argv[at + 1 :]], argv[at] != "read-only"

    def main_turn(self, conversation: str | None) -> Launch:
        resume = ["resume", conversation] if conversation else []
        return self._launch(*_sandbox(self.settings.bypass_permissions), _KEEP_PATH, *self.settings.args, *resume)

    def heartbeat(self, may_read_files: bool) -> Launch:
        unwanted = [*_BEYOND_READING, *(() if may_read_files else _READING)]
        # Unlike --disable, a setting is accepted by a version that lacks the feature.
        off = [*_NO_SEARCH_OR_QUESTIONS, *(f"--config=features.{name}=false" for name in unwanted)]
        return self._launch("--sandbox", "read-only", _NOBODY_TO_ASK, "--ephemeral", "--ignore-rules", *off)

    def spent(self, now: Usage, before: Usage) -> Usage:
        if now.input_tokens < before.input_tokens or now.output_tokens < before.output_tokens:
            return now
        return Usage(now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens)

    def _launch(self, *options: str) -> Launch:
        server = {
            "url": self.mcp_url,
            "bearer_token_env_var": "POSTBELL_TOKEN",
            "default_tools_approval_mode": "approve",  # Else a headless call to a tool that writes is refused.
            "required": True,
        }
        mail = [f"--config=mcp_servers.{MCP_SERVER}.{key}={json.dumps(value)}" for key, value in server.items()]
        return Launch([self.program, *_HEADLESS, *model_option(self.turn.config.model, "openai"), *mail, *options, "-"])


def _sandbox(bypass_permissions: bool) -> list[str]:
    if bypass_permissions:
        return ["--dangerously-bypass-approvals-and-sandbox"]
    return ["--sandbox", "workspace-write", _NOBODY_TO_ASK]
