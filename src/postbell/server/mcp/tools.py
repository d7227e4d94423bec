"""The tools: each is a hub operation under its CLI verb. This module knows nothing of the protocol."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from postbell.hub import attachments, deliveries, directing, inbox, jobs, reports, resume, sending, sessions
from postbell.hub.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.operation import Operation
from postbell.server.mcp import views
from postbell.wire import mail
from postbell.wire.base import MAX_BODY_BYTES, Count, Id, Input, Nothing, Ref, clip, parse
from postbell.wire.errors import Invalid, NotFound
from postbell.wire.jobs import JobQuery, Summarise

_LIST_ITEMS = 20
_MAX_LIST_ITEMS = 100


class _Files(Input, frozen=True):
    files: Annotated[dict[str, Annotated[str, Meta(max_length=MAX_BODY_BYTES)]], Meta(max_length=20)]


class _Show(Input, frozen=True):
    offset: Count = 0
    attachment: Id | None = None


@dataclass(frozen=True)
class Call:
    """One call of a tool. `key` is the request's Idempotency-Key."""

    hub: Hub
    caller: Caller
    key: str | None
    tool: "Tool"
    id: str | None
    fields: dict[str, Any]

    async def run(self, *args: object) -> Any:
        return await self.hub.call_once(self.key, self.caller, self.tool.operation, *args)

    def request(self, **more: object) -> Any:
        # Lax, because models often send a number as text.
        return parse(self.tool.request, self.fields | more, strict=False)


async def _plain(call: Call) -> object:
    request = call.request()
    return await call.run(*filter(None, [call.id]), *([] if isinstance(request, Nothing) else [request]))


async def _list(call: Call) -> object:
    limit = call.request().limit if "limit" in call.fields else _LIST_ITEMS
    return await call.run(call.request(limit=min(limit, _MAX_LIST_ITEMS)))


async def _show(call: Call) -> object:
    request, message = call.request(), await call.run(call.id)
    if request.attachment is None:
        return views.message_page(message, request.offset)
    files = [*message.attachments, *(file for delivery in message.deliveries for file in delivery.attachments)]
    found = next((file for file in files if request.attachment in (file.id, file.name)), None)
    if found is None:
        raise NotFound(f"{message.id} has no attachment {request.attachment!r}. Show the message to see its files.")
    return views.attachment_page(*await call.hub.call(call.caller, attachments.download, found.id), request.offset)


async def _job_check(call: Call) -> object:
    if call.id is None:
        return await _list(call)
    job = await call.hub.call(call.caller, jobs.show_job, call.id)
    return msgspec.structs.replace(job, output_tail=job.output_tail[-views.PAGE_CHARS :])


async def _send(call: Call) -> object:
    return await call.run(await _with_files(call, reply_to=call.id))


async def _done(call: Call) -> object:
    return await call.run(call.id, await _with_files(call))


async def _with_files(call: Call, **more: object) -> Any:
    """The request, with its `files` stored as attachments once all else in it has proved valid."""
    files = parse(_Files, {"files": call.fields.pop("files", {})}).files
    request = call.request(**more)
    for name in files:
        attachments.checked_name(name)
    ids = [*request.attachments]
    for number, (name, text) in enumerate(files.items()):
        key = call.key and f"file {number} of {call.key}"[:255]
        stored = await call.hub.call_once(key, call.caller, attachments.attach, name, text.encode(errors="replace"))
        ids.append(stored.id)
    return msgspec.structs.replace(request, attachments=ids)


@dataclass(frozen=True)
class Tool:
    """`arguments` are `id`, `files` and fields of `request`, with a ! on those that are required."""

    name: str
    operation: Operation[Any, Any]
    request: type[Input]
    arguments: str
    description: str
    perform: Callable[[Call], Awaitable[object]] = _plain

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        """Types alone. Every turn of every agent pays for these bytes, and the hub checks the limits anyway."""
        known = msgspec.json.schema(self.request)["$defs"][self.request.__name__]["properties"]
        known |= {"id": {"type": "string"}, "files": {"type": "object", "additionalProperties": {"type": "string"}}}
        words = self.arguments.split()
        schema = {"type": "object", "properties": {word.rstrip("!"): _bare(known[word.rstrip("!")]) for word in words}}
        required = [word[:-1] for word in words if word.endswith("!")]
        return schema | ({"required": required} if required else {})


def _bare(schema: dict[str, Any]) -> dict[str, Any]:
    schema = next(option for option in schema.get("anyOf", [schema]) if option.get("type") != "null")
    bare = {"type": schema.get("type", "string")}
    bare |= {key: schema[key] for key in ("enum", "additionalProperties") if key in schema}
    return bare | ({"items": _bare(schema["items"])} if "items" in schema else {})


_FILES = "files maps file names to their text."

# fmt: off
TOOLS = {tool.name: tool for tool in (
    Tool("whoami", sessions.whoami, Nothing, "", "Who you are and what this session may do."),
    Tool("resume", resume.resume, Nothing, "", "Your claimed, pending, blocked and delegated work, with next steps."),
    Tool("inbox", inbox.inbox, mail.InboxQuery, "state limit cursor", "Your open mail, most urgent first.", _list),
    Tool("sent", inbox.sent, mail.MessageQuery, "limit cursor", "Mail you sent, and its state.", _list),
    Tool("search", inbox.search, mail.MessageQuery, "q! limit cursor", "Find your mail by its words.", _list),
    Tool("show", inbox.show, _Show, "id! offset attachment",
         "Read a message, or its attachment by name. Long text continues at next_offset.", _show),
    Tool("send", sending.send, mail.Send, "to! subject! body kind priority due after expect files notify",
         f"Send a task (default) or note. due: RFC 3339. after: ids to wait for. expect: files owed back. {_FILES}",
         _send),
    Tool("reply", sending.send, mail.Send, "id! body! files", "Answer a message with a note. It stays open.", _send),
    Tool("claim", deliveries.claim, mail.Claim, "id! lease_seconds estimate_seconds", "Take a message to work on."),
    Tool("progress", deliveries.progress, mail.Progress, "id! note!", "Record the next step and renew the claim."),
    Tool("block", deliveries.block, mail.Block, "id! reason! on", "Wait. on: ids of messages or jobs to wait for."),
    Tool("done", deliveries.done, mail.Done, "id! summary files attachments attempt",
         f"Close finished work. A task needs a summary, and each file it expects. {_FILES}", _done),
    Tool("fail", deliveries.fail, mail.Fail, "id! reason!", "Close work that you cannot or will not do."),
    Tool("cancel", directing.cancel, mail.Direct, "id! recipient reason", "Withdraw a message you sent."),
    Tool("reassign", directing.reassign, mail.Reassign, "id! to! recipient reason", "Move a task you sent."),
    Tool("reopen", directing.reopen, mail.Direct, "id! recipient reason", "Reopen a closed message you sent."),
    Tool("job_check", jobs.list_jobs, JobQuery, "id status summary_state cursor",
         "List your background jobs, or give an id for one job and its output.", _job_check),
    Tool("job_summary", jobs.summarise_job, Summarise, "id! message!", "Say what an ended job's result means."),
    Tool("report", reports.report, mail.Report, "key! text!",
         "Tell the main session of a finding. Use the same short key each time for the same finding."),
)}
# fmt: on


def offered(caller: Caller) -> list[Tool]:
    return [tool for tool in TOOLS.values() if tool.operation.capability in caller.capabilities]


async def call_tool(hub: Hub, caller: Caller, key: str | None, name: str, arguments: dict[str, Any]) -> str:
    if (tool := TOOLS.get(name)) is None:
        names = ", ".join(tool.name for tool in offered(caller))
        raise NotFound(f"There is no tool {clip(name, 80)!r}. The tools are: {names}.", "unknown_tool")
    # Some models fill in every argument, and send an empty one for each that they do not mean.
    fields = {field: value for field, value in arguments.items() if value not in (None, "")}
    target = fields.get("id")
    # Before the arguments are checked: a hidden tool is refused and audited however badly it was called.
    named = [target] if isinstance(target, str) and target.isprintable() and len(target) <= 64 else []
    await hub.permit(caller, tool.operation, named)
    _check(tool, fields)
    target = parse(Ref, {"id": fields.pop("id")}).id if "id" in fields else None
    answer = views.as_text(await tool.perform(Call(hub, caller, key, tool, target, fields)))
    return answer if tool.operation.writes or name == "whoami" else views.DATA + answer


def _check(tool: Tool, fields: dict[str, Any]) -> None:
    known = tool.schema["properties"]
    for field, value in fields.items():
        if field not in known:
            choices = ", ".join(known) or "none"
            raise Invalid(f"{tool.name} has no argument `{clip(field, 80)}`. Its arguments are: {choices}.")
        if known[field]["type"] == "array" and isinstance(value, str):
            fields[field] = [name.strip() for name in value.split(",")] if field == "to" else [value]
    if missing := [field for field in tool.schema.get("required", ()) if field not in fields]:
        raise Invalid(f"{tool.name} needs `{'` and `'.join(missing)}`. Add it and call again.")
