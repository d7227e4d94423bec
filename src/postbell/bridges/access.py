"""Getting at a bridge's folder: its back end, its credentials, and a trial of what they allow."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import quote

from postbell.bridges.backend import Backend, Broken, Kind, Refused, Stale
from postbell.bridges.markdown import INDEX
from postbell.bridges.tree import loose_files, member_folders
from postbell.files import write_atomically
from postbell.hub.core.settings import Settings
from postbell.wire.base import clip
from postbell.wire.bridges import BridgeKind


def kind_named(name: str) -> Kind:
    """Its module is imported on first use, so only a hub with a Drive bridge pays for Google's libraries."""
    if name not in get_args(BridgeKind):
        raise Broken(
            f"This hub knows no bridge of the kind {name!r}.", "Upgrade it, or run `postbell bridge remove NAME`."
        )
    kind: Kind = import_module(f"{__package__}.{name}").KIND
    return kind


def open_backend(
    kind: Kind, location: str, credentials: dict[str, Any] | None, settings: Settings, pause: Callable[[float], object]
) -> Backend:
    if kind.credentials_from and credentials is None:
        raise Broken(
            f"This hub has no {kind.credentials_from} credentials for the bridge.",
            "Run `postbell bridge login NAME --credentials FILE` against this hub, "
            "or copy bridges/NAME.json from another hub's home.",
        )
    return kind.open(location, credentials or {}, settings, pause)


class Keyring:
    """Credentials stay on the hub's machine, out of the database and so out of its dumps and backups."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "bridges"

    def load(self, bridge: str) -> dict[str, Any] | None:
        path = self._path(bridge)
        try:
            return dict(json.loads(path.read_bytes())["credentials"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError):
            raise Broken(f"{path} cannot be read.", "Replace it with `postbell bridge login NAME`.") from None

    def store(self, bridge: str, credentials: dict[str, Any]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        document = json.dumps({"format": 1, "credentials": credentials})
        write_atomically(self._path(bridge), document, private=True)

    def forget(self, bridge: str) -> None:
        self._path(bridge).unlink(missing_ok=True)

    def _path(self, bridge: str) -> Path:
        return self._folder / f"{quote(bridge, safe='')[:200]}.json"


class Trial(NamedTuple):
    account: str
    folders: list[str]
    warnings: list[str]


def try_folder(bridge: str, backend: Backend, members: Sequence[str]) -> Trial:
    """Make the members' folders and try writing. Only a folder that cannot be read raises: mail can still come in."""
    account = backend.connect()
    listed = list(member_folders(backend, members))
    folders = {member: file.id for file, member in listed if member}
    warnings = []
    if strays := sorted(file.name for file, member in listed if not member):
        warnings.append(
            f"These folders are named after nobody whom the bridge serves, so they are not read: {', '.join(strays)}. "
            "Rename them, or add the members with `postbell member add`."
        )
    if loose := loose_files(backend):
        warnings.append(
            f"These files are in no member's folder, so they are not read: {clip(', '.join(loose), 500)}. "
            "To send one, move it into its recipient's folder."
        )
    try:
        for member in members:
            if member not in folders:
                try:
                    folders[member] = backend.create(
                        backend.new_id(backend.root, member), backend.root, member, None
                    ).id
                except Stale:
                    warnings.append(f"Something that is not a folder is named {member}. Rename or remove it.")
        _probe(backend, next(iter(folders.values()), backend.root))
    except Refused as refusal:
        if lacking := [name for name in members if name not in folders or not _has_index(backend, folders[name])]:
            warnings.append(
                f"{refusal.problem} {refusal.remedy_for(bridge)} Or put an empty file named {INDEX}.md in the folder "
                f"of each of {', '.join(lacking)}: the bridge then writes only to that. "
                "Meanwhile dropped files still become mail, and none is lost."
            )
    return Trial(account, sorted(folders), warnings)


def _probe(backend: Backend, parent: str) -> None:
    """Only creating a file shows whether that is allowed: Drive grants it to accounts that have no quota for it."""
    name = f".postbell-check-{os.urandom(4).hex()}"
    with suppress(Stale):
        file = backend.create(backend.new_id(parent, name), parent, name, b"Postbell checked that it may write here.\n")
        with suppress(Refused):
            backend.remove(file)


def _has_index(backend: Backend, folder: str) -> bool:
    return any(file.kind == "file" and file.name.lower() == f"{INDEX}.md".lower() for file in backend.children(folder))
