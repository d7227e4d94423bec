"""`postbell job`: background work whose outcome gets back to whoever asked."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import click

from postbell.cli import options, output
from postbell.cli.inputs import read_text
from postbell.cli.times import duration, relative, span, stamp
from postbell.client import Client
from postbell.client.credentials import find_token
from postbell.runner.jobs import hatch
from postbell.runner.jobs.check import Check
from postbell.runner.jobs.local import LocalJobs
from postbell.runner.jobs.memory import Memory, megabytes
from postbell.runner.jobs.settings import find_jobs_dir
from postbell.runner.jobs.start import Plan
from postbell.runner.redaction import inherited
from postbell.runner.runtimes.vendor import ONE_OFF_AGENTS
from postbell.wire.base import Page, parse
from postbell.wire.errors import Invalid
from postbell.wire.jobs import Job, JobQuery, JobStatus, Summarise, SummaryState

_SHOWN_LINES = 15

_force = click.option("--force", is_flag=True, help="Start a coding agent even when memory is short.")
_foreground = click.option("--foreground", is_flag=True, help="Show the output, wait, and exit as the job does.")


class _Start(click.Command):
    """What follows a program is that program's, even without `--`. What follows a prompt is still ours."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        leading_options = self.make_parser(ctx).parse_args(list(args))[0]
        ctx.allow_interspersed_args = "agent" in leading_options
        return super().parse_args(ctx, args)


@click.group()
def job() -> None:
    """Run long work in the background. Its ending arrives as one note in your inbox."""


@job.command(cls=_Start)
@click.argument("words", nargs=-1, metavar="[--] COMMAND... | PROMPT")
@click.option("--summary", help="What the job is for, in one line.")
@click.option("--timeout", "timeout_secs", type=duration, help="Stop it after this long: 600, 15m, 2h.")
@click.option("--stall-after", "stall_secs", type=duration, help="Announce a stall after this silence; 0 is never.")
@click.option("--workdir", type=click.Path(path_type=Path), default=".", metavar="DIR", help="Where it runs.")
@click.option("--reply-to", metavar="MESSAGE", help="The message it is for; by default, the one you have claimed.")
@click.option("--channel", metavar="NAME", help="Also announce it in this outside chat, named in the hub's settings.")
@click.option("--target", help="The room or person within that channel.")
@options.choice("--agent", ONE_OFF_AGENTS, "Run this coding agent on a prompt.")
@click.option("--prompt-file", type=click.Path(), metavar="FILE", help="Read the prompt from FILE; - is stdin.")
@click.option("--model", help="The coding agent's model.")
@click.option("--bypass-permissions", is_flag=True, help="Give the coding agent full access, not just edits.")
@_force
@_foreground
def start(words: tuple[str, ...], prompt_file: str | None, force: bool, foreground: bool, **plan: Any) -> None:
    """Start a command or a coding agent, and print the job's id. Options come before the command.

    \b
      postbell job start --summary "Build the release" --timeout 1h -- make dist
      postbell job start --agent codex --workdir ~/app "Fix the failing tests"
    """
    if plan["agent"]:
        plan["prompt"] = read_text(" ".join(words) or None, prompt_file) or ""
        if not plan["prompt"].strip():
            raise Invalid("The coding agent has no prompt. Give one after the options, or use --prompt-file.")
    elif prompt_file or plan["model"] or plan["bypass_permissions"]:
        raise Invalid("--prompt-file, --model and --bypass-permissions are for a coding agent. Add --agent.")
    elif not words:
        raise Invalid("There is nothing to run. Write it like: postbell job start -- make test")
    else:
        plan["command"] = list(words)
    _announce(_jobs().start(Plan(**plan), force), foreground)


@job.command()
@click.argument("id")
@click.option("--reason", required=True, help="Why another attempt should go better.")
@_force
@_foreground
def retry(id: str, reason: str, force: bool, foreground: bool) -> None:
    """Tell the requester what failed and why it is retried, then run an ended job again."""
    if not reason.strip():
        raise Invalid("The reason is empty. Say why another attempt should go better.")
    _announce(_jobs().retry(id, reason, force), foreground)


@job.command()
@click.argument("id", required=False)
@click.option("--session", metavar="ID", help="Every job that this session started.")
@click.option("--all", "everything", is_flag=True, help="Every job that you can see.")
def check(id: str | None, session: str | None, everything: bool) -> None:
    """Show how jobs stand: status, fresh output, memory, and an ended job's result."""
    if [id is not None, session is not None, everything].count(True) != 1:
        raise Invalid("Give one of a job's id, --session ID or --all.")
    if id is not None:
        found = _jobs().check(id)
        output.emit(found, lambda: _describe(found))
        return
    page = _jobs().check_all(session)
    output.emit(page, lambda: _tabulate(page.items))
    if page.next:
        output.hint(f"For older jobs: postbell job list --cursor {page.next}")


@job.command("list")
@options.member("--member", "Only this member's jobs.")
@options.choice("--status", get_args(JobStatus), "Only jobs with this status.")
@options.choice("--summary-state", get_args(SummaryState), "`pending` lists the jobs that await a summary.")
@options.paging
def list_jobs(**filters: object) -> None:
    """List jobs as the hub knows them, newest first."""
    page: Page[Job] = Client().jobs.list(parse(JobQuery, filters))
    output.emit_page(page, lambda: _tabulate(page.items))


@job.command()
@click.argument("id")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("--stream", is_flag=True, help="A coding agent's NDJSON events.")
def logs(id: str, follow: bool, stream: bool) -> None:
    """Print a job's output. Of a job on another machine, the hub holds the tail."""
    chunks = _jobs().logs(id, stream, follow)
    if not output.wants_json():
        output.stream(chunks)
    elif follow:
        for text in codecs.iterdecode(chunks, "utf-8", "replace"):
            output.print_json({"id": id, "output": text})
    else:
        output.print_json({"id": id, "output": b"".join(chunks).decode(errors="replace")})


@job.command()
@click.argument("id")
def cancel(id: str) -> None:
    """Stop a job and every process that it started: TERM, then KILL."""
    found = _jobs().cancel(id)
    waiting = f"Job {found.id} will stop when its supervisor next calls the hub."
    output.emit(found, waiting if found.status == "running" else f"Job {found.id} has ended: {found.status}.")


@job.command()
@click.argument("words", nargs=-1, metavar="[ID] NOTE")
@click.option("--note", help="The same as NOTE.")
def progress(words: tuple[str, ...], note: str | None) -> None:
    """Post a milestone. Inside a job, leave out the id."""
    own = os.environ.get("POSTBELL_JOB")
    if note is not None:
        words = (*words, note)
    if len(words) == 1 and own:
        words = (own, *words)
    if len(words) != 2:
        raise Invalid('Give the job and one quoted text: postbell job progress ID "Tests pass; packaging"')
    posted = Client().jobs.progress(words[0], inherited().redact(words[1]))
    output.emit(posted, f"Posted the milestone of job {posted.id}.")


@job.command()
@click.argument("id")
@click.argument("dash", required=False, type=click.Choice(["-"]), metavar="[-]")
@click.option("--message", metavar="TEXT", help="What the outcome means.")
@click.option("--message-file", type=click.Path(), metavar="FILE", help="Read it from FILE.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and to whom.")
def summary(id: str, dash: str | None, message: str | None, message_file: str | None, dry_run: bool) -> None:
    """Record what an ended job's outcome means, and queue that for delivery. With -, read it from stdin.

    \b
    Exit codes: 0 recorded, 2 bad input, 3 not allowed, 4 no such job,
    5 summarised already or still running, 6 no hub (the summary is still pending).
    """
    if [dash, message, message_file].count(None) != 2:
        raise Invalid(f"Give one of --message TEXT, --message-file FILE or -. `postbell job check {id}` shows the job.")
    request = parse(Summarise, {"message": (read_text(message, dash or message_file) or "").strip()})
    done = Client().jobs.summarise(id, inherited().redact(request.message), dry_run=dry_run)
    sentence = f"Would send to {done.to}:\n{done.text}" if dry_run else f"Recorded; {done.summary_state} for {done.to}."
    output.emit(done, sentence)


def _jobs() -> LocalJobs | hatch.RunnersJobs:
    if address := os.environ.get(hatch.VARIABLE):
        return hatch.RunnersJobs(address, find_token(), output.warn)
    return LocalJobs(find_jobs_dir(), None, find_token(), output.warn, os.environ)


def _announce(id: str, foreground: bool) -> None:
    if not foreground:
        output.emit({"id": id}, id)
        output.hint(f"Its ending will arrive as a note. Meanwhile: postbell job logs {id} --follow")
        return
    output.hint(f"Job {id} is running. Ctrl-C cancels it.")
    try:
        output.stream(chunk for chunk in _jobs().logs(id, stream=False, follow=True) if not output.wants_json())
    except KeyboardInterrupt:
        _jobs().cancel(id)
        raise
    ended = _jobs().check(id)
    output.emit(ended, lambda: output.hint(f"Job {ended.id} {ended.status} after {span(ended.duration_secs)}."))
    click.get_current_context().exit(0 if ended.status == "completed" else ended.exit_code or 1)


def _tabulate(jobs: Iterable[Job]) -> None:
    output.table(
        ["id", "member", "status", "exit", "started", "took", "last output", "rss", "summary"],
        (
            [
                each.id,
                each.member,
                each.status + (" (stalled)" if each.stalled and each.status == "running" else ""),
                each.exit_code,
                relative(each.started_at),
                span(each.duration_secs),
                relative(each.output_at) if each.status == "running" else None,
                megabytes(each.rss_bytes) if each.rss_bytes and each.status == "running" else None,
                each.summary,
            ]
            for each in jobs
        ),
        empty="No jobs.",
    )


def _describe(found: Check) -> None:
    running, usage = found.status == "running", found.usage
    available, total = found.memory_available_bytes, found.memory_total_bytes
    memory = None if available is None else Memory(available, total) if total else f"{megabytes(available)} available"
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
    output.fields(
        [
            ("Job", found.id),
            ("Summary", found.summary),
            ("Status", found.status),
            ("Stalled", f"no output for {span(found.output_age_secs or 0)}" if found.stalled and running else None),
            ("Exit code", found.exit_code),
            ("Note", found.note),
            ("Command", found.command),
            ("Started", f"{stamp(found.started_at)} by {found.member}"),
            ("For message", found.message),
            ("Retry of", found.retry_of),
            ("Duration", span(found.duration_secs)),
            ("Progress", found.progress),
            ("Process", f"{found.pid} on {found.host}" if running and found.pid else None),
            ("Last output", relative(found.output_at) if running and found.output_tail else None),
            ("RSS", megabytes(found.rss_bytes) if running and found.rss_bytes is not None else None),
            ("Memory", memory if running else None),
            ("Tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out{cost}" if usage.input_tokens else None),
            ("Last text", found.last_text),
            ("Result", "waiting for the hub" if found.undelivered else found.result),
            ("Summary state", found.summary_state),
            ("Summary text", found.summary_text),
            ("Manifest", found.manifest),
            ("Output", "\n".join(found.output_tail.splitlines()[-_SHOWN_LINES:])),
        ]
    )
