"""One store's run: clients and faults together, then the last reading, then the checker."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.harness import eventually
from tests.torture import checker
from tests.torture.cast import AGENTS, HANDS, IN_THE_POOL, PEOPLE, POOL, ROAMER, Gossip
from tests.torture.clients import CAST, Actor
from tests.torture.faults import Faults
from tests.torture.history import UNKNOWN, Reading, Who, read_journal
from tests.torture.reading import read
from tests.torture.roles import ROLES
from tests.torture.stage import Stage

_BETWEEN_FAULTS_SECS = 0.7
_MOST_FAULTS_AT_ONCE = 3
_OVERTIME_SECS = 120
_PROGRESS_SECS = 60


@dataclass(frozen=True)
class Bounds:
    """The load ends once both counts are reached, or after `seconds`. It waits for a role that has yet to succeed."""

    operations: int
    faults: int
    seconds: float


@dataclass
class Trial:
    calls: list
    reading: Reading
    faults: dict
    verdicts: dict
    mishaps: list
    """What no property names, and must not happen either: a 500, an exception in a runner, or a process's own exit."""


def run_trial(folder, store, seed, bounds, without=None):
    with Stage(folder, store, seed, without).running() as stage:
        faults = Faults(stage, seed)
        calls = _load(stage, _team(stage), faults, seed, bounds)
        for service in [*stage.hubs, *stage.runners]:
            faults.notice_death(service)
        # With nobody left to work, only the hub's own deadlines can account for what is open.
        _stop_runners(stage)
        calls += [call for journal in stage.journals.iterdir() for call in read_journal(journal)]
        reading = read(stage, calls)
    errors = [f"{call.verb} {call.mark} was answered with a 500" for call in calls if call.error == "internal"]
    errors += [f"{run['id']}: {run['note']}" for run in reading.runs if "runner met a fault" in (run["note"] or "")]
    return Trial(calls, reading, faults.done, checker.check(calls, reading), faults.deaths + errors)


def keep_history(trial, folder):
    with (folder / "calls.jsonl").open("w") as file:
        file.writelines(call.to_line() for call in trial.calls)
    (folder / "reading.json").write_text(json.dumps(vars(trial.reading)))


def _team(stage):
    """The owner gets a session of its own too, so that every write of it is in the history."""
    for name in [*AGENTS, *HANDS, ROAMER, *PEOPLE]:
        stage.owner.members.add(name, "human" if name in PEOPLE else "agent")
    stage.owner.members.add(POOL, "pool", members=IN_THE_POOL)
    opened = {name: stage.owner.sessions.open(name) for name in [*AGENTS, *HANDS, *PEOPLE, "owner"]}
    return {name: Who(session.id, name, "main", token=session.token) for name, session in opened.items()}


def _load(stage, team, faults, seed, bounds):
    calls, answered, stop, gossip = [], [], threading.Event(), Gossip()

    def settled(call):
        if call.outcome != UNKNOWN:
            answered.append(call)

    actors = [Actor(n, seed, stage.url, team["owner"], gossip, calls.append, settled) for n in range(len(CAST))]
    roles = [role(name, seed, stage, team, gossip, calls.append, settled) for name, role in ROLES.items()]
    with ThreadPoolExecutor(len(actors) + len(roles) + _MOST_FAULTS_AT_ONCE) as pool:
        enough = threading.Event()
        acting = [pool.submit(actor.keep_acting, enough) for actor in actors]
        playing = [pool.submit(role.keep_acting, stop) for role in roles]
        try:
            strikes = _strike(pool, faults, bounds, answered, [*acting, *playing])
            enough.set()
            until = time.monotonic() + _OVERTIME_SECS
            while time.monotonic() < until and not all(role.succeeded for role in roles):
                time.sleep(0.2)
        finally:
            enough.set()
            stop.set()
    for future in [*acting, *playing, *strikes]:
        future.result()
    return calls


def _strike(pool, faults, bounds, answered, clients):
    """Returns when the bounds are reached, or a client has broken down."""
    strikes, began, reported = [], time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < bounds.seconds and not any(client.done() for client in clients):
        under_way = sum(not strike.done() for strike in strikes)
        struck = faults.done.total() + under_way
        if len(answered) >= bounds.operations and faults.done.total() >= bounds.faults:
            break
        # Faults keep pace with whichever bound will end the load, so they are spread over all of it.
        progress = max(len(answered) / bounds.operations, 1.2 * elapsed / bounds.seconds)
        if struck < min(progress * (bounds.faults + 1) - 0.5, bounds.faults) and under_way < _MOST_FAULTS_AT_ONCE:
            strikes.append(pool.submit(faults.next()))
        if elapsed > reported + _PROGRESS_SECS:
            reported = elapsed
            print(f"  … {len(answered):,} answered, {struck} faults", file=sys.stderr)
        time.sleep(_BETWEEN_FAULTS_SECS)
    return strikes


def _stop_runners(stage):
    # One that was killed a moment ago must get as far as stopping its orphans.
    eventually(lambda: all(runner.said("Ctrl-C stops it") for runner in stage.runners), 300, 0.2)
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(runner.stop) for runner in stage.runners]:
            future.result()
