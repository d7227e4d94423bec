"""Erasing a message's text and files."""

from typing import Annotated

from msgspec import Meta, Struct

from postbell.wire.base import Input

ERASED = "[erased]"
"""What stands where text was."""


class Erase(Input, frozen=True):
    """The audit keeps `reason` for ever."""

    reason: Annotated[str, Meta(max_length=1000)]


class Erasure(Struct):
    """`erased` lost all their text and files, and `trimmed` only what they quoted.

    `also_in` is other mail that has its text, its files, or its words that could be a secret. It is not changed.
    `schedules` sent it, and were removed.
    `backups` are on the hub's machine, and `out_of_reach` describes the other copies that may exist.
    Until it is `purged`, the store's files may hold the old bytes, and the hub keeps trying.
    """

    id: str
    erased: list[str]
    trimmed: list[str]
    cancelled_for: list[str]
    files: int
    schedules: list[str]
    also_in: list[str]
    backups: list[str]
    out_of_reach: list[str]
    purged: bool
