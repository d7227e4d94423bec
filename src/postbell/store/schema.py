"""Bringing a store's schema up to this program's, with Alembic. A store that is up to date never loads it."""

import functools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, create_engine
from sqlalchemy.exc import DBAPIError

from postbell import __version__
from postbell.store.database import SEARCH, Database
from postbell.wire.errors import Conflict, Invalid, PostbellError

MIGRATIONS = Path(__file__).with_name("migrations")


def revisions() -> list[str]:
    """Every schema that this program knows, oldest first."""
    return _revisions_in(MIGRATIONS)


@functools.cache
def _revisions_in(folder: Path) -> list[str]:
    return sorted(script.name.partition("_")[0] for script in folder.glob("versions/[0-9]*_*.py"))


@contextmanager
def _locked(database: Database) -> Iterator[Connection]:
    try:
        with database.engine().begin() as connection:
            yield connection
    except DBAPIError as error:
        raise _unusable(database, error.orig if isinstance(error.orig, Exception) else error) from None


def _unusable(database: Database, cause: Exception) -> PostbellError:
    return database.outage(cause) or Invalid(
        f"The database cannot be set up: {str(cause).strip()}. "
        "Give Postbell a database of its own, in which it may create tables.",
        "bad_config",
    )


def _is_at(database: Database, revision: str) -> bool:
    """A quick look, which waits for no hub that is migrating. Where it says no, `revision_of` has the last word."""
    try:
        connection = database.connect()
    except database.error as error:
        raise _unusable(database, error) from None
    with closing(connection), suppress(database.error):
        return connection.run("SELECT version_num FROM alembic_version", {}).fetchall() == [(revision,)]
    return False


def revision_of(database: Database) -> str | None:
    """The store's schema, or None if it is empty. A schema newer than this program's is refused."""
    from alembic.runtime.migration import MigrationContext

    with _locked(database) as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    require_known(revision)
    return revision


def require_known(revision: str | None) -> None:
    if revision is not None and revision not in revisions():
        raise Conflict(
            f"This store has schema {revision}, from a Postbell newer than this one ({__version__}). "
            "Upgrade Postbell; the store was not changed.",
            "store_too_new",
        )


def upgrade(database: Database, *, to: str = "head", before_change: Callable[[str], None] | None = None) -> None:
    """Migrate in one transaction. `before_change` gets the old revision of a store that already has one."""
    wanted = revisions()[-1] if to == "head" else to
    if _is_at(database, wanted) or (revision := revision_of(database)) == wanted:
        return
    if revision is not None and before_change is not None:
        before_change(revision)
    with _locked(database) as connection:
        _migrate(connection, to)


@functools.cache
def tables_at(revision: str) -> dict[str, Table]:
    """The tables that hold a schema's data. The models describe only the newest, so its migrations are asked."""
    metadata, engine = MetaData(), create_engine("sqlite://")
    with engine.begin() as scratch:
        _migrate(scratch, revision)
        metadata.reflect(scratch, only=lambda name, _: name != "alembic_version" and name.split("_")[0] != SEARCH)
    engine.dispose()
    return dict(sorted(metadata.tables.items()))


def _migrate(connection: Connection, to: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, to)
