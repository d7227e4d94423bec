"""What an operation is: a function of one Act, guarded by one capability, run in one transaction."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import msgspec

from postbell.hub import chain
from postbell.hub.capabilities import THE_HUB, Caller, Capability
from postbell.hub.settings import Settings
from postbell.hub.signals import AUDIT, member_topic
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import Transaction

P = ParamSpec("P")
R = TypeVar("R")

_encode = msgspec.json.Encoder().encode


def to_json(value: object) -> str:
    return _encode(value).decode()


@dataclass(slots=True)
class Act:
    """One caller doing one thing at one moment. All of it commits, with its audit events, or none does."""

    tx: Transaction
    now: float
    caller: Caller
    settings: Settings
    audit_key: bytes

    def by(self, caller: Caller) -> "Act":
        return replace(self, caller=caller)

    def by_hub(self) -> "Act":
        return self.by(THE_HUB)

    def record(
        self,
        action: str,
        about: MessageRow | DeliveryRow | None = None,
        *,
        recipient: str | None = None,
        seals: Sequence[chain.Seal] = (),
        **detail: Any,
    ) -> int:
        """Append an audit event, and return its seq. `recipient` is the member that it was done to."""
        caller = self.caller
        who = (caller.member, caller.session, caller.kind, caller.opened_by)
        message = None if about is None else getattr(about, "message", None) or getattr(about, "id", None)
        what = (message, None if about is None else about.seq, recipient or getattr(about, "recipient", None))
        given = {name: value for name, value in detail.items() if value is not None}
        self.tx.topics.add(AUDIT)
        return chain.append(self.tx, self.audit_key, self.now, action, *who, *what, to_json(given), to_json(seals))

    def touch(self, *members: str) -> None:
        """After the commit, wake whatever waits on these members' work."""
        self.tx.topics.update(map(member_topic, members))


@dataclass(frozen=True)
class Operation(Generic[P, R]):
    """Run it with `Hub.call`. If its first argument is named `message_id`, a refusal is filed under that message."""

    run: Callable[Concatenate[Act, P], R]
    name: str
    capability: Capability
    writes: bool
    quick: bool = False
    """A read of a few indexed rows, which may run on the event loop."""
    routine: bool = False
    """A renewal or a step of a wait: safe to repeat, so it is neither rate-limited nor kept for replay."""
    secret: bool = False
    """Its answer holds a token."""

    @functools.cached_property
    def answer(self) -> Any:
        return typing.get_type_hints(self.run)["return"]

    @functools.cached_property
    def names_message(self) -> bool:
        return [*inspect.signature(self.run).parameters][1:2] == ["message_id"]


class _Declare:
    def __init__(self, capability: Capability, name: str | None, **traits: bool) -> None:
        self._capability, self._name, self._traits = capability, name, traits

    def __call__(self, run: Callable[Concatenate[Act, P], R]) -> Operation[P, R]:
        return Operation(run, self._name or run.__name__, self._capability, **self._traits)


def reads(capability: Capability, *, name: str | None = None, quick: bool = False) -> _Declare:
    return _Declare(capability, name, writes=False, quick=quick)


def writes(capability: Capability, *, name: str | None = None, routine: bool = False, secret: bool = False) -> _Declare:
    return _Declare(capability, name, writes=True, routine=routine, secret=secret)
