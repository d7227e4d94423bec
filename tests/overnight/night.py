"""One night: hand over the plan, kill processes as it goes, and gather what the morning can read."""

import contextlib
import random
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from postbell.wire.audit import Event
from postbell.wire.digest import Digest
from postbell.wire.runs import RunQuery
from tests.harness import eventually
from tests.overnight.plan import CHECKER, REFUSAL, dead_ends
from tests.overnight.stage import RUN_TESTS

KILLS = ("hub", "coders' runner", "check", "checker between merging and reporting")
_STUCK_SECS = 60
# Git runs it once the branch has moved, and the checker's push does not return until it ends.
_DAWDLE = """#!/bin/sh
grep -q ' refs/heads/main$' && mv armed merged 2>/dev/null || exit 0
for tenth in $(seq 300); do [ -e merged ] && sleep 0.1; done
exit 0
"""


@dataclass
class Morning:
    """What the public API and the people's phones hold. `ids` maps the plan's keys, and `messages` is by id.

    `in_doubt` has the last notification on each phone when the hub was killed, which it may not have recorded as sent.
    """

    repository: Path
    tasks: list
    goal: str
    ids: dict
    messages: dict
    runs: list
    events: list
    alerts: list
    digest: Digest
    notifications: list
    in_doubt: list
    killed: list


class Kills:
    """Each comes once a seeded number of tasks is done, and is put off until there is work for it to interrupt."""

    def __init__(self, stage, seed, tasks):
        dice, finishable = random.Random(f"{seed} kills"), len(tasks) - len(dead_ends(tasks))
        moments = sorted(dice.choices(range(2, finishable * 2 // 3), k=len(KILLS)))
        strikes = dict(zip(KILLS, (self._hub, self._runner, self._check, self._checker), strict=True))
        self._ahead = [*zip(moments, dice.sample([*strikes.items()], len(KILLS)), strict=True)]
        self._stage, self.done, self.in_doubt = stage, [], []
        (hook := stage.repository / "hooks" / "post-receive").write_text(_DAWDLE)
        hook.chmod(0o755)

    def strike(self, finished):
        for entry in [*self._ahead]:
            moment, (name, strike) = entry
            if finished >= moment and strike():
                self.done.append(name)
                self._ahead.remove(entry)

    def _hub(self):
        if busy := self._running():
            self._stage.hub.kill()
            time.sleep(0.3)  # For what it had already written to a socket.
            self.in_doubt = [*{notice[0]: notice for notice in self._stage.phones.received}.values()]
            self._stage.hub.start()
        return busy

    def _runner(self):
        if busy := [run for run in self._running() if run.agent != CHECKER and run.pid]:
            self._restart("coders")
        return busy

    def _check(self):
        runner, until = psutil.Process(self._stage.runners["checker"].process.pid), time.monotonic() + 1
        while time.monotonic() < until:
            with contextlib.suppress(psutil.Error):
                for process in runner.children(recursive=True):
                    if process.cmdline() == RUN_TESTS:
                        process.kill()
                        return True
            time.sleep(0.02)
        return False

    def _checker(self):
        armed, merged = (self._stage.repository / name for name in ("armed", "merged"))
        if not merged.exists():
            armed.touch()
            return False
        armed.unlink(missing_ok=True)
        self._restart("checker")
        merged.unlink()
        return True

    def _restart(self, machine):
        runner = self._stage.runners[machine]
        runner.process.kill()
        runner.process.wait()
        runner.start()

    def _running(self):
        return self._stage.hub.owner.runs.list(RunQuery(state="running")).items


def spend_the_night(stage, tasks, kills):
    """It ends when nothing more can move, or nothing has for a minute. The only act of a person is the refusal."""
    owner = stage.hub.owner
    goal, ids = stage.hand_over(tasks)
    before, moved_at = None, time.monotonic()
    while time.monotonic() < moved_at + _STUCK_SECS:
        parts = owner.goal(goal).parts
        if parts != before:
            before, moved_at = parts, time.monotonic()
        if _is_settled(parts) and not owner.runs.list(RunQuery(state="running")).items:
            break
        for request in stage.approver.inbox().items:
            if request.kind == "task" and any(person != "owner" for person, *_ in stage.phones.received):
                stage.approver.fail(request.id, REFUSAL)
        if kills:
            kills.strike(sum(part.state == "done" for part in parts))
        time.sleep(0.3)
    time.sleep(3)  # For a sweep to raise any alert that is due.
    with contextlib.suppress(AssertionError):  # The judge says what is missing.
        eventually(lambda: not owner.status().unsent_notifications)
    events = [msgspec.json.decode(line, type=Event) for line in b"".join(owner.audit.export()).splitlines()]
    return Morning(
        repository=stage.repository,
        tasks=tasks,
        goal=goal,
        ids=ids,
        messages={id: owner.show(id) for id in {event.message for event in events} - {None}},
        runs=owner.runs.list(RunQuery(limit=1000)).items,
        events=events,
        alerts=owner.alerts().items + owner.alerts(ended=True).items,
        digest=owner.digest(),
        notifications=[*stage.phones.received],
        in_doubt=kills.in_doubt if kills else [],
        killed=kills.done if kills else [],
    )


def _is_settled(parts):
    stuck = set()
    for part in parts:
        if part.state == "failed" or part.held_by or stuck.intersection(part.after):
            stuck.add(part.id)
    return all(part.state == "done" or (part.id in stuck and not part.in_review) for part in parts)
