"""One store's run: clients and faults together, then a time for deadlines to pass, then the last reading."""

import hashlib
import itertools
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from urllib.parse import urlencode

from tests.harness import eventually
from tests.torture import checker
from tests.torture.clients import AGENTS, CAST, PEOPLE, ROAMER, Actor, Gossip
from tests.torture.faults import Faults
from tests.torture.history import OK, UNKNOWN, Reading, Who, read_journal
from tests.torture.stage import Stage

_BETWEEN_FAULTS_SECS = 0.7
_MOST_FAULTS_AT_ONCE = 3
_SETTLE_SECS = 120
_PROGRESS_SECS = 60


@dataclass(frozen=True)
class Bounds:
    """The load ends once both counts are reached, or after `seconds`."""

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
    """What no property names, and must not happen either: a 500, or a process that exits by itself."""


def run_trial(folder, store, seed, bounds, without=None):
    with Stage(folder, store, seed, without).running() as stage:
        for name in [*AGENTS, ROAMER, *PEOPLE]:
            stage.owner.members.add(name, "human" if name in PEOPLE else "agent")
        faults = Faults(stage, seed)
        calls = _load(stage, faults, seed, bounds)
        for service in [*stage.hubs, *stage.runners]:
            faults.notice_death(service)
        # With nobody left to work, only the hub's own deadlines can account for what is open.
        _stop_runners(stage)
        calls += [call for journal in stage.journals.iterdir() for call in read_journal(journal)]
        reading = _read(stage, calls)
    errors = [f"{call.verb} {call.mark} was answered with a 500" for call in calls if call.error == "internal"]
    return Trial(calls, reading, faults.done, checker.check(calls, reading), faults.deaths + errors)


def keep_history(trial, folder):
    (folder / "calls.jsonl").write_text("".join(call.to_line() for call in trial.calls))
    (folder / "reading.json").write_text(json.dumps(asdict(trial.reading)))


def _load(stage, faults, seed, bounds):
    calls, answered, stop, gossip = [], [], threading.Event(), Gossip()
    opened = stage.owner.sessions.open("owner")  # Its own session, so that every write of it is in the history.
    owner = Who(opened.id, "owner", "main", token=opened.token)

    def settled(call):
        if call.outcome != UNKNOWN:
            answered.append(call)

    with ThreadPoolExecutor(len(CAST) + _MOST_FAULTS_AT_ONCE) as pool:
        actors = [Actor(number, seed, stage.url, owner, gossip, calls.append, settled) for number in range(len(CAST))]
        acting, strikes = [pool.submit(actor.keep_acting, stop) for actor in actors], []
        began, reported = time.monotonic(), 0
        try:
            while (elapsed := time.monotonic() - began) < bounds.seconds and not any(f.done() for f in acting):
                under_way = sum(not strike.done() for strike in strikes)
                struck = faults.done.total() + under_way
                if len(answered) >= bounds.operations and faults.done.total() >= bounds.faults:
                    break
                # Faults keep pace with whichever bound will end the load, so they are spread over all of it.
                progress = max(len(answered) / bounds.operations, 1.2 * elapsed / bounds.seconds)
                if (
                    struck < min(progress * (bounds.faults + 1) - 0.5, bounds.faults)
                    and under_way < _MOST_FAULTS_AT_ONCE
                ):
                    strikes.append(pool.submit(faults.next()))
                if elapsed > reported + _PROGRESS_SECS:
                    reported = elapsed
                    print(f"  … {len(answered):,} answered, {struck} faults", file=sys.stderr)
                time.sleep(_BETWEEN_FAULTS_SECS)
        finally:
            stop.set()
    for future in [*acting, *strikes]:
        future.result()
    return calls


def _stop_runners(stage):
    # One that was killed a moment ago must get as far as stopping its orphans.
    eventually(lambda: all(runner.said("Ctrl-C stops it") for runner in stage.runners), 90, 0.2)
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(runner.stop) for runner in stage.runners]:
            future.result()


def _read(stage, calls):
    until = time.monotonic() + _SETTLE_SECS
    while time.monotonic() < until and _may_yet_be_covered(_read_mail(stage, state="open")):
        time.sleep(1)
    reading = _read_mail(stage)
    reading.sessions = _pages(stage, "/v1/sessions", ended="true")
    reading.runs = _pages(stage, "/v1/runs")
    reading.events = _pages(stage, "/v1/audit", notes="true")
    reading.verification = _get(stage, "/v1/audit/verify").json
    for call in calls:
        if call.verb == "attach" and call.outcome == OK:
            content = _get(stage, f"/v1/attachments/{call.answer['id']}").body
            reading.files[call.answer["id"]] = hashlib.sha256(content).hexdigest()
    return reading


def _may_yet_be_covered(reading):
    return len(checker.uncovered(reading)) > sum(map(bool, checker.deadlines([], reading)))


def _read_mail(stage, **filters):
    """Alerts are read on both sides of the mail, since one may begin or end while the pages are turned."""
    at, before = time.time(), _pages(stage, "/v1/alerts")
    mail = _pages(stage, "/v1/messages", **filters)
    for item in mail:
        if item["state"] == "blocked":
            deliveries = _get(stage, f"/v1/messages/{item['id']}").json["deliveries"]
            own = next(delivery for delivery in deliveries if delivery["to"] == item["to"])
            item |= {"waiting_on": own["waiting_on"], "held_by": own["held_by"]}
    return Reading(at, mail, before + _pages(stage, "/v1/alerts"))


def _pages(stage, path, **query):
    pages = []
    while True:
        answer = _get(stage, f"{path}?{urlencode({**query, 'limit': 1000})}")
        assert answer.status == 200, answer.body
        pages.append(answer.json["items"])
        if not (cursor := answer.json["next"]):
            return [*itertools.chain(*pages)]
        query["cursor"] = cursor


def _get(stage, path):
    """A hub may learn only from this request that its connection to the database was broken."""
    return eventually(lambda: (answer := stage.http("GET", path)).status != 503 and answer, 60, 0.2)
