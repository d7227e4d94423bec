"""A2A's methods. Each decodes, calls the hub and encodes; one that streams returns its events."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from enum import IntEnum
from functools import partial
from typing import Any

from postbell.hub.core.capabilities import Caller
from postbell.hub.core.signals import member_topic
from postbell.hub.work import delegation, directing
from postbell.hub.work.delegation import Delegated
from postbell.server.a2a import cards, params
from postbell.server.a2a.readings import Reader
from postbell.server.a2a.views import STATES, Json, Views, ids_of
from postbell.server.requests import AnyRequest, hub_of, while_connected
from postbell.wire.errors import Conflict
from postbell.wire.mail import Direct

Events = AsyncGenerator[Json | None, None]
"""None is a sign of life, for proxies that close a silent connection."""

_QUIET_SECS = 3
"""Under the five seconds after which httpx, and so the official client, gives up on a stream by default."""


class Code(IntEnum):
    """Each name is the `reason` that goes with the code."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    VERSION_NOT_SUPPORTED = -32009


class Refusal(Exception):
    def __init__(self, code: Code, detail: str) -> None:
        self.code, self.detail = code, detail


class Call:
    def __init__(self, request: AnyRequest, caller: Caller) -> None:
        self._request, self._hub, self._caller, self._to = request, hub_of(request), caller, cards.name_in(request)
        self._views = Views(self._hub, caller, cards.address_of(request))

    async def send(self, given: object) -> Json:
        task, wishes = await self._delegate(given)
        if not wishes.return_immediately:
            task = await while_connected(self._request, self._settled(task, wishes.history_length))
        return {"task": await self._views.task(task)}

    async def send_streaming(self, given: object) -> Events:
        task, _ = await self._delegate(given)
        return self._events(task, _needs_its_sender)

    async def subscribe(self, given: object) -> Events:
        task = await self._named(given)
        if task.closed:
            raise Refusal(Code.UNSUPPORTED_OPERATION, f"{task.id} is {task.stage}. Read it with GetTask.")
        return self._events(task, lambda task: task.closed)

    async def get(self, given: object) -> Json:
        return await self._views.task(await self._named(given))

    async def cancel(self, given: object) -> Json:
        task = await self._named(given)
        await self._hub.permit(self._caller, directing.cancel, [task.id])
        if task.closed:
            raise Refusal(Code.TASK_NOT_CANCELABLE, f"{task.id} is already {task.stage}. Nothing more is needed.")
        try:
            await self._hub.call(self._caller, directing.cancel, task.id, Direct())
        except Conflict as error:
            raise Refusal(Code.TASK_NOT_CANCELABLE, error.detail) from None
        return await self.get(given)

    async def list_tasks(self, given: object) -> Json:
        asked = params.read(params.ListTasks, given)
        wanted = params.state_named(asked.status)
        stages = [stage for stage, state in STATES.items() if state == wanted] if wanted else None
        query = delegation.Filter(
            limit=asked.page_size,
            cursor=asked.page_token or None,
            context=asked.context_id or None,
            stages=stages,
            since=asked.status_timestamp_after,
        )
        page, total = await self._hub.call(self._caller, delegation.listing, self._to, query, asked.history_length)
        tasks = [await self._views.task(task, with_artifacts=asked.include_artifacts) for task in page.items]
        return {"tasks": tasks, "nextPageToken": page.next or "", "pageSize": asked.page_size, "totalSize": total}

    async def push(self, given: object) -> Json:
        raise _no_push()

    async def extended_card(self, given: object) -> Json:
        raise Refusal(Code.UNSUPPORTED_OPERATION, "There is no extended card. Read the ordinary one with your token.")

    async def _delegate(self, given: object) -> tuple[Delegated, params.Configuration]:
        await self._hub.permit(self._caller, delegation.delegate)
        asked = params.read(params.SendMessage, given)
        wishes = asked.configuration
        if wishes.task_push_notification_config:
            raise _no_push()
        request = params.as_request(self._to, asked.message)
        return await self._hub.call(self._caller, delegation.delegate, request, wishes.history_length), wishes

    async def _named(self, given: object) -> Delegated:
        asked = params.read(params.OneTask, given)
        return await self._show(asked.id, asked.history_length)

    async def _show(self, task_id: str, history: int) -> Delegated:
        return await self._hub.call(self._caller, delegation.show, self._to, task_id, history)

    async def _settled(self, task: Delegated, history: int) -> Delegated:
        with self._hub.signals.listen([member_topic(self._caller.member)]) as listener:
            while not _needs_its_sender(task := await self._show(task.id, history)):
                await listener.wait(_QUIET_SECS)
        return task

    async def _events(self, task: Delegated, ends: Callable[[Delegated], bool]) -> Events:
        reader = Reader((self._hub, task.id))
        yield {"task": await self._views.task(task)}
        with self._hub.signals.listen([member_topic(self._caller.member)]) as listener:
            while not ends(task):
                await reader.read(partial(self._show, task.id, 0))  # Under its own token, which may have been revoked.
                while reader.unseen and not ends(task):
                    before, task = task, reader.unseen.popleft()
                    for artifact in await self._views.artifacts(task):
                        yield {"artifactUpdate": {**ids_of(task), "artifact": artifact, "lastChunk": True}}
                    changed = (before.stage, before.question, before.news) != (task.stage, task.question, task.news)
                    yield {"statusUpdate": {**ids_of(task), "status": self._views.status(task)}} if changed else None
                if not ends(task):
                    await listener.wait(_QUIET_SECS)


def _needs_its_sender(task: Delegated) -> bool:
    return task.closed or task.stage == "asking"


def _no_push() -> Refusal:
    return Refusal(
        Code.PUSH_NOTIFICATION_NOT_SUPPORTED, "The hub calls no address that a caller names. Use SubscribeToTask."
    )


METHODS: dict[str, Callable[[Call, Any], Awaitable[Json | Events]]] = {
    "SendMessage": Call.send,
    "SendStreamingMessage": Call.send_streaming,
    "GetTask": Call.get,
    "ListTasks": Call.list_tasks,
    "CancelTask": Call.cancel,
    "SubscribeToTask": Call.subscribe,
    "CreateTaskPushNotificationConfig": Call.push,
    "GetTaskPushNotificationConfig": Call.push,
    "ListTaskPushNotificationConfigs": Call.push,
    "DeleteTaskPushNotificationConfig": Call.push,
    "GetExtendedAgentCard": Call.extended_card,
}
