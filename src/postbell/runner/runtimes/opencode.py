"""opencode, as `opencode run`."""

import json
import os
import re
from collections.abc import Mapping

from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.providers import provider_of
from postbell.runner.runtimes.stream import Event, Stream, added, at, parse, text, tokens, usd, whole
from postbell.runner.runtimes.trouble import classify
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor
from postbell.wire.base import clip
from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage

# Many failures reach the stream only as "Check server logs", so those go to stderr and into the run's log.
_HEADLESS = ("run", "--format", "json", "--print-logs", "--log-level", "ERROR")
_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_RETRIED = re.compile(r'message="stream error".*?\bAI_\w*Error: ((?:\\.|[^"\\]){1,400})')
_READING_TOOLS = ("read", "glob", "grep", "list")
_HEARTBEAT_AGENT = "postbell-heartbeat"


class OpencodeStream(Stream):
    """It has no closing event: usage is the sum of the steps."""

    def _take(self, event: Event) -> None:
        kind = event.get("type")
        if kind in ("step_start", "tool_use", "step_finish"):
            self.finished = kind == "step_finish" and text(event, "part", "reason") == "stop"
        self.conversation = self.conversation or text(event, "sessionID") or None
        self._acted = self._acted or kind == "tool_use"
        if kind == "text":
            self._last_text = text(event, "part", "text").strip() or self._last_text
        elif kind == "step_finish":
            counts = at(event, "part", "tokens")
            read = tokens(counts, "input") + tokens(at(counts, "cache"), "read", "write")
            cost = usd(event, "part", "cost") or None  # It says 0 for a model that it has no price for.
            self.usage = added(self.usage, Usage(read, tokens(counts, "output", "reasoning"), cost))
        elif kind == "error":
            self._error = text(event, "error", "data", "message") or text(event, "error", "name") or "opencode failed."
            self.status = whole(event, "error", "data", "statusCode")


class Opencode(Vendor):
    name = "opencode"
    reader = OpencodeStream
    sign_in = "opencode auth login"
    state = (
        *(f"$HOME/{folder}/opencode/" for folder in (".config", ".cache", ".local/share", ".local/state")),
        *(f"$XDG_{kind}_HOME/opencode/" for kind in ("CONFIG", "CACHE", "DATA", "STATE")),
    )

    @classmethod
    def one_off(cls, model: str | None, bypass_permissions: bool) -> Launch:
        return _launch(cls.name, os.environ, model, {}, _auto(bypass_permissions))

    def main_turn(self, conversation: str | None) -> Launch:
        session = ["--session", conversation] if conversation else [f"--title={self.turn.config.name} (Postbell)"]
        options = [*_auto(self.settings.bypass_permissions), *session, *self.settings.args]
        return self._with_mail({"permission": {f"{MCP_SERVER}_*": "allow"}}, options)

    def heartbeat(self, may_read_files: bool) -> Launch:
        # opencode's own `plan` agent still has the shell. Of the rules that match a tool, the last one counts.
        allowed = [f"{MCP_SERVER}_*", *(_READING_TOOLS if may_read_files else ())]
        agent = {"mode": "primary", "permission": {"*": "deny"} | dict.fromkeys(allowed, "allow")}
        options = ["--agent", _HEARTBEAT_AGENT, f"--title={self.turn.config.name} (Postbell heartbeat)"]
        return self._with_mail({"agent": {_HEARTBEAT_AGENT: agent}}, options)

    def read_error(self, line: str) -> None:
        """It sleeps through Retry-After, for hours if asked, and only its log says so."""
        if (found := _RETRIED.search(line[:4000])) and "small=true" not in line and classify(found[1]):
            self.stall(found[1])

    def _with_mail(self, settings: Event, options: list[str]) -> Launch:
        headers = {"Authorization": "Bearer {env:POSTBELL_TOKEN}"}
        server = {"type": "remote", "url": self.mcp_url, "headers": headers, "oauth": False, "enabled": True}
        settings = {"mcp": {MCP_SERVER: server}, **settings}
        options = [f"--dir={self.turn.cwd}", *options]
        return _launch(self.program, self.turn.env, self.turn.config.model, settings, options)


def _launch(program: str, env: Mapping[str, str], model: str | None, settings: Event, options: list[str]) -> Launch:
    if model:
        provider, name = _served_by(model)
        # opencode refuses a model that its catalogue lacks. Declaring one that it has changes nothing.
        settings = {"provider": {provider: {"models": {name: {}}}}, **settings}
        options = [f"--model={provider}/{name}", *options]
    theirs = parse(env.get(_SETTINGS) or "{}")
    if theirs is None:
        raise Invalid(f"{_SETTINGS} is not a plain JSON object, so Postbell cannot add to it. Correct it or unset it.")
    return Launch([program, *_HEADLESS, *options], {_SETTINGS: json.dumps(_merged(theirs, settings))})


def _served_by(model: str) -> tuple[str, str]:
    provider, slash, name = model.partition("/")
    if slash:
        return provider, name
    if (maker := provider_of(model)) is None:
        raise Invalid(
            f"opencode needs to know who serves {clip(model, 80)}. "
            "Name the model as `provider/model`, the way `opencode models` lists it."
        )
    return "moonshotai" if maker == "moonshot" else maker, model


def _merged(theirs: object, ours: object) -> object:
    if not isinstance(theirs, dict) or not isinstance(ours, dict):
        return ours
    return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}


def _auto(bypass_permissions: bool) -> list[str]:
    return ["--auto"] if bypass_permissions else []
