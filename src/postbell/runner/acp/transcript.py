"""An agent's messages, passed to the runner as JSON lines that `runtimes/acp.py` reads."""

import json

from postbell.runner.runtimes.stream import Event, at, text
from postbell.wire.base import clip

_MOST_HELD_CHARS = 65_536


class Transcript:
    """Reads messages as they were sent: the SDK's models drop the fields in which today's agents give their usage."""

    def __init__(self) -> None:
        self._calls: dict[str, Event] = {}
        self._words = ""

    def say(self, kind: str, /, **fields: object) -> None:
        # Text comes in scraps. Joined, it can be read in the log, and a secret in it can be recognised.
        words, self._words = self._words, ""
        for event in [{"type": "text", "text": words}] * bool(words) + [{"type": kind, **fields}]:
            print(json.dumps(event), flush=True)

    def take(self, update: object) -> Event | None:
        """Returns the tool call that this update is about, if any."""
        kind = text(update, "sessionUpdate")
        if kind == "agent_message_chunk":
            self._words = (self._words + text(update, "content", "text"))[:_MOST_HELD_CHARS]
        if step := at(update, "_meta", "usage"):
            self.say("usage", step=step)
        if kind == "usage_update" and (at(update, "cumulativeUsage") or at(update, "cost")):
            self.say("usage", session=at(update, "cumulativeUsage"), cost=at(update, "cost"))
        if kind not in ("tool_call", "tool_call_update") or not isinstance(update, dict):
            return None
        call = self.call(update)
        if "status" in update:
            self.say("tool", title=title(call), kind=call.get("kind"), status=update["status"])
        if call.get("status") in ("completed", "failed"):
            del self._calls[text(update, "toolCallId")]
        return call

    def call(self, update: Event) -> Event:
        """All that is known of a tool call: an update holds only what has changed."""
        call = self._calls.setdefault(text(update, "toolCallId"), {})
        call |= {field: value for field, value in update.items() if value is not None}
        return call


def title(call: Event) -> str:
    return clip(text(call, "title") or text(call, "name") or "a tool", 200)
