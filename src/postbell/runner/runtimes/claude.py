"""Claude Code, as `claude -p`."""

import json
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.stream import Event, Stream, at, items, text, tokens, usd, whole
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.base import clip, storable
from postbell.wire.runs import Usage

_HEADLESS = ("-p", "--output-format", "stream-json", "--verbose")
# Inherited from a hub that was started inside Claude Code, it would make this one a nested session.
_ENV = {"CLAUDECODE": None}


class ClaudeStream(Stream):
    def _take(self, event: Event) -> None:
        kind = event.get("type")
        # A background task that ends begins another turn in the same process.
        if kind in ("result", "assistant", "user") or event.get("subtype") == "init":
            self.finished = kind == "result"
        if kind == "system" and event.get("subtype") == "init":
            self.conversation = text(event, "session_id") or None
            for server in items(event, "mcp_servers"):
                if text(server, "name") == MCP_SERVER and text(server, "status") != "pending":
                    self.has_mail = text(server, "status") == "connected"
        elif kind == "assistant" and not event.get("parent_tool_use_id") and not event.get("error"):
            said = "".join(text(block, "text") for block in items(event, "message", "content"))
            self._last_text, self._acted = said or self._last_text, True
        elif kind == "rate_limit_event":
            self._take_limit(event.get("rate_limit_info"))
        elif kind == "result":
            self._take_result(event)

    def _take_limit(self, limit: object) -> None:
        self.resets_at = None
        if text(limit, "status") == "rejected" and not at(limit, "isUsingOverage"):
            with suppress(ValueError, OverflowError, OSError):
                self.resets_at = datetime.fromtimestamp(seconds, UTC) if (seconds := whole(limit, "resetsAt")) else None

    def _take_result(self, event: Event) -> None:
        usage = event.get("usage")
        self.usage = Usage(
            input_tokens=tokens(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
            output_tokens=tokens(usage, "output_tokens"),
            cost_usd=usd(event, "total_cost_usd"),
        )
        self.refusals = _refusals(items(event, "permission_denials"))
        # A failed API call has the subtype "success".
        if event.get("is_error") or text(event, "subtype").startswith("error"):
            listed = "; ".join(map(text, items(event, "errors")))
            self._error = listed or text(event, "result") or text(event, "subtype") or "Claude Code failed."
            self.status, self.code = whole(event, "api_error_status"), text(event, "api_error")
        else:
            self._last_text, self._error = text(event, "result") or self._last_text, ""


def _refusals(denials: list[object]) -> str | None:
    if not (tools := [*dict.fromkeys(filter(None, (clip(text(one, "tool_name"), 60) for one in denials)))][:5]):
        return None
    command = next(filter(None, (text(one, "tool_input", "command") for one in denials)), "")
    example = f" (as for `{clip(command, 100)}`)" if command else ""
    return storable(
        f"Claude Code refused it {', '.join(tools)}{example}. To allow that, add "
        f'args = ["--allowedTools={",".join(tools)}"] or bypass_permissions = true under [main] in its agent.toml.'
    )


class Claude(Vendor):
    name = "claude"
    reader = ClaudeStream
    sign_in = "claude auth login"
    state = ("$HOME/.claude/", "$HOME/.claude.json", "$HOME/.cache/claude-cli-nodejs/", "$CLAUDE_CONFIG_DIR/")

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return Launch([cls.name, *_HEADLESS, *model_option(model, "anthropic"), *_mode(bypass_permissions)], _ENV)

    def main_turn(self, conversation: str | None) -> Launch:
        resume = ["--resume", conversation] if conversation else []
        return self._launch(*_mode(self.settings.bypass_permissions), *resume, *self.settings.args)

    def heartbeat(self, may_read_files: bool) -> Launch:
        tools = "Read,Grep,Glob" if may_read_files else ""
        return self._launch(
            *("--permission-mode", "dontAsk", f"--tools={tools}", "--strict-mcp-config", "--no-session-persistence")
        )

    def spent(self, now: Usage, before: Usage) -> Usage:
        if now.cost_usd is None or before.cost_usd is None or now.cost_usd < before.cost_usd:
            return now
        return replace(now, cost_usd=round(now.cost_usd - before.cost_usd, 9))

    def _launch(self, *options: str) -> Launch:
        headers = {"Authorization": f"Bearer {self.turn.token}"}
        # Without alwaysLoad the model sees only the tools' names, and spends a call searching for them.
        server = {"type": "http", "url": self.mcp_url, "headers": headers, "alwaysLoad": True}
        servers = self.run_file("mcp.json", json.dumps({"mcpServers": {MCP_SERVER: server}}))
        mail = [f"--mcp-config={servers}", f"--allowedTools=mcp__{MCP_SERVER}"]
        model = model_option(self.turn.config.model, "anthropic")
        return Launch([self.program, *_HEADLESS, *model, *mail, *options], _ENV)


def _mode(bypass_permissions: bool) -> list[str]:
    return ["--permission-mode", "bypassPermissions" if bypass_permissions else "acceptEdits"]
