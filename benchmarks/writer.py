"""How long the worst request of each kind holds the only writer, from BEGIN to the end of COMMIT, on both stores.

Each case yields every request several times. A try counts its longest transaction, the sweep's next two steps of a
release and the steps of a purge included, and the best try is reported, since only noise makes the same work take
longer. A case yields an operation with its caller, or a coroutine function for work of many transactions.
"""

import os
import random
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from benchmarks.history import agent_name
from benchmarks.measure import Result, report
from postbell.hub.core import members
from postbell.hub.erasing import erasure, retention
from postbell.hub.gating import releasing
from postbell.hub.mail import attachments, gates
from postbell.hub.sessions import sessions
from postbell.hub.states.new_mail import store_message
from postbell.hub.waking import doorbell
from postbell.hub.work import deliveries, directing, plans, sending
from postbell.store import purging
from postbell.store.tables.members import SessionRow
from postbell.store.writer import Writer
from postbell.wire.base import MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES, MAX_NOTE_CHARS, MAX_RECIPIENTS
from postbell.wire.erasure import ERASED, Erase
from postbell.wire.mail import Block, Direct, Done, DoneNotes, Fail, Import, ImportEntry, Reassign, Send, Waive
from postbell.wire.plans import MAX_PLAN_TASKS, Plan, PlanTask
from tests.harness import ThreadHub
from tests.postgres import PostgresServer

TRIES = 3
LIMIT_MS = 250
TEAM = [agent_name(number) for number in range(MAX_RECIPIENTS)]
LI, BOB = TEAM[:2]
REASON = "x" * MAX_NOTE_CHARS

_chance = random.Random(7)


class Stage:
    """A hub with a team. What a case arranges is written in bulk, through the hub's own operations."""

    def __init__(self, hub):
        self.hub = hub
        self.callers = hub.do(self._add_team)

    def _add_team(self, act):
        for name in TEAM:
            members.create_member(act, name, "agent")
        opened = {name: sessions.create_session(act, name, "main", opened_by="owner")[0] for name in ("owner", *TEAM)}
        return {name: sessions.caller_of(act, act.tx.need(SessionRow, row.id)) for name, row in opened.items()}

    def call(self, name, operation, *args):
        answer = self.hub.run(self.hub.hub.call_once(uuid.uuid4().hex, self.callers[name], operation, *args))
        for _ in range(2):  # The sweep's later steps are like its first.
            self.hub.do(releasing.settle)
        return answer

    def send(self, count, to, after=(), kind="task"):
        def work(act, count):
            act = act.by(self.callers["owner"])
            behind, recipients = gates.drafted(act, gates.named(after, "after")), sending.addressed(act, to)
            return [
                store_message(act, Send(subject="Step", kind=kind), recipients, behind=behind).id for _ in range(count)
            ]

        return [sent for first in range(0, count, 100) for sent in self.hub.do(work, min(100, count - first))]

    def close(self, tasks, names, state):
        """Before anything waits for them."""
        close = "UPDATE deliveries SET state = :state, closed_at = 1, closed_by = recipient, ring_at = NULL "
        where = "WHERE message IN :tasks AND recipient IN :names"
        self.hub.do(lambda act: act.tx.execute(close + where, state=state, tasks=tasks, names=names))


def _every_ending(what, task):
    for _ in range(TRIES):
        yield f"`done`, {what}", LI, deliveries.done, task, Done(REASON)
        yield f"`reopen`, {what}", "owner", directing.reopen, task, Direct(LI)
        yield f"`fail`, {what}", LI, deliveries.fail, task, Fail(REASON)
        yield f"`reopen` after `fail`, {what}", "owner", directing.reopen, task, Direct(LI)
        yield f"`cancel`, {what}", "owner", directing.cancel, task, Direct(LI)
        yield None, "owner", directing.reopen, task, Direct(LI)


def waiters(stage):
    tasks = stage.send(100, [LI])
    stage.close(tasks[1:], [LI], "done")
    stage.send(1000, [BOB], tasks)
    yield from _every_ending("1,000 waiters on 100 tasks each", tasks[0])


def fan_in(stage):
    for state in ("open", "done", "failed"):
        tasks = stage.send(100, TEAM)
        if state != "open":
            stage.close(tasks, TEAM, state)
        for approve in (None, "owner") * TRIES:
            request = Send(to=TEAM, subject="Ship", after=tasks, approve=approve)
            what = f"Send to 100, after 100 {state} tasks of 100 recipients{', with `approve`' * bool(approve)}"
            yield what, "owner", sending.send, request


def fan_out(stage):
    tasks = stage.send(100, [LI])
    stage.close(tasks[1:], [LI], "done")
    waiting = stage.send(5, TEAM, tasks)
    yield from _every_ending("5 waiters of 100 recipients on 100 tasks each", tasks[0])
    for task in waiting[:TRIES]:
        yield "`waive` for 100 recipients", "owner", directing.waive, task, Waive(tasks[0], REASON)


def chain(stage):
    tasks = stage.send(1, [LI])
    for _ in range(999):
        tasks += stage.send(1, [BOB], tasks[-1:])
    yield from _every_ending("ahead of a chain of 1,000", tasks[0])
    for task in stage.send(TRIES, [LI]):
        yield "`block` on the end of that chain", LI, deliveries.block, task, Block("Later", tasks[-1:])
    yield None, LI, deliveries.fail, tasks[0], Fail(REASON)
    for name in TEAM[2 : 2 + TRIES]:
        request = Send(to=[BOB], subject="Ship", after=tasks[-1:])
        yield "Send after that chain, held", "owner", sending.send, request
        yield "`reassign` its end, held", "owner", directing.reassign, tasks[-1], Reassign(name)


def mesh(stage):
    layer = first = stage.send(100, [LI])
    for _ in range(10):
        layer = stage.send(100, [BOB], layer)
    yield from _every_ending("ahead of 10 layers of 100, each on the whole layer before", first[0])
    for _ in range(TRIES):
        yield "Send after those layers", "owner", sending.send, Send(to=[BOB], subject="Ship", after=layer)


def _words(size, alphabet="abcdefghijklmnopqrstuvwxyz"):
    """Hardly any word comes twice, which is the most work for the search index."""
    letters = size // len(alphabet[0].encode())
    return " ".join("".join(_chance.choices(alphabet, k=4)) for _ in range(letters // 5))


def sizes(stage):
    for _ in range(TRIES):
        yield "A 25 MiB attachment", "owner", attachments.attach, "a.bin", os.urandom(MAX_ATTACHMENT_BYTES)
        for script, alphabet in (("Latin", "abcdefghijklmnopqrstuvwxyz"), ("Greek", "αβγδεζηθικλμνξοπρστυφχψωάέ")):
            request = Send(to=TEAM, subject="Read", body=_words(MAX_BODY_BYTES, alphabet))
            yield f"A 1 MiB body of distinct {script} words, to 100", "owner", sending.send, request


def _import(count, **message):
    return Import([ImportEntry(uuid.uuid4().hex, Send(subject="Row", **message)) for _ in range(count)])


def imports(stage):
    tasks = stage.send(100, TEAM)
    for _ in range(TRIES):
        for what, request in {
            "200 entries to 100 recipients": _import(200, to=TEAM),
            "200 entries of 20 kB": _import(200, to=[LI], body=_words(20_000)),
            "10 entries after 100 tasks": _import(10, to=[LI], after=tasks),
        }.items():
            yield f"Import {what}", "owner", sending.import_entries, request


def plan(stage):
    """Ten layers, each task after two of the layer before."""
    stage.hub.owner.members.add("coders", "pool", members=TEAM[2:12])
    width = MAX_PLAN_TASKS // 10
    after = [[str(n - width), str(n // width * width - 1)] * (n >= width) for n in range(MAX_PLAN_TASKS)]
    tasks = [PlanTask(key=str(n), to="coders", subject="Step", after=keys) for n, keys in enumerate(after)]
    for goal in stage.send(TRIES, [LI]):
        yield "A plan of 200 tasks for a pool", "owner", plans.plan, Plan(tasks=tasks, review=[BOB], part_of=goal)
        yield "`cancel` the goal of that plan", "owner", directing.cancel, goal, Direct(reason=REASON)


def inbox(stage):
    for _ in range(TRIES):
        yield "Close 1,000 notes", LI, deliveries.done_notes, DoneNotes(stage.send(1000, [LI], kind="note"))
    for name in TEAM[1 : 1 + TRIES]:
        stage.send(5000, [name])
        yield "A ring for 5,000 pending tasks", name, doorbell.listen, f"wait-{name}", "hub", 0


def _heavy_task(stage):
    """The most that one task can hold, closed by all its recipients, with mail that quotes it and waits for it."""
    file = stage.call("owner", attachments.attach, "a.bin", os.urandom(MAX_ATTACHMENT_BYTES))
    request = Send(to=TEAM, subject=_words(100), body=_words(MAX_BODY_BYTES), attachments=[file.id])
    task = stage.call("owner", sending.send, request).id
    stage.call(LI, sending.send, Send(to=TEAM, reply_to=task, kind="note", body=request.body[:20_000]))
    stage.close([task], TEAM, "done")
    summed_up = "UPDATE deliveries SET summary = :words WHERE message = :task"
    stage.hub.do(lambda act: act.tx.execute(summed_up, words=_words(MAX_NOTE_CHARS), task=task))
    return task


def erase(stage):
    for _ in range(TRIES):
        task = _heavy_task(stage)
        stage.send(200, [BOB], [task])
        work = partial(erasure.erase, stage.hub.hub, stage.callers["owner"], task, Erase("A password"))
        yield "`erase` 1 MiB of words and a 25 MiB file, with 100 recipients and 200 waiters", work


def keep_days(stage):
    def send_closed(act):
        for _ in range(100):
            note = Send(subject=_words(50), body=_words(2000), kind="note")
            sent = store_message(act.by(stage.callers["owner"]), note, sending.addressed(act, [LI]))
            deliveries.done.run(act.by(stage.callers[LI]), sent.id, Done())

    for _ in range(TRIES):
        task = _heavy_task(stage)
        for _ in range(2):
            stage.hub.do(send_closed)
        stage.hub.hub.settings = replace(stage.hub.hub.settings, keep_days=1e-9)
        yield "A `keep_days` sweep of such a task and 200 notes of 2 kB", partial(retention.expire, stage.hub.hub)
        assert stage.hub.owner.show(task).subject == ERASED
        stage.hub.hub.settings = replace(stage.hub.hub.settings, keep_days=0)


CASES = (waiters, fan_in, fan_out, chain, mesh, sizes, imports, plan, inbox, erase, keep_days)


def run(cases=CASES):
    with PostgresServer(durable=True) as server:
        for case in cases:
            embedded, shared = _milliseconds(case, None), _milliseconds(case, server.new_database())
            for what in embedded:
                measured = f"SQLite {embedded[what]:.0f} ms, PostgreSQL {shared[what]:.0f} ms"
                yield Result(what, measured, f"{LIMIT_MS} ms", max(embedded[what], shared[what]) <= LIMIT_MS)


def _milliseconds(case, database):
    holds, tries, commit, writing = [], defaultdict(list), Writer._commit, purging.writing

    def timed_commit(writer, group):
        began = time.perf_counter()
        topics = commit(writer, group)
        holds.append(time.perf_counter() - began)
        return topics

    @contextmanager
    def timed_purging(raw):
        with writing(raw):
            began = time.perf_counter()
            yield
        holds.append(time.perf_counter() - began)

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(Writer, "_commit", timed_commit),
        mock.patch.object(purging, "writing", timed_purging),
    ):
        hub = ThreadHub(Path(scratch, "home"), database=database, sweep_secs=1e8, rate_limit=0).start()
        try:
            for what, *request in case(stage := Stage(hub)):
                holds.clear()
                hub.run(request[0]()) if len(request) == 1 else stage.call(*request)
                tries[what].append(max(holds))
        finally:
            hub.stop()
    return {what: 1000 * min(seconds) for what, seconds in tries.items() if what}


if __name__ == "__main__":
    raise SystemExit(report(run([case for case in CASES if case.__name__ in sys.argv[1:]] or CASES)))
