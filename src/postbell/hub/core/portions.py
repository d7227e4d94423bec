"""How much one transaction takes on. There is one writer, so a long request is cut up to let others write between."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from postbell.hub.core.operation import Act, Operation, Step
from postbell.wire.base import Page
from postbell.wire.errors import PostbellError
from postbell.wire.mail import Send

T = TypeVar("T")

ROOM = 200
"""The weight of one transaction. A unit is about the cost of one new delivery; `benchmarks/writer.py` checks that."""
MOVE = 10
"""The weight of changing a delivery's state."""

_MESSAGE = 4
_CHARS_PER_UNIT = 300


def weight(message: Send) -> int:
    """One that has gates, or may answer questions, can move other mail, so it gets a transaction to itself."""
    if message.after or message.after_end or message.approve or message.reply_to:
        return ROOM
    return _MESSAGE + len(message.to) + len(message.body) // _CHARS_PER_UNIT


def cut(items: Sequence[T], weigh: Callable[[T], int]) -> list[list[T]]:
    """In order, and at least one part. An item that is too heavy for any part is alone in its own."""
    parts: list[list[T]] = [[]]
    room = ROOM
    for item in items:
        if (heft := weigh(item)) > room and parts[-1]:
            parts.append([])
            room = ROOM
        parts[-1].append(item)
        room -= heft
    return parts


def paged(operation: Operation[Any, Any], requests: Sequence[object]) -> list[Step]:
    """Steps that run an operation once for each request, and join the pages that it answers with."""

    def step(request: object, act: Act, so_far: Page[Any] | None) -> Page[Any]:
        return Page([*(so_far.items if so_far else ()), *operation.run(act, request).items])

    return [partial(step, request) for request in requests]


@contextmanager
def after(so_far: object) -> Iterator[None]:
    """Around a step. A refusal otherwise means that nothing happened, so this one tells of what earlier steps did."""
    try:
        yield
    except PostbellError as error:
        if not isinstance(so_far, Page):
            raise
        stands = f"This came partway through the list: what was done for its first {len(so_far.items)} stands."
        raise type(error)(f"{error.detail} {stands}", error.code) from error
