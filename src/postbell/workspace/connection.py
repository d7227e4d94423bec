"""A person's interactive agent, as Postbell's home records it. Its token stays there, outside every workspace."""

import hashlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from postbell.client import Client
from postbell.client.credentials import DEFAULT_URL, URL_FILE
from postbell.files import default_home, write_atomically

RUN_VARIABLES = ("POSTBELL_RUN", "POSTBELL_JOB")


class Connection(Struct):
    """Without a `url`, the hub is the one in this home, on whatever port it has now."""

    format: int
    program: str
    folder: str
    agent: str
    url: str | None
    session: str
    token: str


def connection_file(program: str, folder: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
    return default_home() / "connections" / f"{program}-{digest}.json"


def announced_file(path: Path) -> Path:
    return path.with_suffix(".announced.json")


def load(path: Path) -> Connection | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Connection)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return None


def save(path: Path, connection: Connection) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.encode(connection), private=True)


def forget(path: Path) -> None:
    path.unlink(missing_ok=True)
    announced_file(path).unlink(missing_ok=True)


def hub_url(path: Path, connection: Connection) -> str:
    recorded = path.parent.parent / URL_FILE
    return connection.url or (recorded.read_text().strip() if recorded.exists() else DEFAULT_URL)


def quick_client(url: str, token: str) -> Client:
    """A person is waiting, so a hub that does not answer at once is taken to be down."""
    return Client(url, token, timeout=2, retries=0)


def in_run() -> bool:
    """A heartbeat or a job may start in a connected folder and load its settings. It never gets this token."""
    return any(os.environ.get(name) for name in RUN_VARIABLES)
