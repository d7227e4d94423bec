"""Taking a backup: one snapshot of the store, and the files of the home that a new machine needs."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import tomlkit
from msgspec import Struct

from postbell.client.credentials import OWNER_TOKEN_FILE
from postbell.compose import archive
from postbell.compose.checking import Checker, rebuild
from postbell.compose.home import Home
from postbell.compose.progress import Meter, Tally, unmetered
from postbell.files import read_text
from postbell.hub.core import chain
from postbell.hub.upkeep import cluster
from postbell.store import schema, transfer
from postbell.store.database import Database
from postbell.store.sqlite import SQLite
from postbell.wire.errors import Conflict, Invalid, NotFound, Unavailable
from postbell.workspace.config import CONFIG_FILE, config_file

log = logging.getLogger("postbell")

SETTINGS_FILE = "postbell.toml"


class BackedUp(Struct):
    file: str
    size: int
    messages: int
    attachments: int
    events: int
    anchor: str


def back_up(
    home: Home,
    database: Database,
    file: Path | None = None,
    meter: Meter = unmetered,
    *,
    spare_key: bytes | None = None,
    accept_flaws: bool = False,
) -> BackedUp:
    """Safe beside a live hub. `file` may be a folder; by default it is HOME/backups."""
    require_store(database)
    path = _destination(home, database, file)
    # The file is finished after the snapshot ends, which would keep SQLite's log growing during the check.
    with ExitStack() as afterwards, transfer.reading(database) as store:
        if (revision := store.revision()) is None:
            raise _no_store("That database")
        key, taken_at = audit_key_of(home, store, spare_key), datetime.now(UTC).replace(microsecond=0)
        if not (anchor := store.value("SELECT seq || ':' || hash FROM audit_events ORDER BY seq DESC LIMIT 1")):
            raise _no_store("That database")
        _require_superseded(path, store)
        tables = schema.tables_at(revision).values()
        remedy = "No backup was written or replaced. See `postbell audit verify`"
        checker = Checker(home, key, meter, accept_flaws, remedy)
        backup = afterwards.enter_context(archive.creating(path, lambda draft: _check(draft, checker)))
        with meter("Backing up") as advance:
            tally = Tally(advance, sum(map(store.count, tables)))
            for table in tables:
                backup.add_table(table, tally.of(store.rows(table)))
            for name, content in (("audit.key", key + b"\n"), *_home_files(home)):
                backup.add_home_file(name, content)
            manifest = backup.finish(revision, taken_at, anchor)
    messages, attachments, events = (manifest.tables[name].rows for name in ("messages", "attachments", "audit_events"))
    return BackedUp(str(path), path.stat().st_size, messages, attachments, events, manifest.anchor)


def _check(draft: Path, checker: Checker) -> None:
    """Do all that a restore does before it touches its target."""
    try:
        with (
            closing(archive.Reader(draft)) as backup,
            transfer.drafting(rebuild(backup, draft.with_name("postbell.db"), checker.meter)) as store,
        ):
            checker.verify(store, backup.manifest.anchor)
    except (Invalid, Unavailable) as error:
        if error.code == "bad_config":  # A migration failed. The release that wrote the store can still restore it.
            checker.object_to(f"This release cannot migrate the backup. {error.detail}", error.code)
            return
        cause = "There is no room for a copy of the store." if error.code == "disk_full" else error.detail
        raise Invalid(
            f"The backup could not be read back in {draft.parent.parent}, so none was written or replaced. {cause}",
            "backup_failed",
        ) from None


def upgrade(home: Home, database: Database) -> None:
    """Bring the schema up to date. A store that holds anything is backed up first, or is not changed."""

    def back_up_first(revision: str) -> None:
        with transfer.reading(database) as store, store.step() as tx:
            # Another hub that started at the same moment may already have done the upgrade.
            if store.revision() != revision or not holds_team(store):
                return
            if database.shared and cluster.any_live(tx, time.time()):
                raise Conflict(
                    "This Postbell must upgrade the store's schema, and an older hub is still serving it. "
                    "Stop all the hubs, then start the new ones.",
                    "store_in_use",
                )
            # Named for the last event, or a service that keeps failing to upgrade would fill the disk with copies.
            last_change = timestamp(tx.value("SELECT at FROM audit_events ORDER BY seq DESC LIMIT 1"))
        file = _backups_folder(home) / f"before-upgrade-{revision}-{last_change}.zip"
        backup = back_up(home, database, file, accept_flaws=True)
        log.warning("Upgrading the store from schema %s. It was backed up to %s", revision, backup.file)

    schema.upgrade(database, before_change=back_up_first)


def holds_team(store: transfer.Tables) -> bool:
    return bool(store.revision() and store.value("SELECT 1 FROM audit_events LIMIT 1"))


def require_its_team(home: Home) -> None:
    """A home gets an owner's token once its store holds a team. An empty store there means that one is missing."""
    if not home.owner_token():
        return
    database = home.database()
    # Told by size: SQLite deletes the log of an empty file, and the log is needed when the real one is put back.
    if not isinstance(database, SQLite) or (database.path.is_file() and database.path.stat().st_size):
        with transfer.reading(database) as store:
            if holds_team(store):
                return
    lack = f"{database.path} is missing or empty" if isinstance(database, SQLite) else "the database is empty"
    raise Conflict(
        f"{home.path} has had a team, but {lack}, so the hub does not start. Put the store back, or name it with "
        "--database; or run `postbell restore BACKUP --replace`; or, to change stores, `postbell migrate-store URL`. "
        f"To start a new team, use another --home, or delete {home.path / OWNER_TOKEN_FILE}.",
        "store_missing",
    )


def audit_key_of(home: Home, store: transfer.Tables, spare: bytes | None = None) -> bytes:
    with store.step() as tx:
        known = cluster.known_fingerprint(tx)
    if known is None:
        raise _no_store("That database")
    if spare and chain.key_fingerprint(spare) == known:
        return spare
    if (key := home.audit_key()) is None or chain.key_fingerprint(key) != known:
        raise cluster.wrong_audit_key()
    return key


def require_store(database: Database) -> None:
    """Connecting to an SQLite file that is not there would create it."""
    if isinstance(database, SQLite) and not database.path.is_file():
        raise _no_store(str(database.path))


def files_of(store: SQLite) -> list[Path]:
    return [Path(f"{store.path}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]


def timestamp(at: float | None = None) -> str:
    return f"{datetime.fromtimestamp(at or time.time(), UTC):%Y%m%dT%H%M%SZ}"


def settings_without(home: Home, *names: str) -> tomlkit.TOMLDocument:
    path = home.path / SETTINGS_FILE
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    for key in [key for key in document if key.lower().replace("-", "_") in names]:
        del document[key]
    return document


def _home_files(home: Home) -> Iterator[tuple[str, bytes]]:
    if (home.path / SETTINGS_FILE).exists():
        # A trial restore on another machine must not come up pointing at the live database.
        yield SETTINGS_FILE, settings_without(home, "database", "audit_key").as_string().encode()
    for folder in home.agents().values():
        # A ZIP cannot hold a name that is not text, and no runner starts such an agent.
        if not (folder.name.isprintable() and (path := config_file(folder))):
            continue
        try:
            yield f"agents/{folder.name}/{CONFIG_FILE}", path.read_bytes()
        except OSError as error:
            log.warning("%s is left out of the backup: %s.", path, error.strerror)


def _destination(home: Home, database: Database, file: Path | None) -> Path:
    if file is None:
        home.require_own_user()
    path = (file or _backups_folder(home)).expanduser().resolve()
    if path.is_dir():
        path /= f"postbell-{timestamp()}.zip"
    # Told by name: closing a file of the store would drop the locks that SQLite holds on it.
    of_the_store = isinstance(database, SQLite) and path in (*files_of(database), Path(f"{database.path}.lock"))
    if of_the_store or (path.exists() and not (path.is_file() and _replaceable(path))):
        raise Invalid(f"{path} is not a backup, so it is not overwritten. Choose another name.", "file_exists")
    return path


def _replaceable(path: Path) -> bool:
    return path.stat().st_size == 0 or archive.anchor_of(path) is not None


def _require_superseded(path: Path, store: transfer.Tables) -> None:
    """The nightly backup of a new team, or of an older copy of this one, must not replace the last good one."""
    if (anchor := archive.anchor_of(path)) is None:
        return
    seq, _, digest = anchor.partition(":")
    if store.value("SELECT hash FROM audit_events WHERE seq = :seq", seq=int(seq)) != digest:
        raise Invalid(
            f"{path} holds history that this store does not, so it is not overwritten. "
            "Move it away, or choose another name.",
            "file_exists",
        )


def _backups_folder(home: Home) -> Path:
    (folder := home.path / "backups").mkdir(0o700, exist_ok=True)
    return folder


def _no_store(place: str) -> NotFound:
    return NotFound(
        f"{place} holds no Postbell team. Give the --home and --database that the hub runs with.", "no_store"
    )
