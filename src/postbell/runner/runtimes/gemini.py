"""Gemini CLI, headless."""

import json
from pathlib import Path

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.stream import Event, Stream, text, tokens
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.base import MAX_NOTE_CHARS
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from postbell.workspace import edits, jsonc

_HEADLESS = ("--output-format", "stream-json")
# Not --skip-trust: with that, the folder's settings are left unread.
_ENV = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
_READING_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
_SERVER = {"httpUrl": "${POSTBELL_URL}/mcp", "headers": {"Authorization": "Bearer ${POSTBELL_TOKEN}"}, "trust": True}


class GeminiStream(Stream):
    """It has no closing text: that is what the model wrote since its last tool call."""

    def __init__(self) -> None:
        super().__init__()
        self._mid_reply = False
        self._mail_calls: set[str] = set()

    def _take(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "init":
            self.conversation = text(event, "session_id") or None
        elif kind == "message" and event.get("role") == "assistant":
            so_far = self._last_text if self._mid_reply else ""
            self._last_text, self._mid_reply = (so_far + text(event, "content"))[: MAX_NOTE_CHARS + 1], True
        elif kind == "tool_use":
            self._mid_reply, self._acted = False, True
            if text(event, "tool_name").startswith(f"mcp_{MCP_SERVER}_"):
                self._mail_calls.add(text(event, "tool_id"))
        elif kind == "tool_result" and text(event, "tool_id") in self._mail_calls:
            if text(event, "error", "type") != "tool_not_registered":
                self.has_mail = True
        elif kind == "error" and event.get("severity") != "warning":
            self._error = text(event, "message")
        elif kind == "result":
            self.finished, stats = True, event.get("stats")
            self.usage = Usage(tokens(stats, "input_tokens"), tokens(stats, "output_tokens"))
            failure = text(event, "error", "message") or self._error or "The Gemini CLI turn failed."
            self._error = failure if event.get("status") == "error" else ""


class Gemini(Vendor):
    name = "gemini"
    reader = GeminiStream
    sign_in = "gemini"
    state = ("$HOME/.gemini/", "$GEMINI_CLI_HOME/.gemini/")

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return Launch([cls.name, *_HEADLESS, *model_option(model, "google"), *_mode(bypass_permissions)], _ENV)

    def main_turn(self, conversation: str | None) -> Launch:
        resume = ["--resume", conversation] if conversation else []
        return self._launch(*_mode(self.settings.bypass_permissions), *resume, *self.settings.args)

    def heartbeat(self, may_read_files: bool) -> Launch:
        rules = [_rule("deny", 900, toolName="*"), _rule("allow", 901, toolName="*", mcpName=MCP_SERVER)]
        rules += [_rule("allow", 901, toolName=_READING_TOOLS)] if may_read_files else []
        policy = self.run_file("heartbeat.toml", "\n".join(rules))
        options = [f"--policy={policy}", f"--allowed-mcp-server-names={MCP_SERVER}"]
        if self.turn.cwd != self.turn.config.workspace:
            options.append(f"--include-directories={self.turn.cwd}")
        return self._launch("--approval-mode", "default", *options)

    def _launch(self, *options: str) -> Launch:
        """No option defines an MCP server, so it goes in the workspace's settings, which name only variables."""
        workspace = self.turn.config.workspace
        settings = workspace / ".gemini" / "settings.json"
        try:
            edits.edit(settings, lambda saved: jsonc.put(saved, ["mcpServers", MCP_SERVER], _SERVER))
        except ValueError as error:
            raise Invalid(f"Cannot add Postbell's MCP server to {settings}: {error}. Correct it.") from None
        argv = [self.program, *_HEADLESS, *model_option(self.turn.config.model, "google"), *options]
        return Launch(argv, _ENV, cwd=workspace)


def _mode(bypass_permissions: bool) -> list[str]:
    if bypass_permissions:
        return ["--approval-mode", "yolo"]
    # Unlike --policy, this option adds to the user's own policies.
    return ["--approval-mode", "auto_edit", f"--admin-policy={Path(__file__).with_name('gemini-policy.toml')}"]


def _rule(decision: str, priority: int, **conditions: object) -> str:
    keys = {**conditions, "decision": decision, "priority": priority}
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
