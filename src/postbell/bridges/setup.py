"""Adding, checking and removing bridges: the hub's operations, with the folder tried first, off the event loop."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from postbell.bridges import access
from postbell.bridges.backend import Broken
from postbell.hub import bridges
from postbell.hub.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.wire.base import fold_name
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck, BridgeKind
from postbell.wire.errors import Conflict, Invalid

_SHORT_PAUSE_SECS = 0.5  # Someone is waiting for the answer.


class Setup:
    """One request, with its caller and its idempotency key."""

    def __init__(self, hub: Hub, home: Path, caller: Caller, key: str | None) -> None:
        self._hub, self._home, self._caller, self._key = hub, home, caller, key
        self._keyring = access.Keyring(home)

    async def add(self, request: AddBridge) -> BridgeCheck:
        await self._hub.permit(self._caller, bridges.add_bridge)
        kind, credentials, name = request.kind, request.credentials, fold_name(request.name or request.kind)
        if (kind == "drive") != (credentials is not None):
            raise Invalid("A Drive bridge needs `credentials`, and a folder bridge takes none.")
        poll, settle = access.DEFAULT_POLL_AND_SETTLE_SECS[kind]
        request = replace(
            request,
            location=await asyncio.to_thread(access.locate, kind, request.location, self._home),
            poll_seconds=request.poll_seconds or poll,
            settle_seconds=settle if request.settle_seconds is None else request.settle_seconds,
            credentials=None,
        )
        try:
            members = await self._hub.call(self._caller, bridges.plan_bridge, request)
        except Conflict:  # Perhaps with this very request, whose first answer was lost. If not, this raises again.
            await self._hub.call_once(self._key, self._caller, bridges.add_bridge, request)
            return await self.check(name)
        if kind == "folder":
            with suppress(OSError):  # The trial says what is wrong.
                await asyncio.to_thread(Path(request.location).mkdir)
        trial = await self._try(name, kind, request.location, credentials, members)
        if credentials is not None:
            await asyncio.to_thread(self._keyring.store, name, credentials)
        try:
            return BridgeCheck(await self._hub.call_once(self._key, self._caller, bridges.add_bridge, request), *trial)
        except Invalid:
            await asyncio.to_thread(self._keyring.forget, name)
            raise

    async def check(self, name: str, credentials: dict[str, Any] | None = None) -> BridgeCheck:
        """With `credentials`, this tries those, and keeps them if they work."""
        bridge, members = await self._hub.call(self._caller, bridges.show_bridge, name)
        if credentials is not None and bridge.kind != "drive":
            raise Invalid(f"{bridge.name} is a folder bridge, which takes no credentials.")
        trial = await self._try(bridge.name, bridge.kind, bridge.location, credentials, members)
        if credentials is not None:
            await asyncio.to_thread(self._keyring.store, bridge.name, credentials)
        bridge = await self._hub.call(self._caller, bridges.restart_bridge, name, signed_in=credentials is not None)
        return BridgeCheck(bridge, *trial)

    async def remove(self, name: str) -> Bridge:
        bridge = await self._hub.call_once(self._key, self._caller, bridges.remove_bridge, name)
        if bridge.name not in await self._hub.look(bridges.revisions):  # A replayed removal spares a newer bridge.
            await asyncio.to_thread(self._keyring.forget, bridge.name)
        return bridge

    async def _try(
        self, name: str, kind: BridgeKind, location: str, credentials: dict[str, Any] | None, members: Sequence[str]
    ) -> access.Trial:
        def trial() -> access.Trial:
            document = self._keyring.load(name) if credentials is None else credentials
            with closing(
                access.open_backend(kind, location, document, self._hub.settings.drive_url, _pause)
            ) as backend:
                return access.try_folder(name, backend, members)

        try:
            return await asyncio.to_thread(trial)
        except Broken as broken:
            raise Invalid(f"{broken.problem} {broken.remedy_for(name)}", "bridge_unusable") from None


def _pause(seconds: float) -> None:
    time.sleep(min(seconds, _SHORT_PAUSE_SECS))
