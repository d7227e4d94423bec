"""postbell up."""

import contextlib
import gc
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postbell.cli import options
from postbell.cli.output import print_json, say, wants_json
from postbell.client import Client
from postbell.files import default_home
from postbell.wire.errors import Unavailable

if TYPE_CHECKING:
    from postbell.compose.serving import Serving


@click.command()
@options.home
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 picks a free one.")
@click.option("--database", metavar="URL", help="postgresql://… or sqlite:///PATH.  [default: postbell.db in the home]")
@click.option("--agents", type=options.FOLDER, help="The folder of agents to run.  [default: agents in the home]")
@click.option("--demo", is_flag=True, help="Add the example team, to play with.")
def up(home: Path | None, host: str, port: int, database: str | None, agents: Path | None, demo: bool) -> None:
    """Start the hub, and a runner for this machine's agents."""
    if database:
        _hide_password(database)
    gc.disable()  # What the imports make lives for ever, and scanning it would be a tenth of the start.
    from postbell.compose import up as process
    from postbell.compose.home import Home

    gc.freeze()
    gc.enable()
    opened = Home.open(home or default_home(), database)
    team = (agents or opened.path / "agents").expanduser().absolute()
    if demo:
        process.copy_example_team(team)
    process.up(opened, host, port, team, lambda served: _greet(served, opened.path, team, demo))


def _hide_password(database: str) -> None:
    """Every run can read this process's command line, and none its environment. So it starts again, with it moved."""
    moved = {database: "", f"--database={database}": "--database="}
    if re.search(r"://[^/]*:[^/]*@|[?&]\w*password=", database) and moved.keys() & {*sys.orig_argv}:
        words = [sys.executable, *(moved.get(word, word) for word in sys.orig_argv[1:])]
        os.execve(sys.executable, words, {**os.environ, "POSTBELL_DATABASE": database})


def _greet(served: "Serving", home: Path, team: Path, demo: bool) -> None:
    names = served.runner.agents if served.runner else []
    console = _sign_in_link(served)
    if wants_json():
        print_json({"url": served.url, "console": console, "home": str(home), "agents": names})
    else:
        say(f"Postbell is listening on {served.url}", bold=True)
        if console:
            say(f"  Console   {console}  (works once; `postbell open` makes another)")
        else:
            say("  Console   run `postbell open` for a link; the store cannot be written to just now")
        say(f"  API docs  {served.url}/schema")
        say(f"  Home      {home}")
        say(f"  Agents    {', '.join(names[:20]) + (' …' if len(names) > 20 else '') or f'none yet in {team}'}")
        say("\nNext, in another terminal:")
        for step in _next_steps(home, names, demo):
            say(f"  {step}")
        if _lacks_channel(served):
            say("\nAlerts show here and on this desktop. To get them when you are away:\n  postbell notify add URL")
    sys.stdout.flush()


def _sign_in_link(served: "Serving") -> str | None:
    """The hub is serving by now, and outlasts an outage of its store. The lack of a link must not end it."""
    with contextlib.suppress(Unavailable), Client(served.url, served.owner_token) as owner:
        return owner.logins.link().url
    return None


def _lacks_channel(served: "Serving") -> bool:
    with contextlib.suppress(Unavailable), Client(served.url, served.owner_token, retries=0) as owner:
        return not owner.channels.list().items
    return False


def _next_steps(home: Path, names: list[str], demo: bool) -> list[str]:
    steps = []
    if not shutil.which("postbell"):
        # Last, so that `python`, `pip` and `pytest` in that terminal stay the user's own.
        steps.append(f'export PATH="$PATH":{shlex.quote(str(Path(sys.executable).parent))}')
    if "POSTBELL_HOME" in os.environ or home != default_home():
        steps.append(f"export POSTBELL_HOME={shlex.quote(str(home))}")
    if demo:
        return [*steps, 'postbell send bob "Write the weekly report"', "postbell audit --action done"]
    if names:
        return [*steps, f'postbell send {names[0]} "Introduce yourself"', "postbell status"]
    return [*steps, "postbell demo", "postbell agent add coder --runtime opencode"]
