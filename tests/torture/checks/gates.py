"""Replaying the audit, no attempt starts before what its sender named allows it."""

from collections import defaultdict

from tests.torture.checks.evidence import Ledger, asked, people, unless

_WORKING = ("claim", "progress", "submit", "done")
# These begin an attempt if nothing is in its way, and are harmless otherwise.
_WAITING = ("block", "set_aside")


def gates(calls, reading):
    """`after` needs success and `after_end` any end. A goal is finished only after its parts."""
    tasks, ledger, waived = asked(calls, reading), Ledger(reading), set()
    attempts = _Attempts()
    for event in ledger:
        task = tasks.get(message := event["message"], {})
        if event["action"] == "waive":
            waived.add((message, event["detail"]["on"]))
        if task.get("after") or task.get("after_end"):
            shut = [target for target in task.get("after", ()) if not ledger.is_done(target)]
            shut += [target for target in task.get("after_end", ()) if not ledger.has_ended(target)]
            yield from attempts.judge(event, [target for target in shut if (message, target) not in waived])
        if "parts" in task and event["action"] in ("submit", "done") and "accepted_by" not in event["detail"]:
            left = [part for part in task["parts"] if not ledger.is_done(part) and (message, part) not in waived]
            yield unless(not left, f"event {event['seq']} finishes the goal {message} before its parts {left}")


def approvals(calls, reading):
    """A person must have done the latest request, or waived it. Doing the task again takes a new yes."""
    tasks, ledger, humans = asked(calls, reading), Ledger(reading), people(reading)
    attempts, requests, granted = _Attempts(), defaultdict(list), set()
    for event in ledger:
        message, action = event["message"], event["action"]
        task, kind = ledger.about.get(message, (None, None))
        if kind == "approval":
            if action == "send":
                requests[task].append(message)
            if message == requests[task][-1] and action in ("send", "reopen"):
                granted.discard((task, "yes"))
            if message == requests[task][-1] and action == "done" and event["member"] in humans:
                granted.add((task, "yes"))
        elif person := tasks.get(message, {}).get("approve"):
            if (
                action == "waive"
                and event["member"] in humans
                and event["detail"]["on"] in (person, *requests[message])
            ):
                granted.add((message, "waiver"))
            if action == "reopen" and ledger.states[message].get(event["recipient"]) == "done":
                granted -= {(message, "yes"), (message, "waiver")}
            is_granted = (message, "yes") in granted or (message, "waiver") in granted
            yield from attempts.judge(event, [] if is_granted else [f"{person}'s yes"])


class _Attempts:
    """A gate says when an attempt may start, and does not stop one that has."""

    def __init__(self):
        self._started = set()

    def judge(self, event, shut):
        place, action = (event["message"], event["recipient"]), event["action"]
        if action in ("reopen", "deliver"):
            self._started.discard(place)
        elif place not in self._started and (action in _WORKING or (action in _WAITING and not shut)):
            self._started.add(place)
            yield unless(not shut, f"event {event['seq']} is a {action} of {place[0]}, which still waited for {shut}")
