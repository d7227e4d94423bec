"""The types and errors that the hub and its clients share, a module per noun.

`wire.team` and the like import their module on first use, so that a command defines only the types that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from postbell.wire import (  # noqa: F401
        audit,
        bridges,
        channels,
        chats,
        digest,
        erasure,
        jobs,
        logins,
        members,
        plans,
        resume,
        runner_protocol,
        runs,
        team,
    )
else:

    def __getattr__(name):
        try:
            return import_module(f"{__name__}.{name}")
        except ModuleNotFoundError as error:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from error
