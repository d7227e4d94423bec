"""opencode, as `opencode run`."""

import json

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.providers import provider_of
from postbell.runner.runtimes.stream import Event, Stream, added, at, text, tokens, usd
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor, model_option
from postbell.wire.base import clip
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage

_HEADLESS = ("run", "--format", "json")
_HEARTBEAT_AGENT = "postbell-heartbeat"


class OpencodeStream(Stream):
    """It has no closing event: usage is the sum of the steps."""

    def _take(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "step_start":
            self.conversation = self.conversation or text(event, "sessionID") or None
        elif kind == "text":
            self._last_text = text(event, "part", "text").strip() or self._last_text
        elif kind == "step_finish":
            counts = at(event, "part", "tokens")
            read = tokens(counts, "input") + tokens(at(counts, "cache"), "read", "write")
            self.usage = added(
                self.usage, Usage(read, tokens(counts, "output", "reasoning"), usd(event, "part", "cost"))
            )
        elif kind == "error":
            self._error = text(event, "error", "data", "message") or text(event, "error", "name") or "opencode failed."


class Opencode(Vendor):
    name = "opencode"
    reader = OpencodeStream

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return Launch([cls.name, *_HEADLESS, *model_option(_qualified(model)), *_auto(bypass_permissions)])

    def main_turn(self, conversation: str | None) -> Launch:
        session = ["--session", conversation] if conversation else [f"--title={self.turn.config.name} (Postbell)"]
        settings = {"permission": {f"{MCP_SERVER}_*": "allow"}}
        return self._launch(settings, *_auto(self.settings.bypass_permissions), *session, *self.settings.args)

    def heartbeat(self, may_read_files: bool) -> Launch:
        allowed = [f"{MCP_SERVER}_*", *(("read", "glob", "grep", "list") if may_read_files else ())]
        agent = {"mode": "primary", "permission": {"*": "deny"} | dict.fromkeys(allowed, "allow")}
        title = f"--title={self.turn.config.name} (Postbell heartbeat)"
        return self._launch({"agent": {_HEARTBEAT_AGENT: agent}}, "--agent", _HEARTBEAT_AGENT, title)

    def _launch(self, settings: dict[str, object], *options: str) -> Launch:
        headers = {"Authorization": "Bearer {env:POSTBELL_TOKEN}"}
        server = {"type": "remote", "url": self.mcp_url, "headers": headers, "oauth": False, "enabled": True}
        content = json.dumps({"mcp": {MCP_SERVER: server}, **settings})
        model = model_option(_qualified(self.turn.config.model))
        argv = [self.program, *_HEADLESS, f"--dir={self.turn.cwd}", *model, *options]
        return Launch(argv, {"OPENCODE_CONFIG_CONTENT": content})


def _qualified(model: str | None) -> str | None:
    if model is None or "/" in model:
        return model
    if (provider := provider_of(model)) is None:
        raise Invalid(
            f"opencode needs to know who serves {clip(model, 80)}. "
            "Name the model as `provider/model`, the way `opencode models` lists it."
        )
    return f"{'moonshotai' if provider == 'moonshot' else provider}/{model}"


def _auto(bypass_permissions: bool) -> list[str]:
    return ["--auto"] if bypass_permissions else []
