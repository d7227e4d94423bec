"""postbell backup, restore and migrate-store. They open the store itself, so they run on a hub's machine."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postbell.cli import options
from postbell.cli.meter import meter
from postbell.cli.output import emit, plural, say, warn
from postbell.cli.signals import interruptible
from postbell.cli.times import stamp
from postbell.files import default_home
from postbell.wire.errors import Invalid, NotFound

if TYPE_CHECKING:
    from postbell.compose.home import Home
    from postbell.compose.restoring import Restored

_database = click.option("--database", metavar="URL", help="As for `up`.  [default: the home's store]")
_accept_flaws = click.option(
    "--accept-flaws", is_flag=True, help="Go on though the audit or an attachment does not verify."
)


@click.command()
@click.argument("file", required=False, type=click.Path())
@options.home
@_database
@_accept_flaws
@interruptible()
def backup(file: str | None, home: Path | None, database: str | None, accept_flaws: bool) -> None:
    """Back up the hub. It may be running. The backup is verified as a restore would verify it.

    FILE may be a folder, and is HOME/backups by default. The backup holds all mail and attachments, the audit and
    its key, the settings and each agent.toml: keep it as you would a password.
    """
    from postbell.compose.backups import back_up

    if file in ("", "-"):
        raise Invalid("A backup is written to a file, so that it is whole or absent. Name one, or a folder.")
    if file and file.endswith("/") and not Path(file).expanduser().is_dir():
        raise Invalid(f"There is no folder {file}. Create or mount it, or name a file.", "backup_failed")
    opened = _existing(home, database)
    opened.require_named_store()
    done = back_up(opened, opened.database(), Path(file) if file else None, meter, accept_flaws=accept_flaws)
    counts = f"{plural(done.messages, 'message')}, {plural(done.attachments, 'attachment')}"
    emit(done, f"Backed up {counts} and {plural(done.events, 'audit event')} to {done.file}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@options.home
@_database
@click.option("--replace", is_flag=True, help="Restore over an existing team, which is kept aside.")
@_accept_flaws
@interruptible()
def restore(file: Path, home: Path | None, database: str | None, replace: bool, accept_flaws: bool) -> None:
    """Restore a backup, into either kind of store. Stop the hubs first.

    The audit and attachments are verified first. Every session is revoked, and the owner gets a new token.
    A --database is written to postbell.toml, so that `up` and `backup` use it too.
    """
    from postbell.compose import restoring
    from postbell.compose.home import Home

    opened = Home.open(home or default_home(), database)
    done = restoring.restore(opened, file.expanduser(), replace=replace, accept_flaws=accept_flaws, meter=meter)
    if database:
        restoring.name_store(opened, database)
    emit(done, lambda: _describe(done, _up_command(opened)))
    _warn_if_overridden(database)


@click.command("migrate-store")
@click.argument("url")
@options.home
@_accept_flaws
def migrate_store(url: str, home: Path | None, accept_flaws: bool) -> None:
    """Move the team from SQLite to the empty PostgreSQL database at URL. Stop the hub first.

    Tokens keep working. The SQLite file is left as it was, and `database` in postbell.toml is set to URL.
    """
    from postbell.compose import restoring

    opened = _existing(home, None)
    done = restoring.migrate_store(opened, url, accept_flaws=accept_flaws, meter=meter)
    emit(
        done,
        f"Moved {_checked(done.messages, done.events, done.flaws)}\n"
        f"{done.settings_file} now names the new store, and {done.old_store} is no longer used.\n"
        f"Next: {_up_command(opened)}",
    )
    _warn_if_overridden(url)


def _warn_if_overridden(database: str | None) -> None:
    if database and os.environ.get("POSTBELL_DATABASE") not in (None, "", database):
        warn("POSTBELL_DATABASE overrides postbell.toml and still names the old store. Unset it.")


def _existing(home: Path | None, database: str | None) -> "Home":
    from postbell.compose.home import Home

    path = (home or default_home()).expanduser()
    if not (path.is_dir() or database or os.environ.get("POSTBELL_DATABASE")):
        raise NotFound(f"There is no hub's home at {path}. Run this on the hub's machine, with its --home.", "no_store")
    return Home.open(path, database)


def _up_command(home: "Home") -> str:
    return "postbell up" + (f" --home {shlex.quote(str(home.path))}" if home.path != default_home() else "")


def _checked(messages: int, events: int, flaws: int) -> str:
    verdict = f"The audit has {plural(flaws, 'flaw')}: see `postbell audit verify`." if flaws else "The audit verifies."
    return f"{plural(messages, 'message')} and {plural(events, 'audit event')}. {verdict}"


def _describe(done: "Restored", up: str) -> None:
    say(f"Restored the backup of {stamp(done.taken_at)}: {_checked(done.messages, done.events, done.flaws)}")
    say(f"Revoked {plural(done.sessions_revoked, 'session')}. The owner's new token is in {done.owner_token_file}")
    if done.kept:
        say(f"What was here before is kept in {done.kept}")
    say("\nNext:")
    if agents := [name.split("/")[1] for name in done.files if name.startswith("agents/")]:
        say(f"  Put back the workspaces of {', '.join(agents)}: a backup holds only each agent.toml.")
    say(f"  {up}")
    for bridge in done.bridges_to_log_in:
        say(f"  postbell bridge login {bridge} --credentials FILE")
    say("  Give people and other machines' runners new tokens, with `postbell session open`.")
