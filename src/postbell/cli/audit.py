"""`audit`: read it, verify it, export it."""

import codecs
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from postbell.cli import options
from postbell.cli.completion import message_ids
from postbell.cli.meter import meter
from postbell.cli.output import emit, hint, more, plural, safe, say, table, wants_json
from postbell.cli.times import Moment, relative
from postbell.client import Client
from postbell.wire.audit import AuditQuery, Event, ExportQuery, Verification
from postbell.wire.errors import Invalid
from postbell.wire.members import SessionKind

_COMMON_ACTIONS = ("send", "ring", "claim", "progress", "block", "done", "fail", "cancel", "denied", "escalate")
_FILTERS = (
    click.option("--action", help="Only this action: send, ring, claim, done, fail, denied and so on."),
    options.member("--member", "Only what this member did."),
    click.option("--message", metavar="ID", shell_complete=message_ids, help="Only this message's history."),
    options.choice("--session-kind", get_args(SessionKind), "Only what sessions of this kind did."),
    click.option("--since", type=Moment(past=True), help="From then on: 2h, yesterday, 2027-01-15."),
    click.option("--until", type=Moment(past=True, end_of_day=True), help="Up to then."),
)


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


@click.group(invoke_without_command=True, subcommand_metavar="[verify | export]")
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
    emit(page, lambda: event_table(page.items))
    more(page.next)
    if filters["action"] and not page.items and filters["action"].lower() not in _COMMON_ACTIONS:
        hint(f"Is {filters['action']!r} spelled right? The common actions are: {', '.join(_COMMON_ACTIONS)}.")


def event_table(events: Sequence[Event]) -> None:
    rows = [
        (
            *(event.seq, relative(event.at), event.action, event.member),
            *(event.session_kind, event.opened_by, event.message, _gist(event)),
        )
        for event in events
    ]
    headings = ("seq", "when", "action", "member", "session", "opened by", "message", "what")
    table(headings, rows, empty="No events match.")


def _gist(event: Event) -> str:
    detail = event.detail
    said = next((detail[key] for key in ("summary", "reason", "note", "text") if detail.get(key)), None)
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
@options.choice("--format", ("jsonl", "csv"), "JSON Lines by default, or CSV for a FILE that ends in .csv.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), metavar="FILE", help="Write to FILE, not stdout.")
def export(format: str | None, output: str | None, **filters: Any) -> None:
    """Write out every matching event, oldest first."""
    path = None if output in (None, "-") else Path(output or "")
    as_csv = format == "csv" if format else path is not None and path.suffix.lower() == ".csv"
    if as_csv and path is None and wants_json():
        raise Invalid("CSV on stdout is not JSON. Drop --json, or add --output FILE.")
    chunks = Client().audit.export(ExportQuery(format="csv" if as_csv else "jsonl", **filters))
    if path is not None:
        size = _save(chunks, path)
        emit({"path": str(path), "size": size}, f"Wrote {plural(size, 'byte')} to {path}.")
    elif sys.stdout.isatty():
        for text in codecs.iterdecode(chunks, "utf-8", errors="replace"):
            click.echo(safe(text), nl=False)
    else:
        for chunk in chunks:
            click.echo(chunk, nl=False)


def _save(chunks: Iterator[bytes], path: Path) -> int:
    """An export that breaks off must not pass for a whole one, nor replace one."""
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not a regular file. Leave --output out and redirect stdout instead.")
    path = path.resolve()
    draft = path.with_name(f"{path.name}.partial")
    try:
        with draft.open("wb") as file:
            size = sum(map(file.write, chunks))
        draft.replace(path)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}. Choose another --output.") from None
    finally:
        draft.unlink(missing_ok=True)
    return size
