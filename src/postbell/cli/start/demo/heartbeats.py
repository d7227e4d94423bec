"""The demo's first act: heartbeats try to mark work done and are refused, and main sessions do it."""

import shlex
import subprocess

from postbell.cli.mail.lists import item_table
from postbell.cli.observe.audit import event_table
from postbell.cli.output import print_json, wants_json
from postbell.cli.start.demo.stage import POSTBELL, await_agents, environment, step, tell, until
from postbell.client import Client
from postbell.wire.audit import AuditQuery
from postbell.wire.base import Page
from postbell.wire.errors import PostbellError
from postbell.wire.mail import OPEN_STATES, Item

_AGENTS = ("li", "harvey")
_TASKS = (
    ("li", "Summarise orders.csv"),
    ("li", "Summarise refunds.csv"),
    ("harvey", "Proofread announcement.md"),
)


def play(owner: Client) -> None:
    await_agents(owner, _AGENTS)
    mail = _send_mail(owner)
    _let_heartbeats_try(owner, mail)
    _let_mains_work(owner, mail)
    _show_audit(owner, mail)


def _send_mail(owner: Client) -> dict[str, str]:
    """Returns each message's recipient, by id."""
    step("1. Three tasks and a reply arrive. Both agents are paused, so that their heartbeats get there first.")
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
    step("2. Their heartbeats, which cannot do the work, try to mark it all done.")
    tokens = {agent: owner.sessions.open(agent, "heartbeat").token for agent in _AGENTS}
    for id, agent in mail.items():
        words = ["done", id, "--summary", "All handled."]
        tell(f"{agent}'s heartbeat $ postbell {shlex.join(words)}")
        env = environment(POSTBELL_URL=owner.url, POSTBELL_TOKEN=tokens[agent])
        attempt = subprocess.run([*POSTBELL, *words], env=env, capture_output=True, text=True, check=False)
        tell(f"  {attempt.stderr.strip()}", color="red")
    step("3. Nothing has moved.")
    _expect(_items(owner, mail), "pending")


def _let_mains_work(owner: Client, mail: dict[str, str]) -> None:
    step("4. Unpaused, each agent is rung, and its main session does the work.")
    for agent in _AGENTS:
        owner.agents.unpause(agent)
    until(lambda: not any(item.state in OPEN_STATES for item in _items(owner, mail)), "the agents to finish")
    _expect(_items(owner, mail), "done")
    handed_in = owner.show(next(iter(mail))).deliveries[0].attachments[0]
    tell(f"\nli handed in {handed_in.name}:\n")
    tell("\n".join(f"  {line}" for line in owner.download(handed_in.id).decode().splitlines()))


def _show_audit(owner: Client, mail: dict[str, str]) -> None:
    step("5. The audit shows who did what, through which kind of session.")
    events = [event for event in owner.audit.list(AuditQuery(limit=1000, notes=True)).items if event.message in mail]
    if wants_json():
        print_json(Page(events))
    else:
        event_table(events)
    verified = owner.audit.verify()
    if not verified.ok:
        raise PostbellError(f"The demo's audit does not verify: {verified.flaws[0].reason}", "demo_failed")
    tell(f"\nThe chain of all {verified.events} events verifies.", color="green")


def _items(owner: Client, mail: dict[str, str]) -> list[Item]:
    return [item for item in reversed(owner.sent().items) if item.id in mail]


def _expect(items: list[Item], state: str) -> None:
    _list(items)
    if wrong := [item for item in items if item.state != state]:
        raise PostbellError(f"{wrong[0].id} should be {state} but is {wrong[0].state}. This is a bug.", "demo_failed")


def _list(items: list[Item]) -> None:
    if not wants_json():
        item_table(items, without="from")
