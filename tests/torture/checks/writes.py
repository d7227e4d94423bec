"""An accepted call took effect once, a refused one never, and an unanswered one at most once."""

import hashlib
import json
from collections import Counter, defaultdict

from tests.torture.checks.evidence import MOVES, OPEN, answered, by_message, events, unless
from tests.torture.history import OK, REFUSED

# verb: the key of its event's detail that holds the call's mark
_MARKED = {
    **dict.fromkeys(("block", "fail", "cancel", "reopen", "reassign", "waive", "pause"), "reason"),
    **dict.fromkeys(("progress", "job_progress"), "note"),
    **dict.fromkeys(("done", "submit", "job_start"), "summary"),
}
_HARMLESS_REPEATS = ("done", "fail", "cancel", "waive")
# Writes with no text in the audit are counted per session. action: other verbs that may also cause it
_COUNTED = {
    "claim": ("progress",),
    "session_open": ("job_start", "runner_take"),
    **dict.fromkeys(("attach", "unpause", "schedule_add", "schedule_remove", "job_end", "job_summary"), ()),
}


def writes(calls, reading):
    yield from _marks(calls, reading)
    yield from _counts(calls, reading)
    yield from _moves(calls, reading)
    yield from _creations(calls, reading)


def plans(calls, reading):
    stored = defaultdict(set)
    for item in reading.mail:
        stored[item["subject"]].add(item["id"])
    for call in (call for call in calls if call.verb == "plan"):
        found = [stored[subject] for subject in (call.mark, *(task["subject"] for task in call.body["tasks"]))]
        if call.outcome == REFUSED or call.body.get("dry_run"):
            holds = not any(found)
        elif call.outcome == OK:
            holds = found == [{id} for id in (call.answer["id"], *call.answer["tasks"].values())]
        else:
            holds = {*map(len, found)} in ({0}, {1})
        yield unless(holds, f"plan {call.mark} was {call.outcome}, and its goal and tasks are stored as {found}")


def _marks(calls, reading):
    stored = Counter(subject for _, subject in {(item["id"], item["subject"]) for item in reading.mail})
    # The `done` that ends a review repeats the summary that was submitted.
    marked = (event for event in events(reading, *_MARKED) if "accepted_by" not in event["detail"])
    stored.update(event["detail"].get(_MARKED[event["action"]]) for event in marked)
    erased = {event["message"] for event in events(reading, "erase")} - {None}
    for call in calls:
        if call.verb in _MARKED or call.verb in ("send", "import"):
            least = call.outcome == OK and call.verb not in _HARMLESS_REPEATS
            least = least and (call.answer["id"] if call.verb == "send" else call.target) not in erased
            least = least and not (call.verb == "import" and call.answer["items"][0]["problem"])
            holds = least <= stored[call.mark] <= (call.outcome != REFUSED)
            yield unless(holds, f"{call.verb} {call.mark} was {call.outcome}, and stored {stored[call.mark]} times")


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
    stored = Counter(key(event["session"], event["action"], event["message"]) for event in events(reading, *_COUNTED))
    for asked in most:
        holds = least[asked] <= stored[asked] <= most[asked]
        yield unless(holds, f"{asked} was stored {stored[asked]} times, not {least[asked]} to {most[asked]}")


def _moves(calls, reading):
    """Each answered move is in the audit at its own moment, and a closed delivery stays so unless it is revived."""
    audited = {(event["message"], event["recipient"], event["at"]) for event in reading.events}
    states = {(item["id"], item["to"]): item["state"] for item in reading.mail}
    revivals = by_message(calls, ("reopen", "reassign"))
    for call, told in answered(calls, MOVES):
        place, what = (told["message"], told["to"]), f"{call.verb} {call.mark} of {told['message']}"
        yield unless((*place, told["updated_at"]) in audited, f"{what} was acknowledged, and is not in the audit")
        is_closed = told["state"] not in OPEN and not told.get("reassigned_to")  # A pool may hand it back.
        if is_closed and not any(other.ended >= call.began for other in revivals[told["message"]]):
            yield unless(states.get(place) == told["state"], f"{what} left it {told['state']}, not {states.get(place)}")


def _creations(calls, reading):
    inboxes = {(item["id"], item["to"]) for item in reading.mail}
    sessions = {session["id"]: session for session in reading.sessions}
    erasing = {call.target for call in calls if call.verb == "erase" and call.outcome != REFUSED}
    sends = (call for call in calls if call.verb == "send" and call.outcome == OK and call.answer["id"] in erasing)
    erased_files = {file for send in sends for file in send.body.get("attachments", ())}
    for call in (call for call in calls if call.outcome == OK):
        answer = call.answer
        match call.verb:
            case "send":
                holds = all((answer["id"], name) in inboxes for name in answer["to"])
            case "report":
                holds = (answer["id"], call.who.member) in inboxes
            case "attach" if answer["id"] not in erased_files:
                holds = reading.files.get(answer["id"]) == hashlib.sha256(json.dumps(call.body).encode()).hexdigest()
            case "session_open":
                holds = answer["id"] in sessions
            case "session_revoke":
                holds = sessions.get(answer["id"], {}).get("ended_at") == answer["ended_at"]
            case _:
                continue
        yield unless(holds, f"{call.verb} {call.mark} was acknowledged as {answer['id']}, and is not there")
