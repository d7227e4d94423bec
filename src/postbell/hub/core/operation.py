"""What an operation is: a function of one Act, guarded by one capability, run in one transaction."""

import functools
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Generic, ParamSpec, TypedDict, TypeVar, Unpack

import msgspec

from postbell.hub.core import chain
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import THE_HUB, Caller, Capability
from postbell.hub.core.settings import Settings
from postbell.hub.core.signals import AUDIT, member_topic
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.transaction import Transaction
from postbell.wire.errors import Invalid

P = ParamSpec("P")
R = TypeVar("R")

Step = Callable[["Act", Any], Any]
"""One transaction of a long request. It is given the answer of the step before, and the last one's is the request's."""

_encode = msgspec.json.Encoder().encode


def to_json(value: object) -> str:
    return _encode(value).decode()


def required_text(text: str, advice: str) -> str:
    if not text.strip():
        raise Invalid(advice, "text_required")
    return text.strip()


@dataclass(slots=True)
class Act:
    """One caller doing one thing at one moment. All of it commits, with its audit events, or none does."""

    tx: Transaction
    now: float
    caller: Caller
    settings: Settings
    audit_key: bytes
    instigator: Caller | None = None
    """Whose request this is a consequence of, once another has taken over as the caller."""

    def by(self, caller: Caller) -> "Act":
        return replace(self, caller=caller, instigator=self.instigator or self.caller)

    def by_hub(self) -> "Act":
        return self.by(THE_HUB)

    def record(
        self,
        action: Action,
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
        self.tx.scratch.setdefault("touched", set()).add(what[-1])
        return chain.append(self.tx, self.audit_key, self.now, action, *who, *what, to_json(given), to_json(seals))

    def signal_change(self, *members: str) -> None:
        """After the commit, wake whatever waits on these members' work."""
        self.tx.topics.update(map(member_topic, members))
        self.tx.scratch.setdefault("touched", set()).update(members)


@dataclass(frozen=True)
class Operation(Generic[P, R]):
    """Run it with `Hub.call`."""

    run: Callable[Concatenate[Act, P], R]
    name: str
    capability: Capability
    writes: bool
    names_message: bool = False
    """Its first argument is a message's id, so a refusal is audited under that message."""
    quick: bool = False
    """A read of a few indexed rows, which may run on the event loop."""
    routine: bool = False
    """A renewal or a step of a wait: safe to repeat, so it is neither rate-limited nor kept for replay."""
    secret: bool = False
    """Its answer holds a token, or text that no erasure would find, so what is kept for replay is masked."""
    steps: Callable[..., Sequence[Step]] | None = None
    """Given the same arguments and a snapshot, cuts a request that would hold the writer too long. Empty if it would
    not. A request may stop between two steps, so each but the last must be safe to repeat."""

    @functools.cached_property
    def answer(self) -> Any:
        return typing.get_type_hints(self.run)["return"]


class _Declare:
    def __init__(self, capability: Capability, name: str | None, **traits: Any) -> None:
        self._capability, self._name, self._traits = capability, name, traits

    def __call__(self, run: Callable[Concatenate[Act, P], R]) -> Operation[P, R]:
        return Operation(run, self._name or run.__name__, self._capability, **self._traits)


class _Traits(TypedDict, total=False):
    names_message: bool
    quick: bool
    routine: bool
    secret: bool
    steps: Callable[..., Sequence[Step]]


def reads(capability: Capability, *, name: str | None = None, **traits: Unpack[_Traits]) -> _Declare:
    return _Declare(capability, name, writes=False, **traits)


def writes(capability: Capability, *, name: str | None = None, **traits: Unpack[_Traits]) -> _Declare:
    return _Declare(capability, name, writes=True, **traits)
