"""The seven properties, judged from calls and a last reading alone: no store, no log, and no word of the faults.

Each check yields one result for every case that it examines: None if it holds, else what is wrong.
"""

import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations, pairwise

from tests.torture.history import OK, REFUSED, moment

GRACE_SECS = 10
"""How long after its due time open mail may still lack an alert. Its sender is told first, and sweeps take time."""

_OPEN = ("pending", "claimed", "blocked")
_WORK = ("claim", "progress", "block", "done", "done_notes", "fail")
_MOVES = (*_WORK, "cancel", "reopen", "reassign")
# verb: the key of its event's detail that holds the call's mark
_MARKED = {
    **dict.fromkeys(("block", "fail", "cancel", "reopen", "reassign", "waive", "pause"), "reason"),
    **dict.fromkeys(("progress", "job_progress"), "note"),
    **dict.fromkeys(("done", "job_start"), "summary"),
}
_HARMLESS_REPEATS = ("done", "fail", "cancel", "waive")
# Writes with no text in the audit are counted per session. action: other verbs that may also cause it
_COUNTED = {
    "claim": ("progress",),
    "session_open": ("job_start", "runner_take"),
    **dict.fromkeys(("attach", "unpause", "schedule_add", "schedule_remove", "job_end", "job_summary"), ()),
}


@dataclass
class Verdict:
    examined: int
    violations: list


def check(calls, reading):
    verdicts = {}
    for name, (_, cases) in PROPERTIES.items():
        results = [*cases(calls, reading)]
        verdicts[name] = Verdict(len(results), [*filter(None, results)])
    return verdicts


def writes(calls, reading):
    yield from _marks(calls, reading)
    yield from _counts(calls, reading)
    yield from _moves(calls, reading)
    yield from _creations(calls, reading)


def _marks(calls, reading):
    stored = Counter(subject for _, subject in {(item["id"], item["subject"]) for item in reading.mail})
    stored.update(event["detail"].get(_MARKED[event["action"]]) for event in _events(reading, *_MARKED))
    for call in calls:
        if call.verb in _MARKED or call.verb in ("send", "import"):
            least = call.outcome == OK and call.verb not in _HARMLESS_REPEATS
            holds = least <= stored[call.mark] <= (call.outcome != REFUSED)
            yield _unless(holds, f"{call.verb} {call.mark} was {call.outcome}, and stored {stored[call.mark]} times")


def _counts(calls, reading):
    def key(session, action, message):
        return session, action, message if action == "claim" else None

    least, most = Counter(), Counter()
    for call in calls:
        for action, also in _COUNTED.items():
            if call.outcome != REFUSED and call.verb in (action, *also):
                # A take is not replayed, so each of its tries may start a run.
                most[key(call.who.session, action, call.target)] += call.tries if call.verb == "runner_take" else 1
                least[key(call.who.session, action, call.target)] += call.outcome == OK and call.verb == action
    stored = Counter(key(event["session"], event["action"], event["message"]) for event in _events(reading, *_COUNTED))
    for asked in most:
        holds = least[asked] <= stored[asked] <= most[asked]
        yield _unless(holds, f"{asked} was stored {stored[asked]} times, not {least[asked]} to {most[asked]}")


def _moves(calls, reading):
    """Each answered move is in the audit at its own moment, and a closed delivery stays so unless it is revived."""
    audited = {(event["message"], event["recipient"], event["at"]) for event in reading.events}
    states = {(item["id"], item["to"]): item["state"] for item in reading.mail}
    revivals = _by_message(calls, ("reopen", "reassign"))
    for call, told in _answered(calls, _MOVES):
        place, what = (told["message"], told["to"]), f"{call.verb} {call.mark} of {told['message']}"
        yield _unless((*place, told["updated_at"]) in audited, f"{what} was acknowledged, and is not in the audit")
        if told["state"] not in _OPEN and not any(other.ended >= call.began for other in revivals[told["message"]]):
            yield _unless(
                states.get(place) == told["state"], f"{what} left it {told['state']}, not {states.get(place)}"
            )


def _creations(calls, reading):
    inboxes = {(item["id"], item["to"]) for item in reading.mail}
    sessions = {session["id"]: session for session in reading.sessions}
    for call in (call for call in calls if call.outcome == OK):
        answer = call.answer
        match call.verb:
            case "send":
                holds = all((answer["id"], name) in inboxes for name in answer["to"])
            case "report":
                holds = (answer["id"], call.who.member) in inboxes
            case "attach":
                holds = reading.files.get(answer["id"]) == hashlib.sha256(json.dumps(call.body).encode()).hexdigest()
            case "session_open":
                holds = answer["id"] in sessions
            case "session_revoke":
                holds = sessions.get(answer["id"], {}).get("ended_at") == answer["ended_at"]
            case _:
                continue
        yield _unless(holds, f"{call.verb} {call.mark} was acknowledged as {answer['id']}, and is not there")


def done(calls, reading):
    """Whatever says `done`, be it an answer, an event or an inbox, leads back to the recipient's main session."""
    asked = defaultdict(set)
    for call in calls:
        if call.verb in ("done", "done_notes") and call.outcome != REFUSED and call.who.kind == "main":
            for message in call.messages:
                asked[message, call.who.member].add(call.who.session)
    for call, told in _answered(calls, ("done", "done_notes")):
        holds = (call.who.kind, call.who.member) == ("main", told["to"])
        yield _unless(holds, f"{call.who.member}'s {call.who.kind} session finished {told['message']} of {told['to']}")
    for event in _events(reading, "done"):
        holds = event["session"] in asked[event["message"], event["recipient"]]
        yield _unless(holds, f"event {event['seq']} is a done that no main session of the recipient asked for")
    for item in reading.mail:
        if item["state"] == "done":
            holds = asked[item["id"], item["to"]]
            yield _unless(holds, f"{item['id']} is done, and no main session of {item['to']} asked for that")


def claims(calls, reading):
    """Nobody works on a delivery inside another's lease, unless something may have ended that lease first."""
    ended = {session["id"]: moment(session["ended_at"]) for session in reading.sessions}
    moves, worked = _by_message(calls, _MOVES), defaultdict(list)
    for call, told in _answered(calls, _WORK):
        if told["closed_session"] in (None, call.who.session):  # Otherwise it only saw what another had done.
            worked[told["message"], told["to"]].append((moment(told["updated_at"]), call, told))
    for (message, _), steps in worked.items():
        for since, first, told in (step for step in steps if step[2]["state"] == "claimed"):
            holder = first.who.session
            until = min(moment(told["lease_until"]), ended.get(holder, moment(None)))
            releases = [
                call
                for call in moves[message]
                if call is not first
                and call.ended >= first.began
                and (call.who.session == holder or call.verb in ("cancel", "reassign"))
            ]
            intruders = [
                second.mark
                for at, second, _ in steps
                if since <= at < until
                and second.who.session != holder
                and not any(release.began <= second.ended for release in releases)
            ]
            yield _unless(not intruders, f"{first.mark} held {message} while it was granted to {intruders}")


def runs(calls, reading):
    """By the hub's record, by which tokens worked when, and by a lock that each process takes in its workspace."""
    started = [run for run in reading.runs if run["kind"] == "main" and run["started_at"]]
    started.sort(key=lambda run: (run["agent"], moment(run["started_at"])))
    for earlier, later in pairwise(started):
        if earlier["agent"] == later["agent"]:
            holds = moment(earlier["ended_at"]) <= moment(later["started_at"])
            yield _unless(holds, f"{later['id']} of {later['agent']} started before {earlier['id']} had ended")
    # A token lives for one stretch of time. That surely holds its first answer's arrival to its last request's start.
    stretches = defaultdict(dict)
    for call in calls:
        who = call.who
        if call.verb == "workspace":
            yield _unless(call.outcome == OK, f"{who.run} found another main process in {who.member}'s workspace")
        elif who.run and who.kind == "main" and call.outcome == OK:
            first, last = stretches[who.member].get(who.run, (call.ended, call.began))
            stretches[who.member][who.run] = min(first, call.ended), max(last, call.began)
    for agent, of_runs in stretches.items():
        both = [(a, b) for a, b in combinations(of_runs, 2) if _overlap(of_runs[a], of_runs[b])]
        yield _unless(not both, f"the tokens of two runs of {agent} worked at once: {both[:3]}")


def _overlap(one, other):
    return one[0] < other[1] and other[0] < one[1]


def deadlines(calls, reading):
    """Open mail has an open alert that will be repeated, or its due time has not long passed."""
    late = {(item["id"], item["to"]) for item in uncovered(reading) if moment(item["due"]) + GRACE_SECS < reading.at}
    for item in reading.mail:
        if item["state"] in _OPEN:
            holds = (item["id"], item["to"]) not in late
            yield _unless(holds, f"{item['id']} is {item['state']} with {item['to']}, overdue, and has no alert")


def uncovered(reading):
    """One alert stands for all of a sender's work that one cause holds, and for the mail in line behind its own."""
    alerts = [alert for alert in reading.alerts if alert["remind_at"]]
    covered = {(alert["message"], alert["member"]) for alert in alerts}
    holds = [alert["text"] for alert in alerts if alert.get("kind") == "held"]

    def is_covered(item, accounted):
        if (item["id"], item["to"]) in covered:
            return True
        if causes := item.get("held_by"):
            return any(f"from {item['sender']} is still held by {cause}" in text for cause in causes for text in holds)
        return bool(accounted.intersection(item.get("waiting_on", ())))

    left, accounted = [item for item in reading.mail if item["state"] in _OPEN], set()
    while found := [item for item in left if is_covered(item, accounted)]:
        accounted |= {item["id"] for item in found}
        left = [item for item in left if item not in found]
    return left


def gates(calls, reading):
    """Replaying the audit, no attempt starts until all that it was sent `after` is done or waived."""
    sends = [call for call in calls if call.verb == "send" and call.outcome == OK and "after" in (call.body or {})]
    ahead = {call.answer["id"]: {*call.body["after"]} for call in sends}
    unfinished, started, early = defaultdict(set), set(), {}
    for event in reading.events:
        message, name, action = event["message"], event["recipient"], event["action"]
        if action in ("claim", "block", "done") and message in ahead and (message, name) not in started:
            if not (shut := [target for target in ahead[message] if unfinished[target]]):
                started.add((message, name))
            elif action != "block":
                early[message] = f"event {event['seq']} is a {action} of {message}, and {shut[0]} was not done"
        match action:
            case "send":
                unfinished[message] = {*event["detail"].get("to", ())}
            case "reopen" | "deliver":
                unfinished[message].add(name)
                started.discard((message, name))
            case "done" | "reassign":
                unfinished[message].discard(name)
            case "waive":
                ahead.get(message, set()).discard(event["detail"]["on"])
    yield from map(early.get, ahead)


def audit(calls, reading):
    """It verifies, has no gap, and still holds every event that any client was ever shown."""
    yield _unless(reading.verification["ok"], f"verify found {reading.verification['flaws'][:1]}")
    for number, event in enumerate(reading.events, 1):
        yield _unless(event["seq"] == number, f"event {event['seq']} is in place {number}")
    hashes = {event["seq"]: event["hash"] for event in reading.events}
    for call in calls:
        for event in call.answer["items"] if call.verb == "audit" and call.outcome == OK else ():
            yield _unless(hashes.get(event["seq"]) == event["hash"], f"event {event['seq']} is not as it was shown")


PROPERTIES = {
    "writes": ("no acknowledged write lost or doubled", writes),
    "done": ("done only by the recipient's main session", done),
    "claims": ("no two holders of one claim", claims),
    "runs": ("no two main runs of an agent", runs),
    "deadlines": ("nothing open without a deadline or an alert", deadlines),
    "gates": ("only success or a waiver opens a gate", gates),
    "audit": ("audit intact", audit),
}


def _unless(holds, complaint):
    return None if holds else complaint


def _events(reading, *actions):
    return (event for event in reading.events if event["action"] in actions)


def _answered(calls, verbs):
    """Each delivery that a call was told of."""
    for call in calls:
        if call.verb in verbs and call.outcome == OK:
            for told in call.answer.get("items", [call.answer]):
                yield call, told


def _by_message(calls, verbs):
    """The calls that did, or may have done, something to each message."""
    found = defaultdict(list)
    for call in calls:
        if call.verb in verbs and call.outcome != REFUSED:
            for message in call.messages:
                found[message].append(call)
    return found
