"""A delegated task in A2A's words."""

import mimetypes
from dataclasses import dataclass
from typing import Any

from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.mail import attachments
from postbell.hub.work.delegation import Delegated, Stage, Turn
from postbell.server.downloads import MEDIA_TYPE
from postbell.wire.mail import Attachment

Json = dict[str, Any]

STATES: dict[Stage, str] = {
    "waiting": "TASK_STATE_SUBMITTED",
    "working": "TASK_STATE_WORKING",
    "asking": "TASK_STATE_INPUT_REQUIRED",
    "done": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "cancelled": "TASK_STATE_CANCELED",
}
INLINE_BYTES = 8 * 1024 * 1024


@dataclass
class Views:
    """For one answer. Files travel in it while it has `room`, and the rest as links to the API."""

    hub: Hub
    caller: Caller
    address: str
    room: int = INLINE_BYTES

    async def task(self, task: Delegated, *, with_artifacts: bool = True) -> Json:
        view: Json = {"id": task.id, "contextId": task.context, "status": self.status(task)}
        if with_artifacts:
            view["artifacts"] = await self.artifacts(task)
        if task.history:
            view["history"] = [self._message(task, turn) for turn in task.history]
        return view

    def status(self, task: Delegated) -> Json:
        moment = task.updated_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        status: Json = {"state": STATES[task.stage], "timestamp": moment}
        if task.news:
            status["message"] = self._message(task, Turn(task.question or f"{task.id}-{moment}", False, task.news, []))
        return status

    async def artifacts(self, task: Delegated) -> list[Json]:
        found = [("summary", "summary", {"text": task.summary})] if task.summary else []
        found += [(file.id, file.name, await self._file(file)) for file in task.files]
        data = [("commit", "commit", {"data": task.commit})] if task.commit else []
        return [{"artifactId": key, "name": name, "parts": [part]} for key, name, part in (*found, *data)]

    async def _file(self, file: Attachment) -> Json:
        if file.size > self.room:
            return self._link(file)
        self.room -= file.size
        _, content = await self.hub.call(self.caller, attachments.download, file.id)
        return {"raw": content, **_label(file)}

    def _link(self, file: Attachment) -> Json:
        return {"url": f"{self.address}/v1/attachments/{file.id}", **_label(file)}

    def _message(self, task: Delegated, turn: Turn) -> Json:
        text = [{"text": turn.body}] if turn.body or not turn.attachments else []
        role, parts = "ROLE_USER" if turn.own else "ROLE_AGENT", [*text, *map(self._link, turn.attachments)]
        return {"messageId": turn.id, **ids_of(task), "role": role, "parts": parts}


def ids_of(task: Delegated) -> Json:
    return {"taskId": task.id, "contextId": task.context}


def _label(file: Attachment) -> Json:
    media_type, compression = mimetypes.guess_type(file.name)
    return {"filename": file.name, "mediaType": media_type if media_type and not compression else MEDIA_TYPE}
