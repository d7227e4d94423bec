"""Who may work on a task and finish it."""

from collections import Counter, defaultdict

from tests.torture.checks.evidence import MOVES, OPEN, WORK, Ledger, answered, by_message, events, unless
from tests.torture.history import REFUSED, moment


def done(calls, reading):
    """Whatever says `done`, be it an answer, an event or an inbox, leads back to the recipient's main session."""
    asked = defaultdict(set)
    for call in calls:
        if call.verb in ("done", "done_notes") and call.outcome != REFUSED and call.who.kind == "main":
            for message in call.messages:
                asked[message, call.who.member].add(call.who.session)
    for call, told in answered(calls, ("done", "done_notes")):
        holds = (call.who.kind, call.who.member) == ("main", told["to"])
        yield unless(holds, f"{call.who.member}'s {call.who.kind} session finished {told['message']} of {told['to']}")
    for event in events(reading, "done"):
        holds = event["session"] in asked[event["message"], event["recipient"]]
        yield unless(holds, f"event {event['seq']} is a done that no main session of the recipient asked for")
    for item in reading.mail:
        if item["state"] == "done":
            holds = asked[item["id"], item["to"]]
            yield unless(holds, f"{item['id']} is done, and no main session of {item['to']} asked for that")


def claims(calls, reading):
    """Nobody works on a delivery inside another's lease, unless something may have ended that lease first."""
    ended = {session["id"]: moment(session["ended_at"]) for session in reading.sessions}
    stopped = {event["detail"]["run"]: moment(event["at"]) for event in events(reading, "run_stop")}
    ended |= {run["session"]: stopped[run["id"]] for run in reading.runs if run["id"] in stopped}
    moves, worked = by_message(calls, MOVES), defaultdict(list)
    for call, told in answered(calls, WORK):
        if told["state"] in OPEN or told["closed_session"] == call.who.session:  # Or it only saw what was done.
            worked[told["message"], told["to"]].append((moment(told["updated_at"]), call, told))
    for (message, _), steps in worked.items():
        for since, first, told in (step for step in steps if step[2]["state"] == "claimed"):
            holder = first.who.session
            until = min(moment(told["lease_until"]), ended.get(holder, moment(None)))
            # A goal or the hub can close it unasked, but then only a reopening lets anyone else in.
            releases = [
                call
                for call in moves[message]
                if call is not first
                and call.ended >= first.began
                and (call.who.session == holder or call.verb in ("cancel", "reassign", "reopen"))
            ]
            intruders = [
                second.mark
                for at, second, _ in steps
                if since <= at < until
                and second.who.session != holder
                and not any(release.began <= second.ended for release in releases)
            ]
            yield unless(not intruders, f"{first.mark} held {message} while it was granted to {intruders}")


def pools(calls, reading):
    """A task that was sent to one name and has been in a pool is in one inbox whenever it is worked on, and at last."""
    names = {member["name"] for member in reading.members if member["kind"] == "pool"}
    ledger, single, pooled = Ledger(reading), set(), set()
    for event in ledger:
        message, action = event["message"], event["action"]
        if action == "send" and event["recipient"]:
            single.add(message)
        if action in ("send", "deliver") and message in single and event["recipient"] in names:
            pooled.add(message)
        if action in ("claim", "progress", "block", "submit", "done") and message in pooled:
            holders = [*ledger.states[message]]
            yield unless(holders == [event["recipient"]], f"at event {event['seq']}, {message} was with {holders}")
    inboxes = Counter(item["id"] for item in reading.mail if item["id"] in pooled and item["state"] != "cancelled")
    yield from (f"{message} is in {count} inboxes" for message, count in inboxes.items() if count > 1)
