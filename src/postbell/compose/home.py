"""A hub's home folder: its settings, its store, and the secrets that stay out of the store."""

import contextlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from msgspec import structs

from postbell.client.credentials import OWNER_TOKEN_FILE, URL_FILE
from postbell.files import OTHER_STORE_FILE, locked, read_text, sync_folder, write_atomically
from postbell.hub.core.settings import Settings, load_settings
from postbell.store.database import Database
from postbell.store.sqlite import SQLite
from postbell.wire.errors import Conflict, Invalid
from postbell.workspace.agents import agent_folders, recorded_agents

_MIN_KEY_CHARS = 32


def open_database(url: str) -> Database:
    """`url` is postgresql://…, sqlite:///PATH, or a plain path."""
    if url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        from postbell.store.postgres import Postgres

        return Postgres(url.replace("+psycopg", "", 1))
    return SQLite.from_url(url)


@dataclass(frozen=True)
class Home:
    path: Path
    settings: Settings

    @classmethod
    def open(cls, path: Path, database: str | None = None) -> Self:
        path = path.expanduser().absolute()
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Invalid(f"Cannot use {path} as the home: {error.strerror}. Choose another with --home.") from None
        settings = load_settings(path, os.environ)
        return cls(path, structs.replace(settings, database=database or settings.database))

    @property
    def key_file(self) -> Path:
        return self.path / "audit.key"

    def database(self) -> Database:
        return open_database(self.settings.database or str(self.path / "postbell.db"))

    def exclusive_database(self) -> Database:
        """For a hub, or maintenance in a hub's place: on SQLite, refused while another has it."""
        database = self.database()
        if isinstance(database, SQLite):
            database.take_over()
        return database

    def held(self, *, alone: bool) -> BinaryIO:
        """Hubs may share a home. A restore rewrites its token and settings, so it needs the home alone."""
        try:
            return locked(self.path / "home.lock", shared=not alone)
        except BlockingIOError:
            user = "A hub or another restore" if alone else "A restore"
            raise Conflict(
                f"{user} is using {self.path}. Try again once it has stopped, or use another --home.", "store_in_use"
            ) from None
        except OSError as error:
            raise Invalid(f"Cannot write to {self.path}: {error.strerror}. Choose another with --home.") from None

    def note_store(self, database: Database) -> None:
        """Remember a store other than the default one. Not its URL, which may hold a password."""
        if not isinstance(database, SQLite):
            write_atomically(self.path / OTHER_STORE_FILE, "a PostgreSQL database\n")
        elif database.path != (self.path / "postbell.db").resolve():
            write_atomically(self.path / OTHER_STORE_FILE, os.fsencode(f"another SQLite file\n{database.path}\n"))
        else:
            (self.path / OTHER_STORE_FILE).unlink(missing_ok=True)

    def require_named_store(self) -> None:
        """Without the hub's --database, a leftover postbell.db would be taken for the team's store."""
        if not self.settings.database and (other := self._read(self.path / OTHER_STORE_FILE)):
            kind = other.splitlines()[0]
            raise Invalid(
                f"The hub of {self.path} last served {kind}, not postbell.db. Name the store with --database, "
                "or as `database` in postbell.toml.",
                "no_store",
            )

    def audit_key(self) -> bytes | None:
        key = (self.settings.audit_key or self._read(self.key_file) or "").strip()
        if 0 < len(key) < _MIN_KEY_CHARS:
            place = "the audit_key setting (POSTBELL_AUDIT_KEY)" if self.settings.audit_key else self.key_file
            raise Invalid(f"The key in {place} is under {_MIN_KEY_CHARS} characters. Use all of it, or a longer one.")
        return key.encode() or None

    def create_audit_key(self) -> bytes:
        draft = self.path / f".audit.key.{secrets.token_hex(8)}"  # Hubs in two containers have the same PID.
        write_atomically(draft, secrets.token_hex(32) + "\n", private=True)
        with contextlib.suppress(FileExistsError):  # Another hub that shares this home got there first.
            os.link(draft, self.key_file)
        draft.unlink()
        sync_folder(self.path)
        if (key := self.audit_key()) is None:
            raise Invalid(f"{self.key_file} is empty. Put the store's key in it, or delete it.", "bad_config")
        return key

    def agents(self) -> dict[str, Path]:
        """Each agent's folder: those that `up` last ran, and any others in HOME/agents."""
        return agent_folders(self.path / "agents") | agent_folders(recorded_agents(self.path))

    def require_own_user(self) -> None:
        """What root wrote here, a hub that runs as another user could not read or replace."""
        if os.geteuid() == 0 and self.key_file.exists() and (user := self.key_file.stat().st_uid):
            raise Invalid(
                f"The hub of {self.path} runs as another user, who could not use files that root puts there. "
                f"Run this as that user: sudo -u '#{user}' postbell …",
                "wrong_user",
            )

    def owner_token(self) -> str | None:
        return self._read(self.path / OWNER_TOKEN_FILE)

    def keep_owner_token(self, token: str) -> None:
        if token != self.owner_token():
            write_atomically(self.path / OWNER_TOKEN_FILE, token + "\n", private=True)

    def keep_url(self, url: str) -> None:
        write_atomically(self.path / URL_FILE, url + "\n")

    def _read(self, path: Path) -> str | None:
        try:
            return read_text(path).strip()
        except FileNotFoundError:
            return None
