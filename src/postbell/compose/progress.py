"""How long maintenance says how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")

Advance = Callable[[int, int | None], None]
Meter = Callable[[str], AbstractContextManager[Advance]]

_ROWS_PER_REPORT = 1000


def unmetered(label: str) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done, total: None)


class Tally:
    """Counts the rows of several tables towards one total."""

    def __init__(self, advance: Advance, total: int) -> None:
        self._advance, self._total, self._done = advance, total, 0

    def of(self, rows: Iterable[T]) -> Iterator[T]:
        for row in rows:
            yield row
            self._done += 1
            if self._done % _ROWS_PER_REPORT == 0:
                self._advance(self._done, self._total)
        self._advance(self._done, self._total)
