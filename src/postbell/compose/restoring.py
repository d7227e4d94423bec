"""Putting a team into a store: from a backup, or from SQLite into PostgreSQL.

A backup is first rebuilt in a scratch SQLite file, migrated and verified there. Only then is the target touched.
"""

import os
import shutil
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from msgspec import Struct, structs

from postbell.bridges.access import Keyring, kind_named
from postbell.bridges.backend import Broken
from postbell.client.credentials import OWNER_TOKEN_FILE
from postbell.compose import archive, backups, drafts
from postbell.compose.checking import Checker, rebuild
from postbell.compose.home import Home, open_database
from postbell.compose.progress import Meter, Tally, unmetered
from postbell.files import sync_folder, write_atomically
from postbell.hub.bridges.bridges import list_bridges
from postbell.hub.upkeep import cluster, recovery
from postbell.store import schema, transfer
from postbell.store.database import Database
from postbell.store.sqlite import SQLite
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Invalid


class Restored(Struct):
    """`files` were written to the home. `kept` is the folder with what the restore displaced."""

    taken_at: datetime
    messages: int
    events: int
    flaws: int
    sessions_revoked: int
    owner_token_file: str
    files: list[str]
    bridges_to_log_in: list[str]
    kept: str | None


class Moved(Struct):
    messages: int
    events: int
    flaws: int
    settings_file: str
    old_store: str


class _Work(Checker):
    def index(self, store: transfer.Tables, messages: int) -> None:
        seq, done = 0, 0
        with self.meter("Indexing for search") as advance:
            while True:
                with store.step() as tx:
                    seq, count = recovery.index_after(self.act(tx), seq)
                if not count:
                    return
                advance(done := done + count, messages)

    def copy(self, source: SQLite, target: transfer.Tables) -> None:
        tables = schema.tables_at(schema.revisions()[-1]).values()
        target.empty(tables)
        with transfer.reading(source) as store, self.meter("Copying to PostgreSQL") as advance:
            tally = Tally(advance, sum(map(store.count, tables)))
            for table in tables:
                target.load(table, tally.of(store.rows(table)))


def restore(
    home: Home, file: Path, *, replace: bool = False, accept_flaws: bool = False, meter: Meter = unmetered
) -> Restored:
    home.require_own_user()
    home.require_named_store()
    with closing(archive.Reader(file)) as backup, home.held(alone=True), closing(_take_over(home)) as target:
        work, manifest = _Work(home, backup.audit_key, meter, accept_flaws), backup.manifest
        occupied = _check_target(work, target, replace)
        beside = target.path.parent if isinstance(target, SQLite) else home.path
        with drafts.folder_in(beside) as scratch:
            draft = rebuild(backup, scratch / "postbell.db", meter)
            with transfer.drafting(draft) as store:
                audit = work.verify(store, manifest.anchor)
                with store.step() as tx:
                    act, taken_at = work.act(tx), f"{manifest.taken_at:%Y-%m-%dT%H:%M:%SZ}"
                    token, revoked = recovery.after_restore(act, taken_at, manifest.anchor, len(audit.flaws))
                    bridges = list_bridges.run(act).items
                if not target.shared:
                    work.index(store, audit.messages)
            kept = _keep_secrets(home, beside) if occupied else None
            if isinstance(target, SQLite):
                _swap_in(draft, target, kept)
            else:
                _copy_in(work, draft, target, kept, audit.messages)
        if not kept and home.owner_token():  # The home's team is in another store, which stays where it is.
            kept = _keep_secrets(home, home.path)
        if not _has_key(work):
            write_atomically(home.key_file, work.key + b"\n", private=True)
        home.keep_owner_token(token)
    return Restored(
        taken_at=manifest.taken_at,
        messages=audit.messages,
        events=audit.events,
        flaws=len(audit.flaws),
        sessions_revoked=revoked,
        owner_token_file=str(home.path / OWNER_TOKEN_FILE),
        files=_add_missing(home, backup.home_files),
        bridges_to_log_in=[each.name for each in bridges if _lacks_credentials(home, each.name, each.kind)],
        kept=str(kept) if kept else None,
    )


def migrate_store(home: Home, url: str, *, accept_flaws: bool = False, meter: Meter = unmetered) -> Moved:
    """The SQLite file is left as it was. The home's settings then name the new store."""
    home.require_own_user()
    if home.settings.database == url:  # The setting was changed before the move.
        home = Home(home.path, structs.replace(home.settings, database=None))
    if home.database().shared:
        raise Conflict(
            "This home already uses PostgreSQL. To change servers, use `backup` and `restore`.", "not_sqlite"
        )
    if not url.startswith("postgres") or not (target := open_database(url)).shared:
        raise Invalid("Name the new store like postgresql://USER@HOST/NAME.", "bad_config")
    backups.require_store(home.database())
    with closing(_take_over(home)) as source:
        assert isinstance(source, SQLite)
        backups.upgrade(home, source)
        with transfer.reading(source) as store:
            work = _Work(home, backups.audit_key_of(home, store), meter, accept_flaws)
        with transfer.reading(target) as store:
            _require_empty(store)
        schema.upgrade(target)
        with transfer.writing(target) as store:
            _require_empty(store)
            work.copy(source, store)
            audit = work.verify(store)
            work.index(store, audit.messages)
            with store.step() as tx:
                recovery.after_move(work.act(tx), len(audit.flaws))
        settings_file = name_store(home, url)
    return Moved(audit.messages, audit.events, len(audit.flaws), str(settings_file), str(source.path))


def name_store(home: Home, url: str) -> Path:
    """Left to the user, a forgotten flag would serve, or back up, a stale or empty store without a word."""
    settings, database = backups.settings_without(home, "database"), open_database(url)
    settings["database"] = f"sqlite:///{database.path}" if isinstance(database, SQLite) else url
    write_atomically(path := home.path / backups.SETTINGS_FILE, settings.as_string(), private=True)
    return path


def _take_over(home: Home) -> Database:
    try:
        return home.exclusive_database()
    except Conflict:
        raise _in_use() from None


def _in_use(advice: str = "") -> Conflict:
    return Conflict(f"A hub is serving this store. Stop it, then try again.{advice}", "store_in_use")


def _require_unserved(store: transfer.Tables) -> None:
    with store.step() as tx:
        if store.revision() and cluster.any_live(tx, time.time()):
            raise _in_use(f" One that was killed counts as live for {cluster.LIVE_SECS} seconds.")


def _require_empty(store: transfer.Tables) -> None:
    if backups.holds_team(store):
        raise Conflict("That database already holds a team. Create an empty one for this team.", "store_not_empty")


def _check_target(work: _Work, target: Database, replace: bool) -> bool:
    """Whether restoring displaces anything."""
    home = work.home
    if isinstance(target, SQLite):
        # By size, since the store that is being replaced may be one that SQLite cannot open.
        has_team = any(path.exists() and path.stat().st_size for path in backups.files_of(target))
    else:
        with transfer.reading(target) as store:
            _require_unserved(store)
            has_team = backups.holds_team(store)
    other_key = not _has_key(work) and bool(home.settings.audit_key or _holds_text(home.key_file))
    if other_key and home.settings.audit_key:
        raise Conflict(
            "The audit_key setting (POSTBELL_AUDIT_KEY) is not this backup's key. Remove it: "
            "the restore writes the right one to audit.key.",
            "wrong_audit_key",
        )
    if (has_team or other_key) and not replace:
        what = "The store already holds a team" if has_team else f"{home.key_file} belongs to another team"
        raise Conflict(
            f"{what}. Restore into a new --home and an empty store, or add --replace, which keeps this one aside.",
            "store_not_empty",
        )
    return has_team or other_key


def _has_key(work: _Work) -> bool:
    try:
        return work.home.audit_key() == work.key
    except Invalid:  # It was cut short.
        return False


def _holds_text(path: Path) -> bool:
    return path.exists() and bool(path.read_bytes().strip())


def _keep_secrets(home: Home, parent: Path) -> Path:
    kept = Path(tempfile.mkdtemp(prefix=f"replaced-{backups.timestamp()}-", dir=parent))
    # The settings are renamed: this folder can be served as a home, and they may name the live database.
    for name, suffix in ((home.key_file.name, ""), (OWNER_TOKEN_FILE, ""), (backups.SETTINGS_FILE, ".old")):
        if (path := home.path / name).exists():
            write_atomically(kept / f"{name}{suffix}", path.read_bytes(), private=True)
    return kept


def _swap_in(draft: SQLite, target: SQLite, kept: Path | None) -> None:
    for path in filter(Path.exists, backups.files_of(target)):
        if kept:
            path.rename(kept / path.name)
        else:
            path.unlink()
    if kept:
        sync_folder(kept)
    draft.path.replace(target.path)
    sync_folder(target.path.parent)


def _copy_in(work: _Work, draft: SQLite, target: Database, kept: Path | None, messages: int) -> None:
    try:
        with transfer.reading(target) as store:
            had_team = backups.holds_team(store)
        if kept and had_team:
            backups.back_up(work.home, target, kept / "postbell.zip", work.meter, spare_key=work.key, accept_flaws=True)
    except BaseException:
        if kept:
            shutil.rmtree(kept)
        raise
    schema.upgrade(target)
    with transfer.writing(target) as store:
        _require_unserved(store)
        if not (kept and had_team):
            _require_empty(store)
        work.copy(draft, store)
        work.index(store, messages)


def _add_missing(home: Home, files: dict[str, bytes]) -> list[str]:
    """A file that is already there is this machine's own, and newer."""
    agents = home.agents()

    def is_there(name: str) -> bool:
        return os.path.lexists(home.path / name) or fold_name(Path(name).parent.name) in agents

    missing = [name for name in sorted(files) if not is_there(name)]
    for name in missing:
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(home.path / name, files[name], private=True)
    return missing


def _lacks_credentials(home: Home, bridge: str, kind: str) -> bool:
    try:
        return bool(kind_named(kind).credentials_from) and Keyring(home.path).load(bridge) is None
    except Broken:
        return True
