"""`open`: the web console, signed in."""

import os
import sys

import click

from postbell.cli.output import emit, hint, wants_json
from postbell.client import Client


@click.command("open")
@click.option("--no-browser", is_flag=True, help="Only print the link, to open it somewhere else.")
def open_console(no_browser: bool) -> None:
    """Open the web console in a browser, through a one-time sign-in link."""
    link = Client().logins.link()
    emit(link, link.url)
    if wants_json():
        return
    hint(f"This link signs one browser in as {link.member}. It works once, within 15 minutes.")
    if not no_browser and sys.stdout.isatty() and _has_desktop():
        import webbrowser

        webbrowser.open(link.url)


def _has_desktop() -> bool:
    """Without one, Python would pick a text browser, which takes over the terminal and spends the link."""
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
