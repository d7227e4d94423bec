"""The hub as a bridge's thread sees it: blocking calls, made through the bridge's own session."""

import asyncio
import threading
from typing import ParamSpec, TypeVar

from postbell.hub.core.capabilities import Caller
from postbell.hub.core.operation import Operation
from postbell.hub.hub import Hub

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

    def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.pause(0)
        call = self._hub.call(self._caller, operation, *args, **kwargs)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()
