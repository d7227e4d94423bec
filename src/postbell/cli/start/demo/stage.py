"""The demo's hub, and how the demo waits and speaks."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from postbell.cli.output import say, wants_json
from postbell.client import Client
from postbell.client.credentials import OWNER_TOKEN_FILE, URL_FILE
from postbell.shipped import shipped
from postbell.wire.errors import PostbellError, Unavailable

POSTBELL = (sys.executable, "-m", "postbell")
_PATIENCE_SECS = 60


@contextmanager
def hub(home: Path) -> Iterator[Client]:
    """The owner's client for a hub that runs the example team."""
    shutil.copytree(shipped("agents"), home / "agents")
    log = home / "demo.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*POSTBELL, "up", "--home", str(home), "--port", "0"],
            env=environment(POSTBELL_HOME=str(home)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def connect() -> Client:
        url, token = ((home / name).read_text().strip() for name in (URL_FILE, OWNER_TOKEN_FILE))
        return Client(url, token)

    def ready() -> bool:
        if process.poll() is not None:
            raise PostbellError(f"The demo's hub did not start. It said:\n{log.read_text()[-2000:]}", "demo_failed")
        with suppress(FileNotFoundError, Unavailable), connect() as owner:
            return bool(owner.whoami())
        return False

    try:
        until(ready, "the hub to start")
        with connect() as owner:
            yield owner
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def environment(**settings: str) -> dict[str, str]:
    """Without the caller's own settings, which could point the demo at a real database or a real person's phone."""
    return {name: value for name, value in os.environ.items() if not name.startswith("POSTBELL_")} | settings


def until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECS
    while not condition():
        if time.monotonic() > deadline:
            raise PostbellError(
                f"The demo waited {_PATIENCE_SECS} seconds for {what}. To see why, run `postbell up --demo` "
                "and then `postbell doctor`.",
                "demo_failed",
            )
        time.sleep(0.1)


def await_agents(owner: Client, names: Collection[str]) -> None:
    until(
        lambda: {agent.name for agent in owner.agents.list().items if agent.reachable}.issuperset(names),
        "the agents to be ready",
    )


def step(text: str) -> None:
    tell(f"\n{text}\n", bold=True)


def tell(text: str, *, color: str | None = None, bold: bool = False) -> None:
    if not wants_json():
        say(text, color=color, bold=bold)
