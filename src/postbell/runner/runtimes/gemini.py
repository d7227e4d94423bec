"""Gemini CLI, headless."""

import json

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.stream import Event, Stream, at, parse, text, tokens
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.base import MAX_NOTE_CHARS
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from postbell.workspace import edits

_HEADLESS = ("--output-format", "stream-json", "--skip-trust")
_READING_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
_SETTINGS = ".gemini/settings.json"
_SERVER = {"httpUrl": "${POSTBELL_URL}/mcp", "headers": {"Authorization": "Bearer ${POSTBELL_TOKEN}"}, "trust": True}


class GeminiStream(Stream):
    """It has no closing text: that is what the model wrote since its last tool call."""

    _mid_reply = False

    def _take(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "init":
            self.conversation = text(event, "session_id") or None
        elif kind == "message" and event.get("role") == "assistant":
            so_far = self._last_text if self._mid_reply else ""
            self._last_text, self._mid_reply = (so_far + text(event, "content"))[: MAX_NOTE_CHARS + 1], True
        elif kind == "tool_use":
            self._mid_reply = False
        elif kind == "error" and event.get("severity") != "warning":
            self._error = text(event, "message")
        elif kind == "result":
            stats = event.get("stats")
            self.usage = Usage(tokens(stats, "input_tokens"), tokens(stats, "output_tokens"))
            failure = text(event, "error", "message") or self._error or "The Gemini CLI turn failed."
            self._error = failure if event.get("status") == "error" else ""


class Gemini(Vendor):
    name = "gemini"
    reader = GeminiStream

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return Launch([cls.name, *_HEADLESS, *model_option(model, "google"), *_mode(bypass_permissions)])

    def main_turn(self, conversation: str | None) -> Launch:
        resume = ["--resume", conversation] if conversation else []
        return self._launch(*_mode(self.settings.bypass_permissions), *resume, *self.settings.args)

    def heartbeat(self, may_read_files: bool) -> Launch:
        # Not the `plan` mode: headless, the model may leave it, and then everything is approved.
        rules = [_rule("deny", 900, toolName="*"), _rule("allow", 901, toolName="*", mcpName=MCP_SERVER)]
        rules += [_rule("allow", 901, toolName=_READING_TOOLS)] if may_read_files else []
        policy = self.run_file("heartbeat.toml", "\n".join(rules))
        only_mail = f"--allowed-mcp-server-names={MCP_SERVER}"
        return self._launch("--approval-mode", "default", f"--policy={policy}", only_mail)

    def _launch(self, *options: str) -> Launch:
        # No option defines an MCP server, so it goes in the folder's settings, which name the token's variable only.
        edits.edit(self.turn.cwd / _SETTINGS, self._with_server)
        return Launch([self.program, *_HEADLESS, *model_option(self.turn.config.model, "google"), *options])

    def _with_server(self, saved: str) -> str:
        settings = parse(saved) if saved.strip() else {}
        if settings is not None and isinstance(servers := settings.setdefault("mcpServers", {}), dict):
            if at(servers, MCP_SERVER) == _SERVER:
                return saved
            servers[MCP_SERVER] = _SERVER
            return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
        if "${POSTBELL_TOKEN}" in saved:
            return saved
        raise Invalid(
            f"{self.turn.cwd / _SETTINGS} is not plain JSON, so Postbell leaves it alone. "
            f'Under "mcpServers", add "{MCP_SERVER}": {json.dumps(_SERVER)}.',
            "bad_workspace",
        )


def _mode(bypass_permissions: bool) -> list[str]:
    return ["--approval-mode", "yolo" if bypass_permissions else "auto_edit"]


def _rule(decision: str, priority: int, **conditions: object) -> str:
    keys = {**conditions, "decision": decision, "priority": priority}
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
