"""Work that needs review is not done until someone other than its author accepts that very work."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.torture.checks.evidence import Ledger, asked, people, unless
from tests.torture.history import REFUSED


@dataclass
class _Submission:
    event: dict
    reviews: dict = field(default_factory=dict)
    """Whom each was first sent to."""
    accepted: set = field(default_factory=set)


def reviews(calls, reading):
    """An acceptance counts if its session asked for it, and only for the submission that its review was sent for."""
    tasks, ledger, humans = asked(calls, reading), Ledger(reading), people(reading)
    accepts = {(call.target, call.who.session) for call in calls if _may_have_accepted(call)}
    holders, submitted, finished = defaultdict(set), {}, set()
    for event in ledger:
        message, action = event["message"], event["action"]
        task, kind = ledger.about.get(message, (None, None))
        if kind == "review":
            if action == "send" and task in submitted:
                submitted[task].reviews[message] = event["recipient"]
            elif action == "done":
                yield unless(event["member"] not in holders[task], f"{event['member']} reviewed its own {task}")
                if task in submitted and (message, event["session"]) in accepts:
                    submitted[task].accepted.add(message)
        elif action in ("send", "deliver") and event["recipient"]:
            holders[message].add(event["recipient"])
        if action == "submit":
            submitted[message] = _Submission(event)
        elif action == "done" and (message in submitted or tasks.get(message, {}).get("review")):
            finished.add((message, event["recipient"]))
            flaw = _flaw(submitted.pop(message, None), event, tasks.get(message, {}).get("review", ()), humans)
            yield flaw and f"event {event['seq']} finishes {message}, {flaw}"
        elif action in ("send_back", "fail", "cancel", "reassign", "reopen") and message in submitted:
            submitted[message] = _Submission(event)
    for item in reading.mail:
        if item["state"] == "done" and tasks.get(item["id"], {}).get("review"):
            yield unless((item["id"], item["to"]) in finished, f"{item['id']} is done, and the audit does not say how")


def _may_have_accepted(call):
    return call.verb == "done" and call.outcome != REFUSED and (call.body or {}).get("verdict") == "accept"


def _flaw(submission, done, named, humans):
    if submission is None or submission.event["action"] != "submit":
        return "which was not in review"
    if not submission.reviews or (refused := submission.reviews.keys() - submission.accepted):
        return f"and {refused if submission.reviews else 'nobody'} had accepted nothing"
    # A person stands in for a reviewer who has held the task.
    first_asked = [*submission.reviews.values()]
    stand_ins = sum(name in humans for name in first_asked) - len({*named} & {*first_asked} & humans)
    if len(skipped := {*named} - {*first_asked}) > stand_ins:
        return f"and {skipped} never saw it"
    before, after = submission.event, done
    same = "erased" in before["detail"] or before["detail"].get("summary") == after["detail"].get("summary")
    return unless(same and before["session"] == after["session"], "with other work than was reviewed")
