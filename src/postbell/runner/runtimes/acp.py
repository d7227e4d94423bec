"""Any agent that speaks the Agent Client Protocol, through the client in `runner/acp/`."""

import os
import sys

import msgspec

from postbell.runner.acp.plan import CANCEL_SECS, Allowance, Plan
from postbell.runner.child import find_program
from postbell.runner.runtimes.base import Launch
from postbell.runner.runtimes.stream import Event, Stream, added, at, text, tokens, usd, whole
from postbell.runner.runtimes.vendor import MCP_SERVER, Vendor
from postbell.wire.base import clip, storable
from postbell.wire.runs import Usage

_AUTH_REQUIRED = -32000
_CUT_SHORT = {
    "max_tokens": "It stopped at its limit on tokens.",
    "max_turn_requests": "It reached its maximum number of turns.",
    "refusal": "Its model refused to go on.",
    "cancelled": "It cancelled the turn.",
}


class AcpStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.counts_session = False
        """Its tokens are the whole session's, as its cost always is."""
        self._steps = Usage()

    def _take(self, event: Event) -> None:
        match event.get("type"):
            case "session":
                self.conversation = text(event, "id") or None
            case "text":
                self._last_text = text(event, "text")
            case "tool":
                self._acted = True
            case "refused":
                self.refusals = storable(
                    f"It was refused {clip(text(event, 'title'), 100)}. For a main turn, allow that in the agent's own "
                    "settings, or set bypass_permissions = true under [main] in its agent.toml."
                )
            case "note":
                self.refusals = self.refusals or storable(text(event, "text"))
            case "usage" | "result":
                self._take_usage(event)
                self._error = self._error or _CUT_SHORT.get(text(event, "stop_reason"), "")
            case "error":
                code = whole(event, "code") or 0
                self._error = text(event, "message") or "The ACP agent failed."
                self.code = "authentication_required" if event.get("code") == _AUTH_REQUIRED else ""
                # Some give the provider's status as the code, with 500 for any error that had none.
                self.status = code if 400 <= code < 600 and code != 500 else None
            case "end":
                self.finished = True

    def _take_usage(self, event: Event) -> None:
        """Agents count tokens by the session, by the turn or by the model call. The widest count is the best."""
        self._steps = added(self._steps, _counted(event.get("step")))
        self.counts_session |= event.get("session") is not None
        if self.counts_session:
            counted = _counted(event["session"]) if event.get("session") else self.usage
        else:
            counted = max(self._steps, _counted(event.get("usage")), key=lambda usage: usage.input_tokens)
        cost = usd(event, "cost", "amount") if at(event, "cost", "currency") == "USD" else None
        self.usage = Usage(counted.input_tokens, counted.output_tokens, self.usage.cost_usd if cost is None else cost)


def _counted(usage: object) -> Usage:
    written = tokens(usage, "outputTokens", "output_tokens")
    # Only the total is sure to include cached input.
    return Usage(max(tokens(usage, "inputTokens", "input_tokens"), tokens(usage, "totalTokens") - written), written)


class Acp(Vendor):
    name = "acp"
    reader = AcpStream
    stream: AcpStream

    @property
    def sign_in(self) -> str:  # type: ignore[override]
        return (self.settings.command or [self.name])[0]

    def main_turn(self, conversation: str | None) -> Launch:
        return self._launch("anything" if self.settings.bypass_permissions else "edit", conversation)

    def heartbeat(self, may_read_files: bool) -> Launch:
        return self._launch("read" if may_read_files else "mail")

    def spent(self, now: Usage, before: Usage) -> Usage:
        read, written, cost = now.input_tokens, now.output_tokens, now.cost_usd
        if self.stream.counts_session and read >= before.input_tokens and written >= before.output_tokens:
            read, written = read - before.input_tokens, written - before.output_tokens
        if cost is not None and before.cost_usd is not None and cost >= before.cost_usd:
            cost = round(cost - before.cost_usd, 9)
        return Usage(read, written, cost)

    def _launch(self, allowance: Allowance, conversation: str | None = None) -> Launch:
        turn, (name, *words) = self.turn, self.settings.command or [""]
        program = find_program(name, turn.config.workspace, turn.env.get("PATH") or os.defpath)
        plan = Plan(
            command=[program, *words],
            server=MCP_SERVER,
            mcp_url=self.mcp_url,
            allowance=allowance,
            conversation=conversation,
            model=turn.config.model,
        )
        file = self.run_file("acp.json", msgspec.json.encode(plan).decode())
        return Launch([sys.executable, "-P", "-m", "postbell.runner.acp", str(file)], notice_secs=CANCEL_SECS + 0.2)
