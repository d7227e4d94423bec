"""`audit`: read it, verify it, export it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.completion import message_ids
from postbell.cli.meter import meter
from postbell.cli.output import emit, emit_page, hint, plural, say, stream, table, wants_json
from postbell.cli.times import relative, when
from postbell.client import Client
from postbell.files import replacing
from postbell.wire.audit import (
    AuditQuery,
    Event,
    ExportFinished,
    ExportQuery,
    FinishedQuery,
    FinishedTask,
    Verification,
)
from postbell.wire.base import SessionKind
from postbell.wire.errors import Invalid

_COMMON_ACTIONS = ("send", "ring", "claim", "progress", "block", "done", "fail", "cancel", "denied", "escalate")
_period = options.together(
    click.option("--since", type=when(past=True), help="From then on: 2h, yesterday, 2027-01-15."),
    click.option("--until", type=when(past=True, end_of_day=True), help="Up to then."),
)
_filters = options.together(
    click.option("--action", help="Only this action: send, ring, claim, done, fail, denied and so on."),
    options.member("--member", "Only what this member did."),
    click.option("--message", metavar="ID", shell_complete=message_ids, help="Only this message's history."),
    options.choice("--session-kind", get_args(SessionKind), "Only what sessions of this kind did."),
    _period,
    click.option("--notes", is_flag=True, help="Also show that notes were read."),
)


@click.group(invoke_without_command=True, subcommand_metavar="[tasks | verify | export]")
@_filters
@click.option("--oldest", is_flag=True, help="Start from the first event, not the latest ones.")
@options.paging
@click.pass_context
def audit(ctx: click.Context, /, oldest: bool, limit: int, **filters: Any) -> None:
    """Show who did what, through which kind of session, and who opened that session.

    \b
      postbell audit --action done       who marked what done
      postbell audit --action denied     what was refused
      postbell audit --message k7f2q     one message's history
    """
    if ctx.invoked_subcommand:
        if any(filters.values()):
            ctx.fail(f"Options go after `{ctx.invoked_subcommand}`.")
        return
    page = Client().audit.list(AuditQuery(order="oldest" if oldest else "newest", limit=limit, **filters))
    page.items.sort(key=lambda event: event.seq)
    emit_page(page, lambda: event_table(page.items))
    if filters["action"] and not page.items and filters["action"].lower() not in _COMMON_ACTIONS:
        hint(f"Is {filters['action']!r} spelled right? The common actions are: {', '.join(_COMMON_ACTIONS)}.")


def event_table(events: Sequence[Event]) -> None:
    rows = [
        (
            *(event.seq, relative(event.at), event.action, event.member),
            *(_through(event), event.opened_by, event.message, _gist(event)),
        )
        for event in events
    ]
    headings = ("seq", "when", "action", "member", "session", "opened by", "message", "what")
    table(headings, rows, empty="No events match.")


def _through(event: Event) -> str | None:
    return f"{event.session_kind} (run)" if event.action == "done" and "run" in event.detail else event.session_kind


@audit.command()
@options.member("--member", "Only what this member finished.")
@_period
@options.paging
def tasks(**filters: Any) -> None:
    """Show, for each finished task, who asked, approved and accepted, and whether a run did it."""
    page = Client().audit.tasks(FinishedQuery(order="newest", **filters))
    headings = ("id", "done", "asked by", "approved by", "accepted by", "done by", "through", "subject")
    emit_page(page, lambda: table(headings, map(_task_row, reversed(page.items)), empty="No finished tasks match."))


def _task_row(task: FinishedTask) -> tuple[str, ...]:
    approved = ", ".join([*task.approved_by, *(f"waived by {name}" for name in task.waived_by)])
    through = " ".join(filter(None, (task.run, task.runtime, task.model))) or f"by hand, opened by {task.opened_by}"
    people = (task.asked_by, approved, ", ".join(task.accepted_by), task.done_by)
    return (task.id, relative(task.done_at) or "", *people, through, task.subject)


def _gist(event: Event) -> str:
    detail = event.detail
    said = next((detail[key] for key in ("summary", "reason", "note", "text") if detail.get(key)), None)
    if event.action == "chat":
        said = f"{detail['command']} by {detail['service']} account {detail['account']}, in chat {detail['chat']}"
    elif "keep_days" in detail:
        said = f"closed for over {detail['keep_days']:g} days"
    plain = ", ".join(f"{key} {value}" for key, value in detail.items() if isinstance(value, str | int) and value)
    parts = [
        f"{event.count} times:" if event.count > 1 else None,
        f"tried {detail['operation']}:" if "operation" in detail else None,
        f"{'to ' if event.message else ''}{event.recipient}:" if event.recipient not in (None, event.member) else None,
        event.subject,
        f"→ {said}" if said and event.subject else said,
        None if said or event.subject or "operation" in detail else plain,
    ]
    return " ".join(filter(None, parts)).removesuffix(":")


@audit.command()
@click.option("--anchor", metavar="SEQ:HASH", help="What an earlier verification printed. It shows a cut-off tail.")
def verify(anchor: str | None) -> None:
    """Check that no event, message or delivery was changed behind the hub's back. Exits 1 if one was."""
    if anchor == "":
        raise Invalid("--anchor is empty. Give what an earlier verification printed, or leave the option out.")
    with meter("Verifying the audit") as advance:
        result = Client().audit.verify(anchor, on_progress=lambda state: advance(state.done, state.total))
    emit(result, lambda: _verdict(result))
    if not result.ok:
        raise SystemExit(1)


def _verdict(result: Verification) -> None:
    checked = f"{plural(result.events, 'event')} and {plural(result.messages, 'message')}"
    if result.ok:
        say(f"The audit is intact: {checked} checked.", color="green")
    else:
        table(("seq", "message", "flaw"), [(flaw.seq, flaw.message, flaw.reason) for flaw in result.flaws], flex=None)
        say(f"\nThe audit does not verify ({checked} checked). Compare the store with a backup.", color="red")
    if not result.tail_checked:
        say("The tail was not checked: without --anchor, events cut off the end may go unseen.", color="yellow")
    if result.ok and result.anchor:
        say(f"Keep this away from the hub, for next time:\n  postbell audit verify --anchor {result.anchor}")


@audit.command()
@_filters
@click.option("--tasks", is_flag=True, help="One row for each finished task, in place of the events.")
@options.choice("--format", ("jsonl", "csv"), "JSON Lines by default, or CSV for a FILE that ends in .csv.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), metavar="FILE", help="Write to FILE, not stdout.")
def export(tasks: bool, format: str | None, output: str | None, **filters: Any) -> None:
    """Write out every matching event, oldest first."""
    path = None if output in (None, "-") else Path(output or "")
    as_csv = format == "csv" if format else path is not None and path.suffix.lower() == ".csv"
    if as_csv and path is None and wants_json():
        raise Invalid("CSV on stdout is not JSON. Drop --json, or add --output FILE.")
    given: dict[str, Any] = {name: value for name, value in filters.items() if value}
    given["format"] = "csv" if as_csv else "jsonl"
    if tasks and given.keys() - ExportFinished.__struct_fields__:
        raise Invalid("With --tasks, the only filters are --member, --since and --until.")
    reader = Client().audit
    chunks = reader.export_tasks(ExportFinished(**given)) if tasks else reader.export(ExportQuery(**given))
    if path is not None:
        size = _save(chunks, path)
        emit({"path": str(path), "size": size}, f"Wrote {plural(size, 'byte')} to {path}.")
    else:
        stream(chunks)


def _save(chunks: Iterator[bytes], path: Path) -> int:
    """An export that breaks off must not pass for a whole one, nor replace one."""
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not a regular file. Leave --output out and redirect stdout instead.")
    try:
        with replacing(path) as file:
            return sum(map(file.write, chunks))
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}. Choose another --output.") from None
