"""Naming the copies of a message that an erasure cannot change."""

from collections.abc import Iterator

from postbell.hub.alerts import addresses, rooms
from postbell.hub.core.operation import Act
from postbell.hub.erasing import remains
from postbell.hub.erasing.reach import Reach
from postbell.hub.mail.messages import deliveries_of
from postbell.hub.states import breakers
from postbell.store.tables.mail import DeliveryRow, MessageRow, ScheduleRow
from postbell.store.tables.runs import AgentRow
from postbell.wire.erasure import ERASED

_MOST_JOBS = 20


def places(act: Act, reach: Reach, root: MessageRow, store: str) -> list[str]:
    return [*_outside(act, root, store), *_left_to_the_admin(act, reach)]


def _outside(act: Act, root: MessageRow, store: str) -> Iterator[str]:
    from postbell.hub.work import delegation  # A hub starts without A2A.

    yield "Backups, exports and downloads that were saved elsewhere."
    yield "What agents kept: their runtimes' conversations and providers' logs, their own notes and commits."
    if root.kind == "task" and any(_may_have_commits(act, delivery) for delivery in deliveries_of(act, root.seq)):
        yield (
            "Any git commits for it that landed, or that other work builds on. They have its subject, and "
            f"`git log --all --grep {root.id}` finds them. Runners delete its postbell/{root.id}/ branches, "
            "whose commits your repository keeps until `git gc --prune=now`."
        )
    if addresses.every(act) or rooms.origin(act, root.id):
        yield "Notifications and chat messages that were already sent, with their files."
    if delegation.is_delegated(root):
        yield "What the agent system that sent it over A2A kept."
    for name, location in act.tx.rows("SELECT name, location FROM bridges ORDER BY name"):
        yield f"Files that people wrote or changed in {location} (bridge {name}), and its version history and trash."
    if store == "postgresql":
        yield "PostgreSQL's write-ahead log, replicas and dumps, and its free space until `VACUUM FULL`."


def _may_have_commits(act: Act, delivery: DeliveryRow) -> bool:
    agent = act.tx.get(AgentRow, delivery.recipient)
    spec = breakers.spec_of(agent) if agent else None
    return bool(delivery.change or (spec and spec.repo))


def _left_to_the_admin(act: Act, reach: Reach) -> Iterator[str]:
    away = (
        "SELECT name FROM agents JOIN runners ON runners.id = agents.runner WHERE present_until <= :now ORDER BY name"
    )
    if agents := act.tx.column(away, now=act.now):
        yield f"The files of {', '.join(agents)}, until their runner is connected again."
    for schedule in act.tx.select(ScheduleRow, "ORDER BY id"):
        if remains.edited(schedule, ("subject", "body"), reach.quotes.without_quotes):
            yield f"Another schedule with some of its text, until `postbell schedule remove {schedule.id}`."
    printed = (
        "SELECT j.id FROM jobs j JOIN outputs o ON o.id = j.id WHERE o.updated_at >= :since AND j.summary <> :erased "
        f"AND o.text LIKE :trimmed ORDER BY j.id LIMIT {_MOST_JOBS}"
    )
    if jobs := act.tx.column(printed, since=reach.since, erased=ERASED, trimmed=f"%{ERASED}%"):
        yield f"The log files, under HOME/jobs, of other jobs that printed an erased word: {', '.join(jobs)}."
