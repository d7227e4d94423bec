"""Adding, checking and removing bridges: the hub's operations, with the folder tried first, off the event loop."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from postbell.bridges import access, tree
from postbell.bridges.backend import Broken
from postbell.hub.bridges import bridges
from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck
from postbell.wire.errors import Conflict, Invalid

_SHORT_PAUSE_SECS = 0.5  # Someone is waiting for the answer.


class Setup:
    """One request, with its caller and its idempotency key."""

    def __init__(self, hub: Hub, home: Path, caller: Caller, key: str | None) -> None:
        self._hub, self._home, self._caller, self._key = hub, home, caller, key
        self._keyring = access.Keyring(home)

    async def add(self, request: AddBridge) -> BridgeCheck:
        await self._hub.permit(self._caller, bridges.add_bridge)
        kind = await asyncio.to_thread(access.kind_named, request.kind)
        credentials, name = request.credentials, request.bridge_name
        if bool(kind.credentials_from) != (credentials is not None):
            raise Invalid(f"A {request.kind} bridge {'needs' if credentials is None else 'takes no'} `credentials`.")
        request = replace(
            request,
            location=await asyncio.to_thread(kind.locate, request.location, self._home),
            poll_seconds=request.poll_seconds or kind.poll_secs,
            settle_seconds=kind.settle_secs if request.settle_seconds is None else request.settle_seconds,
            credentials=None,
        )
        try:
            members = await self._hub.call(self._caller, bridges.plan_bridge, request)
        except Conflict:  # Perhaps with this very request, whose first answer was lost. If not, this raises again.
            await self._hub.call_once(self._key, self._caller, bridges.add_bridge, request)
            return await self.check(name)
        if kind.make_root:
            with suppress(OSError):  # The trial says what is wrong.
                await asyncio.to_thread(kind.make_root, request.location)
        trial = await self._try(name, request.kind, request.location, credentials, members)
        try:
            return BridgeCheck(await self._hub.call_once(self._key, self._caller, bridges.add_bridge, request), *trial)
        except Invalid:
            await asyncio.to_thread(self._keyring.forget, name)
            raise

    async def check(self, name: str, credentials: dict[str, Any] | None = None) -> BridgeCheck:
        """With `credentials`, this tries those, and keeps them if they work."""
        bridge, members, states = await self._hub.call(self._caller, bridges.show_bridge, name)
        trial = await self._try(bridge.name, bridge.kind, bridge.location, credentials, members, states)
        bridge = await self._hub.call(self._caller, bridges.restart_bridge, name, signed_in=credentials is not None)
        return BridgeCheck(bridge, *trial)

    async def remove(self, name: str) -> Bridge:
        bridge = await self._hub.call_once(self._key, self._caller, bridges.remove_bridge, name)
        remaining = await self._hub.read_unchecked(bridges.revisions)
        if bridge.name not in remaining:  # A replayed removal spares a newer bridge.
            await asyncio.to_thread(self._keyring.forget, bridge.name)
        return bridge

    async def _try(
        self,
        name: str,
        kind_name: str,
        location: str,
        credentials: dict[str, Any] | None,
        members: Sequence[str],
        states: Sequence[str] = (),
    ) -> access.Trial:
        """Credentials that are given are kept once they have worked."""

        def trial() -> access.Trial:
            kind = access.kind_named(kind_name)
            if credentials is not None and not kind.credentials_from:
                raise Invalid(f"{name} is a {kind_name} bridge, which takes no credentials.")
            document = self._keyring.load(name) if credentials is None else credentials
            with closing(access.open_backend(kind, location, document, self._hub.settings, _pause)) as backend:
                tree.require_mounted(backend, tree.recall(states), members)
                found = access.try_folder(name, backend, members)
            if credentials is not None:
                self._keyring.store(name, credentials)
            return found

        try:
            return await asyncio.to_thread(trial)
        except Broken as broken:
            raise Invalid(f"{broken.problem} {broken.remedy_for(name)}", "bridge_unusable") from None


def _pause(seconds: float) -> None:
    time.sleep(min(seconds, _SHORT_PAUSE_SECS))
