"""Filling a store with history, through the hub's own operations, so that its audit verifies."""

import random
import time

from postbell.hub.core import members
from postbell.hub.sessions import sessions
from postbell.hub.work import deliveries, sending
from postbell.store.tables.members import SessionRow
from postbell.wire.mail import Done, Send
from tests.harness import ThreadHub

OPEN_PER_AGENT = 5

_SPACING_SECS = 2
_VERBS = ("Audit", "Rotate", "Draft", "Review", "Renew", "Summarise", "Check", "Publish")
_NOUNS = ("backup", "certificate", "report", "invoice", "newsletter", "firewall", "roadmap", "dataset")


def agent_name(number):
    return f"agent{number:04}"


def fill(home, messages, agents, database=None):
    """The owner has sent `messages` tasks, evenly. All are done but each agent's last few.

    Every body has the word "weekly", one in a hundred has "quarterly", and each has its own "ticket<N>".
    """
    chance, began = random.Random(7), time.time() - messages * _SPACING_SECS
    hub = ThreadHub(home, now=began, database=database, sweep_secs=1e8, escalate_after_secs=1e7, due_after_secs=1e7)

    def add_team(act):
        names = [members.create_member(act, agent_name(number), "agent").name for number in range(agents)]
        return [sessions.create_session(act, name, "main", opened_by="owner")[0].id for name in ("owner", *names)]

    def add_mail(act, numbers):
        def acting(session_id, number):
            acted = act.by(sessions.caller_of(act, act.tx.need(SessionRow, session_id)))
            acted.now = began + number * _SPACING_SECS
            return acted

        sent = []
        for number in numbers:
            subject = f"{chance.choice(_VERBS)} the {chance.choice(_NOUNS)}"
            body = f"Part of the weekly {'and quarterly ' * (number % 100 == 0)}routine. See ticket{number}."
            task = Send(to=[agent_name(number % agents)], subject=subject, body=body)
            sent.append(sending.submit(acting(owner, number), task)[0].id)
        for number, message_id in zip(numbers, sent, strict=True):
            if number < messages - OPEN_PER_AGENT * agents:
                deliveries.done.run(acting(mains[number % agents], number), message_id, Done("Done and checked."))

    hub.start()
    try:
        owner, *mains = hub.do(add_team)
        for first in range(0, messages, 2000):
            hub.do(add_mail, range(first, min(first + 2000, messages)))
    finally:
        hub.stop()
