"""`postbell bridge`: folders, on Google Drive or on disk, that serve as inboxes."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from postbell.cli import options
from postbell.cli.inputs import split_commas
from postbell.cli.output import emit, fields, hint, one_line, say, table, warn
from postbell.cli.times import duration
from postbell.client import Client
from postbell.wire.base import parse
from postbell.wire.bridges import AddBridge, Bridge, BridgeCheck
from postbell.wire.errors import Invalid, NotFound

_settings = options.together(
    click.option("--name", help="The sender of its mail. Default: drive or folder, after any --person."),
    click.option(
        "--member",
        "members",
        multiple=True,
        metavar="NAME",
        help="Serve only these. Default: take mail for everyone, and mirror only agents' mail.",
    ),
    click.option("--person", metavar="NAME", help="The folder is this person's: whoever can write there acts as them."),
    click.option("--poll", type=duration, help="How often to look for changes."),
    click.option("--settle", type=duration, help="How long a file must stay unchanged before it is read."),
    options.dates,
)
_sign_in_options = options.together(
    click.option(
        "--credentials",
        metavar="FILE",
        envvar="GOOGLE_APPLICATION_CREDENTIALS",
        show_envvar=True,
        help="A service account's key, or an OAuth client's JSON to sign in with.",
    ),
    click.option("--no-browser", is_flag=True, help="Print the sign-in address without opening it."),
)


@click.group()
def bridge() -> None:
    """Use folders on Google Drive or on disk as inboxes."""


@bridge.group()
def add() -> None:
    """Set up a folder per member, and check access."""


@add.command()
@click.argument("directory", metavar="DIR")
@_settings
def folder(directory: str, **settings: Any) -> None:
    """Bridge a folder on the hub's machine, such as one that Dropbox or Syncthing shares.

    By default it is looked at every second, and files settle for 2 seconds.
    """
    if not directory.strip():
        raise Invalid("The folder's path is empty. Give one, such as ~/team-inbox.")
    _added(Client().bridges.add(_request("folder", str(Path(directory).expanduser().absolute()), **settings)))


@add.command()
@click.option("--folder", "location", required=True, metavar="URL_OR_ID", help="The Drive folder to use.")
@_sign_in_options
@_settings
def drive(location: str, credentials: str | None, no_browser: bool, **settings: Any) -> None:
    """Bridge a Google Drive folder, on My Drive or a shared drive.

    By default it is looked at every 15 seconds, and files settle for 30.
    """
    client = Client()
    _request("drive", location, **settings)
    client.bridges.list()  # Nobody should sign in only to learn that the hub is down, or that they are no admin.
    document = _credentials(credentials, no_browser)
    _added(client.bridges.add(_request("drive", location, credentials=document, **settings)))


@bridge.command("list")
def list_bridges() -> None:
    """Show each bridge, why it is failing, and the files that it could not send."""
    page = Client().bridges.list()

    def show() -> None:
        rows = [
            (b.name, b.kind, b.state, ", ".join(b.members or ["everyone"]), b.person or "", b.location)
            for b in page.items
        ]
        empty = "No bridges. Add one with `postbell bridge add folder DIR` or `postbell bridge add drive`."
        table(("name", "kind", "state", "members", "person", "location"), rows, empty=empty)
        for each in page.items:
            _troubles(each)

    emit(page, show)


@bridge.command()
@click.argument("name")
def check(name: str) -> None:
    """Try a bridge's folder now, and explain any fix. Exits 1 if there is a warning."""
    result = Client().bridges.check(name)
    _report(
        result, f"{result.bridge.name} can read" + (" its folder." if result.warnings else " and write its folder.")
    )
    if result.warnings:
        raise SystemExit(1)


@bridge.command()
@click.argument("name")
@_sign_in_options
def login(name: str, credentials: str | None, no_browser: bool) -> None:
    """Give a Drive bridge new credentials. It catches up from where it stopped."""
    client = Client()
    if all(each.name != name.lower() or each.kind != "drive" for each in client.bridges.list().items):
        raise NotFound(f"No Drive bridge is named {name}. See `postbell bridge list`.")
    result = client.bridges.login(name, _credentials(credentials, no_browser))
    _report(result, f"{result.bridge.name} is signed in.")


@bridge.command()
@click.argument("name")
def remove(name: str) -> None:
    """Stop a bridge and forget its credentials. Its files and its mail stay."""
    removed = Client().bridges.remove(name)
    emit(removed, f"Removed {removed.name}. Its files stay, and adding the folder again sends none of them twice.")


def _request(
    kind: str, location: str, members: tuple[str, ...], poll: float | None, settle: float | None, **rest: Any
) -> AddBridge:
    given = {"members": split_commas(*members) or None, "poll_seconds": poll, "settle_seconds": settle}
    return parse(AddBridge, {"kind": kind, "location": location, **given, **rest})


def _credentials(file: str | None, no_browser: bool) -> dict[str, Any]:
    from postbell.cli.team.bridge_login import obtain_credentials

    if file is None:
        raise Invalid(
            "Drive needs credentials. In Google Cloud, enable the Drive API and create an OAuth client of type "
            "Desktop app or a service account's key. Then pass its JSON file with --credentials FILE."
        )
    has_screen = sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return obtain_credentials(file, browser=has_screen and not no_browser and "SSH_CONNECTION" not in os.environ)


def _added(result: BridgeCheck) -> None:
    _report(result, f"Added the bridge {result.bridge.name}.")
    hint("Files in a member's folder, those already there included, become their mail. POSTBELL.md shows its state.")
    if person := result.bridge.person:
        hint(f"Whoever can write there sends, answers and approves as {person}, so share it with nobody else.")
    elif result.bridge.members is None:
        hint("People's mail is not mirrored. A bridge mirrors a person's only if --member names them.")


def _report(result: BridgeCheck, headline: str) -> None:
    def show() -> None:
        say(headline)
        folders = ", ".join(result.folders) or "none"
        fields([("Location", result.bridge.location), ("Reads as", result.account), ("Folders", folders)], indent=2)
        for warning in result.warnings:
            warn(warning)

    emit(result, show)


def _troubles(bridge: Bridge) -> None:
    if bridge.problem:
        say(f"\n{bridge.name} is failing: {one_line(bridge.problem)}", color="red")
        say(one_line(bridge.remedy or ""))
    if bridge.files:
        say(f"\nNot sent by {bridge.name}:")
    for problem in bridge.files:
        line = f":{problem.line}" if problem.line else ""
        say("  " + one_line(f"{problem.member}/{problem.file}{line}: {problem.reason}"))
