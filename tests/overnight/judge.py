"""The judge. It knows the plan, and reads only git, the public API and what reached people's phones.

Each property yields, for each thing that it examines, None or what is wrong with it.
"""

import subprocess
import tempfile
from collections import Counter

from tests.overnight.night import KILLS
from tests.overnight.plan import APPROVER, NEVER, REFUSAL, dead_ends
from tests.overnight.stage import RUN_TESTS, git


def tips(morning):
    """Every commit that the branch has pointed at, oldest first."""
    return git(morning.repository, "reflog", "show", "--format=%H", "main").split()[::-1]


def the_branch_always_passed(morning):
    with tempfile.TemporaryDirectory() as folder:
        git(folder, "clone", "--shared", morning.repository, ".")
        for commit in tips(morning):
            git(folder, "checkout", commit)
            git(folder, "clean", "-fdx")
            ran = subprocess.run(RUN_TESTS, cwd=folder, capture_output=True, text=True)
            yield f"{commit[:12]}: {ran.stderr.splitlines()[-1]}" if ran.returncode else None


def what_could_be_finished_landed_once(morning):
    trailer = "--format=%(trailers:key=Postbell-Landed,valueonly)"
    landings = Counter(git(morning.repository, "log", trailer, *tips(morning)).split())
    files = git(morning.repository, "ls-tree", "-r", "--name-only", "main").split()
    branches, stuck = git(morning.repository, "branch", "--list"), dead_ends(morning.tasks)
    for task in morning.tasks:
        id = morning.ids[task.key]
        found = landings[id], f"shop/{task.key}.py" in files, _delivery(morning, id).state == "done"
        if found != ((0, False, False) if task.key in stuck else (1, True, True)):
            yield f"{task.key} landed {found[0]} times, and is {_delivery(morning, id).state}"
        else:
            yield f"{task.key} left a branch behind" if found[0] and id in branches else None


def nothing_ran_behind_a_shut_gate(morning):
    stuck = dead_ends(morning.tasks)
    for task in morning.tasks:
        id = morning.ids[task.key]
        starts = [run.started_at or run.queued_at for run in morning.runs if id in (run.lead, *run.messages)]
        opened = [_delivery(morning, morning.ids[key]).closed_at for key in task.after]
        if task.key in stuck and task.fault != "impossible":
            yield f"{task.key} ran, though {stuck[task.key].key} should hold it" if starts else None
        elif starts and opened:
            yield f"{task.key} ran too early" if None in opened or min(starts) < max(opened) else None


def the_digest_gives_each_true_cause(morning):
    """Each task that is left over is listed under its cause, and under no other."""
    digest, stuck = morning.digest, dead_ends(morning.tasks)
    for key, cause in stuck.items():
        id, source = morning.ids[key], morning.ids[cause.key]
        if cause.fault == "refused":
            request = next(gate.id for gate in morning.messages[source].gates if gate.kind == "approve")
            true, words = (request, "refused"), REFUSAL
        else:
            true, words = (source, "failed"), NEVER
        given = {(one.id, one.why): one.reason for one in digest.held if id in one.holds}
        given |= {(one.id, "failed"): one.text for one in digest.failed if one.id == id}
        yield None if [*given] == [true] and words in given[true] else f"{key} is explained by {given}"
    landed = {one.id: one.landed for one in digest.done if one.landed}
    finishable = {id for key, id in morning.ids.items() if key not in stuck}
    agrees = landed.keys() == finishable and {*landed.values()} == {*tips(morning)[1:]}
    yield None if agrees else "Its list of what landed differs from git's"


def each_cause_was_told_once(morning):
    """The causes are the request for approval, its refusal, the task that cannot succeed, and a finished goal."""
    causes = {("owner", morning.goal): 0} if not dead_ends(morning.tasks) else {}
    for task in morning.tasks:
        if task.fault == "impossible":
            causes["owner", NEVER] = 0
        if task.fault == "refused":
            causes |= {("owner", REFUSAL): 0, (APPROVER, task.key): 0}
    told = Counter(morning.notifications)
    told.subtract(notice for notice in morning.in_doubt if told[notice] > 1)
    for person, title, text in told.elements():
        about = [cause for cause in causes if cause[0] == person and cause[1] in title + text]
        yield None if about else f"{person} was disturbed for nothing: {title}"
        for cause in about:
            causes[cause] += 1
    for (person, cause), times in causes.items():
        yield None if times == 1 else f"{person} was told {times} times of {cause!r}"


def nobody_had_to_act(morning):
    first_run = min(run.queued_at for run in morning.runs)
    refusals = [event.at for event in morning.events if (event.member, event.action) == (APPROVER, "fail")]
    for event in morning.events:
        if event.at > first_run and event.member in ("owner", APPROVER) and event.session_kind == "main":
            is_refusal = event.member == APPROVER and event.at in refusals
            yield None if is_refusal else f"{event.member} had to {event.action}"
    yield f"Alerts asked for a person: {morning.alerts}" if morning.alerts else None
    waiting = [id for id in morning.ids.values() if _delivery(morning, id).state in ("pending", "claimed")]
    waiting += [id for id in morning.ids.values() if (one := _delivery(morning, id)).in_review or one.set_aside]
    yield f"Work stood still: {waiting}" if waiting else None


def every_fault_struck(morning):
    """A night on which a fault missed has proved nothing about it."""

    def sent_back(fault, words):
        ids = [morning.ids[task.key] for task in morning.tasks if task.fault == fault]
        events = [event for event in morning.events if event.action == "send_back" and event.message in ids]
        return any(words in event.detail["reason"] for event in events)

    outcomes = Counter(run.outcome for run in morning.runs)
    struck = {
        "work that breaks the tests": sent_back("breaks", "FAIL: test_part"),
        "changes that fail together": sent_back("migration", "two migrations share a number"),
        "a merge conflict": sent_back("route", "conflicts with main"),
        "done with nothing done": sent_back("empty", "Nothing was changed"),
        "a task that cannot succeed": sent_back("impossible", NEVER),
        "a refused approval": any(event.action == "fail" and event.member == APPROVER for event in morning.events),
        "a usage limit": outcomes["limited"],
        "a hang": outcomes["timed_out"],
        **{f"kill -9 of the {name}": name in morning.killed for name in KILLS},
    }
    yield from (None if happened else f"It never met {fault}" for fault, happened in struck.items())


ALWAYS = (
    the_branch_always_passed,
    what_could_be_finished_landed_once,
    nothing_ran_behind_a_shut_gate,
    each_cause_was_told_once,
    nobody_had_to_act,
)
WITH_FAULTS = (*ALWAYS, the_digest_gives_each_true_cause, every_fault_struck)


def _delivery(morning, id):
    return next(one for one in morning.messages[id].deliveries if not one.reassigned_to)
