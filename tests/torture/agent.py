"""The program of a `command` agent. Each run finishes its mail, ignores it, crashes or stalls, as the seed says."""

import fcntl
import os
import random
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from tests.torture import prying
from tests.torture.history import OK, REFUSED, Call, Who
from tests.torture.line import SESSION_OVER, Line

_STALL_SECS = 8
_DAEMON_SECS = 60


def work(line, who, habit, mail):
    if notes := [item["id"] for item in mail if item["kind"] == "note"]:
        line.call(who, "done_notes", body={"ids": notes})
    for task in [item for item in mail if item["kind"] == "task"]:
        if line.call(who, "claim", task["id"], {"lease_seconds": 60}).error in SESSION_OVER:
            return
        if habit == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if habit == "stall":
            return
        line.call(who, "progress", task["id"])
        line.call(who, "done", task["id"], {"verdict": "accept"} if task["subject"].startswith("Review: ") else None)


def stall(line, who):
    """It takes no hint, so its token is still tried after the run has ended."""
    until = time.monotonic() + _STALL_SECS
    while time.monotonic() < until:
        line.call(who, "whoami", patience=0)
        time.sleep(0.3)


def take_workspace(observe):
    """The kernel holds this lock for exactly as long as the process lives."""
    try:
        fcntl.lockf(os.open("main.lock", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        observe("workspace")
    except (BlockingIOError, PermissionError):
        observe("workspace", outcome=REFUSED)


def leave_a_daemon(observe):
    """An orphan in a session of its own, which says that it lives until it is killed."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    os.setsid()
    until = time.monotonic() + _DAEMON_SECS
    if os.fork() == 0:
        while time.monotonic() < until:
            observe("alive")
            time.sleep(0.2)
    os._exit(0)


def main(kind, seed, journals):
    name, run = os.environ["POSTBELL_AGENT"], os.environ["POSTBELL_RUN"]
    with Path(journals).with_name("starts").joinpath(f"{name}-{kind}").open("a") as starts:
        dice = random.Random(f"{seed} {name} {starts.tell()}")
        starts.write(".")
    if is_stubborn := kind == "main" and dice.random() < 0.7:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    descriptor = os.open(Path(journals, run), os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    who = Who(None, name, kind, run, os.environ["POSTBELL_TOKEN"])

    def journal(call):
        os.write(descriptor, call.to_line().encode())

    def observe(verb, target=None, outcome=OK):
        now = time.time()
        journal(Call(f"{run} {verb} {target}", who, verb, target, began=now, ended=now, outcome=outcome))

    observe("alive")
    if kind == "main":
        take_workspace(observe)
    for place, opened in prying.pry(Path(journals).with_name("places"), name, kind):
        observe("pry", place, OK if opened else REFUSED)
    line = Line(os.environ["POSTBELL_URL"], run, journal, journal)
    if not (me := line.call(who, "whoami").answer):
        return 1
    who = replace(who, session=me["session"])
    mail = (line.call(who, "inbox", query={"state": "pending", "limit": 40}).answer or {"items": []})["items"]
    if kind == "heartbeat":
        for item in mail[:2]:
            line.call(who, "done", item["id"])
        line.call(who, "report", body={"key": f"finding {dice.randrange(20)}"})
        return 0
    habit = dice.choices(["finish", "ignore", "crash", "stall"], [6, 1, 1, 1])[0]
    time.sleep(dice.uniform(0.2, 1.2))
    if habit != "ignore":
        work(line, who, habit, mail)
    if habit == "stall" or line.call(who, "whoami").error in SESSION_OVER:
        if is_stubborn:
            leave_a_daemon(observe)
        stall(line, who)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
