"""Runs: one at a time, kept from better tokens, and gone once they are stopped."""

from collections import defaultdict
from itertools import pairwise

from tests.torture.checks.evidence import events, unless
from tests.torture.history import OBSERVATIONS, OK, moment

STOP_SECS = 30
"""How long a stopped run may live. Its runner may be frozen or cut off, and the machine may be busy."""


def runs(calls, reading):
    """By the hub's record, by which tokens worked when, and by a lock that each process takes in its workspace."""
    started = [run for run in reading.runs if run["kind"] == "main" and run["started_at"]]
    started.sort(key=lambda run: (run["agent"], moment(run["started_at"])))
    for earlier, later in pairwise(started):
        if earlier["agent"] == later["agent"]:
            holds = moment(earlier["ended_at"]) <= moment(later["started_at"])
            yield unless(holds, f"{later['id']} of {later['agent']} started before {earlier['id']} had ended")
    # A token lives for one stretch of time. That surely holds its first answer's arrival to its last request's start.
    stretches = defaultdict(dict)
    for call in calls:
        who = call.who
        if call.verb == "workspace":
            yield unless(call.outcome == OK, f"{who.run} found another main process in {who.member}'s workspace")
        elif who.run and who.kind == "main" and call.outcome == OK and call.verb not in OBSERVATIONS:
            first, last = stretches[who.member].get(who.run, (call.ended, call.began))
            stretches[who.member][who.run] = min(first, call.ended), max(last, call.began)
    for agent, of_runs in stretches.items():
        longest = None
        for run in sorted(of_runs, key=of_runs.get):
            if longest:
                both = _overlap(of_runs[longest], of_runs[run])
                yield unless(not both, f"the tokens of {longest} and {run}, both of {agent}, worked at once")
            longest = max(longest or run, run, key=lambda each: of_runs[each][1])


def _overlap(one, other):
    return one[0] < other[1] and other[0] < one[1]


def tokens(calls, reading):
    for call in calls:
        if call.verb == "pry":
            yield unless(call.outcome != OK, f"{call.who.run} of {call.who.member} could open {call.target}")


def stops(calls, reading):
    """Its token dies with the order, and its processes before its runner says so. Only real processes make a case."""
    ordered = {event["detail"]["run"]: moment(event["at"]) for event in events(reading, "run_stop")}
    ends = events(reading, "run_end")
    reported = {event["detail"]["run"]: moment(event["at"]) for event in ends if "exit_code" in event["detail"]}
    yield from filter(None, _orders(calls, reading, ordered))
    last_sign = {}
    for call in calls:
        if (run := call.who.run) in ordered and (call.verb == "alive" or run in last_sign):
            last_sign[run] = max(last_sign.get(run, 0), call.began)
    for run, sign in last_sign.items():
        yield unless(sign < ordered[run] + STOP_SECS, f"{run} lived {sign - ordered[run]:.0f} s after it was stopped")
        if run in reported:
            yield unless(
                sign <= reported[run], f"{run} lived {sign - reported[run]:.1f} s after it was said to be gone"
            )


def _orders(calls, reading, ordered):
    """Each acknowledged stop, `pause --now` and revocation stopped the runs that were going, and their tokens."""
    pauses = {call.mark: call for call in calls if call.verb == "pause" and call.outcome == OK and call.body.get("now")}
    running, stopped_by = defaultdict(set), []
    for event in events(reading, "run_start", "run_end", "pause"):
        own, detail = running[event["recipient"]], event["detail"]
        if event["action"] == "pause":
            stopped_by += [(run, pauses[detail["reason"]]) for run in own if detail.get("reason") in pauses]
        else:
            (own.add if event["action"] == "run_start" else own.discard)(detail["run"])
    sessions = {run["session"]: run for run in reading.runs}
    for call in (call for call in calls if call.outcome == OK):
        if call.verb == "run_stop":
            stopped_by.append((call.target, call))
        elif call.verb == "session_revoke" and call.target in sessions:
            run = sessions[call.target]
            stopped_by += [(run["id"], call)] * (moment(run["ended_at"]) > call.ended)
    accepted = defaultdict(float)
    for call in calls:
        if call.who.run and call.verb not in OBSERVATIONS and call.outcome == OK:
            accepted[call.who.run] = max(accepted[call.who.run], call.began)
    for run, call in stopped_by:
        yield unless(run in ordered, f"{call.verb} {call.mark} was acknowledged, and {run} was not stopped")
        yield unless(accepted[run] < call.ended, f"the token of {run} still worked after {call.verb} {call.mark}")
