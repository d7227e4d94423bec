"""Background jobs: how soon a death is reported, what a supervisor costs, and that no result is lost."""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.measure import Result, python_startup, report
from postbell.runner.jobs.folder import ACTIVE, JobFolder, jobs_in
from postbell.runner.process import stop_tree
from postbell.wire.jobs import JobQuery
from postbell.wire.mail import InboxQuery
from tests.harness import HubProcess, eventually

KILLS = 10
CONCURRENT = 100
FLOOD_BYTES = 10**9
MB = 10**6


def start(hub, member, *command):
    started = hub.cli("job", "start", "--", *command, token=member.token)
    assert started.returncode == 0, started.stderr
    return JobFolder(hub.home / "jobs", started.stdout.strip())


def peak_bytes(pid):
    """The most that the process has ever held, where the system says; else what it holds now."""
    if sys.platform != "linux":
        return psutil.Process(pid).memory_info().rss
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def seconds_until_reported(hub, member, with_supervisor):
    job = start(hub, member, "sleep", "600")
    manifest = job.load()
    began = time.perf_counter()
    for process in (manifest.supervisor, manifest.process) if with_supervisor else (manifest.process,):
        os.kill(process.pid, signal.SIGKILL)
    eventually(lambda: member.jobs.show(job.id).result, pause=0.005)
    return time.perf_counter() - began


def deaths(hub, baseline):
    member = hub.agent("killed")
    for what, with_supervisor in (("Killed job", False), ("Killed job and supervisor", True)):
        samples = [seconds_until_reported(hub, member, with_supervisor) for _ in range(KILLS)]
        median, worst = statistics.median(samples), max(samples)
        measured = f"median {median:.3f} s ({median / baseline:.1f} × `python -c pass`), worst {worst:.3f} s"
        yield Result(f"{what}, until its note exists ({KILLS} kills)", measured, "2 s", worst < 2)


def flood(hub, gate):
    member = hub.agent("loud")
    os.mkfifo(gate)
    script = f'read _ < "$0"; yes "a line of a very long build" | head -c {FLOOD_BYTES}; echo flooded; exec sleep 600'
    job = start(hub, member, "sh", "-c", script, gate)
    supervisor = job.load().supervisor.pid
    eventually(lambda: member.jobs.show(job.id).pid)
    idle = peak_bytes(supervisor)
    yield Result("Supervisor's peak RSS", f"{idle / MB:.1f} MB", "under 30 MB", idle < 30 * MB)

    gate.write_text("\n")
    eventually(lambda: member.jobs.show(job.id).output_tail.endswith("flooded\n"), timeout=600, pause=0.2)
    peak, kept = peak_bytes(supervisor), job.output.stat().st_size
    measured = f"{peak / MB:.1f} MB ({peak / idle:.2f} × idle); {kept / MB:.1f} MB kept on disk"
    yield Result("The same after 1 GB of output", measured, "under 30 MB, flat", peak < min(30 * MB, idle * 1.1))
    hub.cli("job", "cancel", job.id)


def crowd(hub):
    member = hub.agent("busy")
    script = "trap 'exit 0' USR1; sleep 3600 & wait"
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: start(hub, member, "sh", "-c", script), range(CONCURRENT)))
    running = len(member.jobs.list(JobQuery(status="running", limit=1000)).items)
    for process in [job.load().process for job in jobs]:
        os.kill(process.pid, signal.SIGUSR1)
    eventually(lambda: not any(job.ticket.exists() for job in jobs), timeout=120, pause=0.2)
    notes = Counter(item.subject.partition(":")[0] for item in member.inbox(InboxQuery(limit=1000)).items)
    met = running == CONCURRENT and notes == Counter(f"Job {job.id} completed" for job in jobs)
    measured = f"{running} ran at once; {notes.total()} notes, {len(notes)} distinct"
    yield Result(f"{CONCURRENT} concurrent jobs that end together", measured, f"{CONCURRENT} results", met)


def run():
    baseline = python_startup()
    with tempfile.TemporaryDirectory() as folder, HubProcess(Path(folder) / "home") as hub:
        try:
            yield from deaths(hub, baseline)
            yield from flood(hub, Path(folder) / "gate")
            yield from crowd(hub)
        finally:
            for job in jobs_in(hub.home / "jobs", ACTIVE):
                if supervisor := job.load().supervisor:
                    stop_tree(supervisor, grace=0)


if __name__ == "__main__":
    raise SystemExit(report(run()))
