"""`demo`: what Postbell is for, played against a real hub, real processes and a real repository."""

import signal
import sys
import tempfile
from pathlib import Path

import click

from postbell.cli.output import wants_json
from postbell.cli.start.demo import heartbeats, night
from postbell.cli.start.demo.stage import hub, tell


@click.command()
def demo() -> None:
    """Watch a heartbeat fail to mark work done, and then a plan get checked and merged. Needs no API key.

    It runs a real hub, scripted agents and a git repository in a temporary folder, and removes them afterwards.
    With --json it plays only the heartbeats, and prints their audit.
    """
    # Unwinding is what stops the hub and removes its folder.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    tell("Starting a hub and the example team in a temporary folder…")
    with tempfile.TemporaryDirectory(prefix="postbell-demo-") as scratch, hub(home := Path(scratch, "home")) as owner:
        heartbeats.play(owner)
        if not wants_json():
            night.play(owner, home, Path(scratch, "shop"))
    tell("\nTo direct the example team yourself, stop your hub if one is running, and start it with:")
    tell("  postbell up --demo")
