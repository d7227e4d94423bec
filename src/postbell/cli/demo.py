"""`demo`: the failure that Postbell exists to prevent, played against a real hub and the example team."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from postbell.cli.audit import event_table
from postbell.cli.lists import item_table
from postbell.cli.output import print_json, say, wants_json
from postbell.client import Client
from postbell.client.credentials import OWNER_TOKEN_FILE, URL_FILE
from postbell.shipped import shipped
from postbell.wire.audit import AuditQuery
from postbell.wire.base import Page
from postbell.wire.errors import PostbellError, Unavailable
from postbell.wire.mail import OPEN_STATES, Item

_POSTBELL = (sys.executable, "-m", "postbell")
_PATIENCE_SECS = 60
_AGENTS = ("li", "harvey")
_TASKS = (
    ("li", "Summarise orders.csv"),
    ("li", "Summarise refunds.csv"),
    ("harvey", "Proofread announcement.md"),
)


@click.command()
def demo() -> None:
    """Watch heartbeats try to mark work done and be refused, and main sessions do it. Needs no API key.

    It runs a real hub and the example team in a temporary folder, and removes both afterwards.
    """
    # Unwinding is what stops the hub and removes its folder.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    _tell("Starting a hub and the example team in a temporary folder…")
    with tempfile.TemporaryDirectory(prefix="postbell-demo-") as home, _hub(Path(home)) as owner:
        mail = _send_mail(owner)
        _let_heartbeats_try(owner, mail)
        _let_mains_work(owner, mail)
        _show_audit(owner, mail)
    _tell('\nNow try it yourself:\n  postbell up --demo\n  postbell send bob "Write the weekly report"')


def _send_mail(owner: Client) -> dict[str, str]:
    """Returns each message's recipient, by id."""
    _step("1. Three tasks and a reply arrive. Both agents are paused, so that their heartbeats get there first.")
    for agent in _AGENTS:
        owner.agents.pause(agent, reason="The demo lets the heartbeats go first.")
    mail = {owner.send(agent, subject).id: agent for agent, subject in _TASKS}
    session = owner.sessions.open("harvey")
    with Client(owner.url, session.token) as harvey:
        question = harvey.send(owner.whoami().member, "Is the launch still on Monday?", kind="note")
    owner.sessions.revoke(session.id)
    mail[owner.reply(question.id, "Yes, Monday at nine.").id] = "harvey"
    _list(_items(owner, mail))
    return mail


def _let_heartbeats_try(owner: Client, mail: dict[str, str]) -> None:
    _step("2. Their heartbeats, which cannot do the work, try to mark it all done.")
    tokens = {agent: owner.sessions.open(agent, "heartbeat").token for agent in _AGENTS}
    for id, agent in mail.items():
        words = ["done", id, "--summary", "All handled."]
        _tell(f"{agent}'s heartbeat $ postbell {shlex.join(words)}")
        environment = _environment(POSTBELL_URL=owner.url, POSTBELL_TOKEN=tokens[agent])
        attempt = subprocess.run([*_POSTBELL, *words], env=environment, capture_output=True, text=True, check=False)
        _tell(f"  {attempt.stderr.strip()}", color="red")
    _step("3. Nothing has moved.")
    _expect(_items(owner, mail), "pending")


def _let_mains_work(owner: Client, mail: dict[str, str]) -> None:
    _step("4. Unpaused, each agent is rung, and its main session does the work.")
    for agent in _AGENTS:
        owner.agents.unpause(agent)
    _until(lambda: not any(item.state in OPEN_STATES for item in _items(owner, mail)), "the agents to finish")
    _expect(_items(owner, mail), "done")
    handed_in = owner.show(next(iter(mail))).deliveries[0].attachments[0]
    _tell(f"\nli handed in {handed_in.name}:\n")
    _tell("\n".join(f"  {line}" for line in owner.download(handed_in.id).decode().splitlines()))


def _show_audit(owner: Client, mail: dict[str, str]) -> None:
    _step("5. The audit shows who did what, through which kind of session.")
    events = [event for event in owner.audit.list(AuditQuery(limit=1000)).items if event.message in mail]
    if wants_json():
        print_json(Page(events))
    else:
        event_table(events)
    verified = owner.audit.verify()
    if not verified.ok:
        raise PostbellError(f"The demo's audit does not verify: {verified.flaws[0].reason}", "demo_failed")
    _tell(f"\nThe chain of all {verified.events} events verifies.", color="green")


@contextmanager
def _hub(home: Path) -> Iterator[Client]:
    """The owner's client for a hub that runs the example team."""
    shutil.copytree(shipped("agents"), home / "agents")
    log = home / "demo.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*_POSTBELL, "up", "--home", str(home), "--port", "0"],
            env=_environment(POSTBELL_HOME=str(home)),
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
            return {agent.name for agent in owner.agents.list().items if agent.reachable}.issuperset(_AGENTS)
        return False

    try:
        _until(ready, "the hub to start")
        with connect() as owner:
            yield owner
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _environment(**settings: str) -> dict[str, str]:
    """Without the caller's own settings, which could point the demo at a real database or a real person's phone."""
    return {name: value for name, value in os.environ.items() if not name.startswith("POSTBELL_")} | settings


def _until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECS
    while not condition():
        if time.monotonic() > deadline:
            raise PostbellError(
                f"The demo waited {_PATIENCE_SECS} seconds for {what}. To see why, run `postbell up --demo` "
                "and then `postbell doctor`.",
                "demo_failed",
            )
        time.sleep(0.1)


def _items(owner: Client, mail: dict[str, str]) -> list[Item]:
    return [item for item in reversed(owner.sent().items) if item.id in mail]


def _expect(items: list[Item], state: str) -> None:
    _list(items)
    if wrong := [item for item in items if item.state != state]:
        raise PostbellError(f"{wrong[0].id} should be {state} but is {wrong[0].state}. This is a bug.", "demo_failed")


def _list(items: list[Item]) -> None:
    if not wants_json():
        item_table(items, without="from")


def _step(text: str) -> None:
    _tell(f"\n{text}\n", bold=True)


def _tell(text: str, *, color: str | None = None, bold: bool = False) -> None:
    if not wants_json():
        say(text, color=color, bold=bold)
