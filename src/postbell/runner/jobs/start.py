"""Starting a job: refuse what cannot work, register it with the hub, and hand it to a supervisor."""

import os
import pickle
import re
import shlex
import shutil
import socket
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from subprocess import PIPE

from msgspec import Struct

from postbell.client import Client
from postbell.files import default_home, write_atomically
from postbell.runner.confinement.cell import Bounds
from postbell.runner.confinement.fitting import fit
from postbell.runner.jobs.folder import ACTIVE, Damaged, JobFolder, jobs_in, prepare
from postbell.runner.jobs.manifest import Manifest
from postbell.runner.jobs.memory import MB, read_memory
from postbell.runner.jobs.scan import scan, settle
from postbell.runner.jobs.settings import Settings, load_settings
from postbell.runner.jobs.ticket import issue_ticket
from postbell.runner.launcher import launch
from postbell.runner.redaction import Secrets, keys_in
from postbell.runner.runtimes import runtime_named
from postbell.runner.runtimes.vendor import one_off
from postbell.wire.base import MAX_NOTE_CHARS, clip, parse, storable
from postbell.wire.errors import Conflict, Invalid, NotFound, PostbellError
from postbell.wire.jobs import EndJob, StartedJob, StartJob
from postbell.workspace.presence import KnownFolders

_SUMMARY_CHARS = 100
_FOR_PYTHON = re.compile(r"PYTHON\w+|\w*LD_LIBRARY_PATH|HOME|LANG|LC_\w+")


class Plan(Struct, frozen=True, kw_only=True):
    """A `command`, or an `agent` with its `prompt`."""

    command: list[str] = []
    workdir: Path
    agent: str | None = None
    prompt: str = ""
    model: str | None = None
    bypass_permissions: bool = False
    summary: str | None = None
    timeout_secs: float | None = None
    stall_secs: float | None = None
    reply_to: str | None = None
    channel: str | None = None
    target: str | None = None
    retry_of: str | None = None
    reason: str | None = None


def start(
    jobs_dir: Path,
    url: str | None,
    token: str,
    plan: Plan,
    *,
    force: bool,
    env: Mapping[str, str],
    bounds: Bounds | None,
) -> Manifest:
    """Returns once the job's process exists. `token` is the caller's: it registers the job and goes no further."""
    settings = load_settings(jobs_dir, env)
    command = plan.command
    if plan.agent:
        command = list(one_off(plan.agent, model=plan.model, bypass_permissions=plan.bypass_permissions)[0].argv)
    workdir = plan.workdir.expanduser().absolute()
    environment = _environment_without(token, env)
    if plan.agent and bounds and (runtime := runtime_named(plan.agent)):
        bounds, command = fit(bounds, runtime, command, workdir, environment)
    _refuse_lost(workdir, jobs_dir)
    _refuse_unstartable(command, workdir, environment["PATH"])
    prepare(jobs_dir)
    scan(jobs_dir)
    if plan.agent and not force:
        _refuse_without_memory(jobs_dir, settings)
    request = _request(plan, command, env)
    with Client(url, token) as client:
        started = client.jobs.start(request)
    job = JobFolder(jobs_dir, started.id)
    manifest = _manifest(job, plan, started, settings, request.summary, command, workdir)
    environment |= {"POSTBELL_URL": client.url, "POSTBELL_JOB": job.id, "POSTBELL_JOBS_DIR": str(jobs_dir)}
    try:
        with job.lock() as lock:
            assert lock is not None
            issue_ticket(job, client.url, started.token)
            if plan.agent:
                write_atomically(job.prompt, plan.prompt, private=True)
            job.save(manifest)
            _hand_over(job, lock, environment, bounds)
    except OSError as error:
        problem = f"Job {job.id} could not be set up in {jobs_dir}: {error.strerror}."
        with suppress(PostbellError), Client(client.url, started.token) as as_job:
            as_job.jobs.end(job.id, EndJob("failed", note=storable(problem)))
        raise PostbellError(f"{problem} Fix that and start it again.", "os_error") from None
    settle(job)
    manifest = job.load() or manifest
    if manifest.process is None and manifest.status != "running":
        raise Invalid(f"{manifest.note} Job {job.id} is recorded as {manifest.status}.", "not_started")
    return manifest


def plan_retry(job: JobFolder, reason: str, member: str | None) -> Plan:
    """The same work again. The command comes from this machine's manifest, never from the hub."""
    settle(job)
    if (old := job.load()) is None or member not in (None, old.member):
        raise NotFound(
            f"Job {job.id} has no manifest in {job.jobs_dir}. Retry it on the machine that ran it, "
            "or use `postbell job start`."
        )
    if old.status == "running":
        raise Conflict(
            f"Job {job.id} is still running. Wait, or `postbell job cancel {job.id}` first.", "still_running"
        )
    if not old.command:
        raise Damaged(f"The command of job {job.id} was lost with its manifest. Use `postbell job start`.")
    return Plan(
        command=old.command,
        workdir=Path(old.workdir),
        agent=old.agent,
        prompt=job.prompt.read_text(encoding="utf-8") if old.agent else "",
        model=old.model,
        bypass_permissions=old.bypass_permissions,
        summary=old.summary,
        timeout_secs=old.timeout_secs,
        stall_secs=old.stall_secs,
        retry_of=old.id,
        reason=reason,
    )


def _environment_without(token: str, env: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, less its token under any name and less its Postbell settings."""
    kept = {
        name: value
        for name, value in env.items()
        if token not in value and (name == "POSTBELL_AGENT" or not name.startswith("POSTBELL_"))
    }
    path, scripts = kept.get("PATH") or os.defpath, sysconfig.get_path("scripts")
    return kept | {"PATH": path if shutil.which("postbell", path=path) else path + os.pathsep + scripts}


def _refuse_lost(workdir: Path, jobs_dir: Path) -> None:
    for known in map(KnownFolders, (jobs_dir.parent, default_home())):
        for folder in filter(known.knows, (workdir, *workdir.parents)):
            if loss := known.loss(folder):
                raise Invalid(f"The agent's folder {loss} Or choose another --workdir.", "no_workdir")


def _refuse_unstartable(command: list[str], workdir: Path, path: str) -> None:
    if any(storable(text) != text for text in (*command, str(workdir))):
        raise Invalid("The command or its workdir holds bytes that are not UTF-8. Put the command in a script.")
    if not workdir.is_dir() or not os.access(workdir, os.X_OK):
        fault = "is not a folder that you can enter" if workdir.exists() else "does not exist"
        raise Invalid(f"The workdir {workdir} {fault}. Create it, or choose another --workdir.", "no_workdir")
    program = command[0]
    folders = [""] if "/" in program else path.split(os.pathsep)
    candidates = [workdir / folder / program for folder in folders]
    if any(shutil.which(candidate) for candidate in candidates):
        return
    if "/" in program and os.path.isfile(candidates[0]):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise Invalid(
            f"{candidates[0]} is not executable. Run `chmod +x` on it, or name its interpreter.", "no_program"
        )
    place = f"in {workdir}" if "/" in program and not program.startswith("/") else "on this machine's PATH"
    advice = (
        f"No shell is involved; for one, write: -- sh -c {shlex.quote(clip(program, 200))}"
        if " " in program
        else "Install it, or give its full path."
    )
    raise Invalid(f"There is no program {clip(program, 200)!r} {place}. {advice}", "no_program")


def _refuse_without_memory(jobs_dir: Path, settings: Settings) -> None:
    memory = read_memory()
    if memory.available >= settings.min_memory_mb * MB:
        return
    running = 0
    for job in jobs_in(jobs_dir, ACTIVE):
        with suppress(Damaged):
            running += bool((manifest := job.load()) and manifest.agent)
    raise Conflict(
        f"A coding agent needs {settings.min_memory_mb:,.0f} MB of memory, and there is {memory}, with {running} "
        f"coding {'agent' if running == 1 else 'agents'} running. Wait for memory, or start it anyway with --force.",
        "low_memory",
    )


def _request(plan: Plan, command: list[str], env: Mapping[str, str]) -> StartJob:
    redact = Secrets(keys_in(env)).redact
    line = shlex.join(map(redact, command))
    label = f"{plan.agent}: {redact(plan.prompt)}" if plan.agent else line
    fields = {
        "summary": " ".join(redact(plan.summary or "").split()) or clip(" ".join(label.split()), _SUMMARY_CHARS),
        "command": clip(line, MAX_NOTE_CHARS),
        "host": socket.gethostname() or None,
        "reason": plan.reason and redact(plan.reason),
    }
    passed_on = ("agent", "reply_to", "channel", "target", "retry_of")
    return parse(StartJob, fields | {name: getattr(plan, name) for name in passed_on})


def _manifest(
    job: JobFolder, plan: Plan, started: StartedJob, settings: Settings, summary: str, command: list[str], workdir: Path
) -> Manifest:
    return Manifest(
        id=job.id,
        summary=summary,
        command=command,
        workdir=str(workdir),
        agent=plan.agent,
        model=plan.model,
        bypass_permissions=plan.bypass_permissions,
        retry_of=plan.retry_of,
        member=started.member,
        session=started.session,
        message=started.message,
        channel=started.channel,
        target=started.target,
        timeout_secs=plan.timeout_secs or None,
        stall_secs=settings.stall_secs if plan.stall_secs is None else plan.stall_secs,
        snapshot_secs=settings.snapshot_secs,
        kill_grace_secs=settings.kill_grace_secs,
        lease_secs=started.lease_secs,
        output_file=str(job.output),
        stream_file=str(job.stream) if plan.agent else None,
        prompt_file=str(job.prompt) if plan.agent else None,
        started_at=datetime.now(UTC),
    )


def _hand_over(job: JobFolder, lock: int, environment: dict[str, str], bounds: Bounds | None) -> None:
    """The supervisor closes its stdout once the job is launched, or has failed to."""
    argv = [sys.executable, "-P", "-m", "postbell.runner.jobs", str(job.jobs_dir), job.id]
    # The supervisor is not confined, so it must not start under variables that a run chose.
    own = {name: value for name, value in os.environ.items() if _FOR_PYTHON.fullmatch(name)}
    with job.supervisor_log.open("ab") as log:
        supervisor = launch(argv, Path("/"), own, stdin=PIPE, stderr=log, pass_fds=[lock])
        supervisor.communicate(pickle.dumps((environment, bounds)))
