"""The hub as a bridge's thread sees it: blocking calls, made through the bridge's own session."""

import asyncio
import threading
from typing import ParamSpec, TypeVar

from postbell.hub import bridges, bridges_intake, bridges_mirror
from postbell.hub.bridges_types import Batch, Letter, Mailbox, Memory, News, Seen
from postbell.hub.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.operation import Operation

P = ParamSpec("P")
R = TypeVar("R")


class Stopped(BaseException):
    """The bridge was told to stop. No handler of failures is to take this for one."""


class Link:
    def __init__(self, hub: Hub, caller: Caller, loop: asyncio.AbstractEventLoop) -> None:
        self._hub, self._caller, self._loop = hub, caller, loop
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise Stopped

    def now(self) -> float:
        return self._hub.clock()

    def memory(self) -> Memory:
        return self._call(bridges_intake.memory)

    def entries(self, file: str, keys: list[str]) -> list[Seen]:
        return self._call(bridges_intake.entries, file, keys)

    def record(self, batch: Batch) -> None:
        self._call(bridges_intake.record, batch)

    def news(self, since: int | None) -> News:
        return self._call(bridges_mirror.news, since)

    def mailbox(self, member: str, mirrored: list[str]) -> Mailbox:
        return self._call(bridges_mirror.mailbox, member, mirrored)

    def letter(self, member: str, message_id: str) -> Letter | None:
        return self._call(bridges_mirror.letter, member, message_id)

    def report_health(self, problem: str | None, remedy: str | None) -> None:
        self._call(bridges.report_health, problem, remedy)

    def _call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.pause(0)
        call = self._hub.call(self._caller, operation, *args, **kwargs)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()
