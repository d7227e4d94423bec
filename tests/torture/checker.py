"""The properties, judged from calls and a last reading alone: no store, no log, and no word of the faults.

Each check yields one result for every case that it examines: None if it holds, else what is wrong.
"""

from dataclasses import dataclass

from tests.torture.checks import audit, deadlines, erasure, gates, holders, reviews, runs, writes

PROPERTIES = {
    "writes": ("no acknowledged write lost or doubled", writes.writes),
    "plans": ("a plan whole or absent, and never doubled", writes.plans),
    "done": ("done only by the recipient's main session", holders.done),
    "claims": ("no two holders of one claim", holders.claims),
    "pools": ("no two members of a pool with one task", holders.pools),
    "gates": ("only success or a waiver opens a gate", gates.gates),
    "approvals": ("only a person's yes or waiver is an approval", gates.approvals),
    "reviews": ("reviewed work done only once another accepts that very work", reviews.reviews),
    "runs": ("no two main runs of an agent", runs.runs),
    "tokens": ("no better token within a run's reach", runs.tokens),
    "stops": ("a stopped run's token and processes end", runs.stops),
    "deadlines": ("nothing open without a deadline or an alert", deadlines.deadlines),
    "erasure": ("erased text gone, and the audit still sound", erasure.erasure),
    "audit": ("audit intact", audit.audit),
}


@dataclass
class Verdict:
    examined: int
    violations: list


def check(calls, reading):
    return {name: judge(name, calls, reading) for name in PROPERTIES}


def judge(name, calls, reading):
    results = [*PROPERTIES[name][1](calls, reading)]
    return Verdict(len(results), [*filter(None, results)])
