"""All that the built-in loop can do. A tool is a struct: its arguments, with its description as the docstring."""

import inspect
import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from postbell.client import Client
from postbell.runner.heartbeat.checks import run_check
from postbell.runner.heartbeat.dialects import Function
from postbell.runner.heartbeat.watched import Watched
from postbell.runner.redaction import inherited
from postbell.wire.base import MAX_NOTE_CHARS, Count, Cursor, Id, clip, explain, storable
from postbell.wire.errors import Forbidden, Invalid, NotFound, PostbellError
from postbell.wire.jobs import JobQuery
from postbell.wire.mail import InboxQuery
from postbell.workspace.config import HeartbeatConfig
from postbell.workspace.quoting import TOKEN

_PAGE = 20
_BODY_CHARS = 4000


class Tool(Struct):
    name: ClassVar[str]

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        raise NotImplementedError


class Inbox(Tool):
    """List this agent's open mail."""

    name = "inbox"
    cursor: Cursor = ""

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        page = box.client.inbox(InboxQuery(limit=_PAGE, cursor=self.cursor or None))
        fields = ("id", "sender", "kind", "state", "priority", "subject", "created_at", "due")
        return {"mail": [_pick(item, *fields) for item in page.items], "next_cursor": page.next}


class Show(Tool):
    """Read one message. A long body continues at next_offset."""

    name = "show"
    id: Id
    offset: Count = 0

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        message = box.client.show(self.id)
        end = self.offset + _BODY_CHARS
        return _pick(message, "id", "sender", "kind", "subject", "created_at", "due") | {
            "states": {delivery.to: delivery.state for delivery in message.deliveries},
            "body": message.body[self.offset : end],
            "next_offset": end if end < len(message.body) else None,
        }


class JobCheck(Tool):
    """List this agent's background jobs, or give an id for one job and the end of its output."""

    name = "job_check"
    id: str = ""

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        fields = ("id", "summary", "status", "stalled", "exit_code", "progress", "summary_state", "started_at")
        if not self.id:
            return {"jobs": [_pick(job, *fields) for job in box.client.jobs.list(JobQuery(limit=_PAGE)).items]}
        job = box.client.jobs.show(self.id)
        return _pick(job, *fields, "duration_secs", "note", "last_text") | {"output": job.output_tail[-_BODY_CHARS:]}


class JobSummary(Tool):
    """Say what an ended job's result means, if its summary_state is pending."""

    name = "job_summary"
    id: Id
    message: str

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        summarised = box.client.jobs.summarise(self.id, _fit(self.message))
        box.actions.append(f"Summarised job {summarised.job}.")
        return _pick(summarised, "job", "to", "summary_state")


class Report(Tool):
    """Tell the main session something it must know or do. Use one short key per finding, the same in every cycle.

    Keep the same text until the facts change. Set urgent only if it cannot wait: that may wake a person.
    """

    name = "report"
    key: str
    text: str
    urgent: bool = False

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        key = clip(_fit(self.key), 200)
        reported = box.client.report(key, _fit(self.text), urgent=self.urgent)
        box.has_reported = True
        said = clip(_fit(self.text), 200)  # The next tick can repeat these words only if it is shown them.
        box.actions.append(f"Reported {key!r} (note {reported.id}, count {reported.count}): {said!r}.")
        return _pick(reported, "id", "count")


class ListFiles(Tool):
    """List a watched folder, newest first."""

    name = "list_files"
    path: str

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        return box.watched.listing(self.path)


class ReadFile(Tool):
    """Read a watched file. A long one continues at next_offset."""

    name = "read_file"
    path: str
    offset: Count = 0

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        return box.watched.read(self.path, self.offset)


class TailFile(Tool):
    """Read the last lines of a watched file."""

    name = "tail_file"
    path: str
    lines: Annotated[int, Meta(ge=1)] = 40

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        return box.watched.tail(self.path, self.lines)


class RunCheck(Tool):
    """Run one of the configured checks and read its output."""

    name = "run_check"
    check: str

    def run(self, box: "Toolbox") -> Mapping[str, Any]:
        return run_check(box.beat, self.check)


class Toolbox:
    """The tools of one tick. `actions` is what they really did, whatever the model says that it did."""

    def __init__(self, beat: HeartbeatConfig, client: Client) -> None:
        self.beat = beat
        self.client = client
        self.watched = Watched(beat.workdir, beat.watch)
        self.actions: list[str] = []
        self.has_reported = False
        kinds: list[type[Tool]] = [Inbox, Show, JobCheck, JobSummary, Report]
        kinds += [ListFiles, ReadFile, TailFile] if beat.watch else []
        kinds += [RunCheck] if beat.checks else []
        self._kinds = {kind.name: kind for kind in kinds if beat.enable_tools}

    def schemas(self) -> list[dict[str, Any]]:
        return [{"type": "function", "function": self._describe(kind)} for kind in self._kinds.values()]

    def parse(self, call: Function) -> Tool:
        if (kind := self._kinds.get(call.name)) is None:
            raise _malformed(call, "No such tool was offered.")
        try:
            given = call.arguments or {}
            fields = msgspec.json.decode(given, type=dict[str, Any]) if isinstance(given, str) else given
            # Models often send null for what they leave out, and numbers as text.
            return msgspec.convert(
                {key: value for key, value in fields.items() if value is not None}, kind, strict=False
            )
        except msgspec.ValidationError as error:
            raise _malformed(
                call, explain(kind, str(error)).rpartition(". ")[0] or "Its arguments do not fit"
            ) from None
        except (msgspec.DecodeError, RecursionError):
            raise _malformed(call, "Its arguments are not JSON") from None

    def run(self, tool: Tool) -> str:
        """The answer, as JSON so that nothing read can pass for anything but data. A refusal is an answer too."""
        try:
            answer = tool.run(self)
        except PostbellError as error:
            if not isinstance(error, Invalid | Forbidden | NotFound) and error.status != 409:
                raise
            answer = {"error": error.detail}
        text = json.dumps(msgspec.to_builtins(answer), ensure_ascii=False)
        # In JSON, a token at the start of a line follows the letter of "\n", which would hide it from the pattern.
        return storable("\\n".join(TOKEN.sub("[token removed]", line) for line in text.split("\\n")))

    def _describe(self, kind: type[Tool]) -> dict[str, Any]:
        schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
        properties = {name: {"type": field["type"]} for name, field in schema["properties"].items()}
        if "path" in properties:
            properties["path"]["description"] = f"In or under: {', '.join(self.watched.names)}"
        if "check" in properties:
            properties["check"]["enum"] = list(self.beat.checks)
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        return {"name": kind.name, "description": inspect.getdoc(kind), "parameters": parameters}


def _pick(source: Struct, *fields: str) -> dict[str, Any]:
    return {field: value for field in fields if (value := getattr(source, field)) is not None}


def _fit(text: str) -> str:
    return clip(inherited().redact(text), MAX_NOTE_CHARS)


def _malformed(call: Function, flaw: str) -> Invalid:
    return Invalid(
        f"The model made a malformed call to {clip(repr(call.name), 80)}. {flaw.rstrip('.')}. "
        "If this keeps happening, choose a model that handles tools, or set `enable_tools = false`."
    )
