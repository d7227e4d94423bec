"""The program of a `command` agent. Each run finishes its mail, ignores it, crashes or stalls, as the seed says."""

import fcntl
import os
import random
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from tests.torture.history import OK, REFUSED, Call, Who
from tests.torture.line import Line

_STALL_SECS = 8


def work(line, who, habit, mail):
    if notes := [item["id"] for item in mail if item["kind"] == "note"]:
        line.call(who, "done_notes", body={"ids": notes})
    for task in [item["id"] for item in mail if item["kind"] == "task"]:
        line.call(who, "claim", task, {"lease_seconds": 60})
        if habit == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if habit == "stall":
            return
        line.call(who, "progress", task)
        line.call(who, "done", task)


def stall(line, who):
    """It takes no hint, neither TERM nor a refusal, so its token is still tried after the run has ended."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    until = time.monotonic() + _STALL_SECS
    while time.monotonic() < until:
        line.call(who, "whoami", patience=0)
        time.sleep(0.3)


def take_workspace(who, journal):
    """The kernel holds this lock for exactly as long as the process lives."""
    try:
        fcntl.flock(os.open("main.lock", os.O_CREAT | os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        outcome = OK
    except BlockingIOError:
        outcome = REFUSED
    journal(Call(f"{who.run}-workspace", who, "workspace", began=time.time(), ended=time.time(), outcome=outcome))


def main(kind, seed, journals):
    name, run = os.environ["POSTBELL_AGENT"], os.environ["POSTBELL_RUN"]
    dice = random.Random(f"{seed} {name} {sum(1 for _ in Path(journals).glob(f'{name}-{kind}-*'))}")
    descriptor = os.open(Path(journals, f"{name}-{kind}-{run}"), os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def journal(call):
        os.write(descriptor, call.to_line().encode())

    who = Who(None, name, kind, run, os.environ["POSTBELL_TOKEN"])
    if kind == "main":
        take_workspace(who, journal)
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
    if habit == "stall":
        stall(line, who)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
