"""`postbell import`: send the entries of inbox files and task lists as mail."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import click
import msgspec
from msgspec import Struct, field

from postbell import formats
from postbell.cli import options, output
from postbell.cli.completion import member_names
from postbell.cli.inputs import read_bytes, split_commas
from postbell.cli.meter import meter
from postbell.client import Client
from postbell.files import decode
from postbell.wire.base import fold_name, parse, storable
from postbell.wire.errors import Invalid, PostbellError, TooLarge
from postbell.wire.mail import ImportEntry, MessageKind, Priority, Send

_BATCH_ENTRIES = 200
_BATCH_BYTES = 4_000_000
_MOST_LISTED = 40

Outcome = Literal["would_send", "sent", "already_imported", "left_out", "refused"]


class Item(Struct, kw_only=True):
    file: str
    sheet: str | None
    line: int
    key: str
    former_key: str | None
    origin: str | None
    to: list[str]
    subject: str
    body: str
    kind: MessageKind
    priority: Priority
    due: datetime | None
    marked_done: bool
    outcome: Outcome
    id: str | None = None

    def request(self) -> ImportEntry:
        message = Send(
            to=self.to, subject=self.subject, body=self.body, kind=self.kind, priority=self.priority, due=self.due
        )
        return ImportEntry(self.key, message, self.origin, self.former_key)


class Problem(Struct):
    file: str
    sheet: str | None
    line: int
    reason: str
    code: str


class Report(Struct):
    dry_run: bool
    items: list[Item] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--to", multiple=True, metavar="NAME", shell_complete=member_names, help="For entries to nobody or all.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent. Needs no hub.")
@click.option("--include-done", is_flag=True, help="Send entries marked done too, as open mail.")
@options.dates
def import_files(
    files: tuple[str, ...], to: tuple[str, ...], dry_run: bool, include_done: bool, dates: formats.DateOrder | None
) -> None:
    """Send the entries of inbox files and task lists as mail from you.

    Reads Markdown, mail headers, JSON, YAML, CSV, TSV and xlsx; - is stdin. Importing again sends only what is new.
    A bad entry is reported with its line, the others are sent, and the exit code is 1.

    \b
      postbell import INBOX.md --to li --dry-run
      postbell import tasks.xlsx
    """
    default_to = parse(Send, {"to": sorted({fold_name(name) for name in split_commas(*to)})}).to
    report = Report(dry_run)
    recognised = False
    for file in dict.fromkeys(files):
        name = "stdin" if file == "-" else storable(file)
        try:
            reading = _read(file, name, dates, report.warnings)
        except (Invalid, TooLarge) as error:
            line = error.line if isinstance(error, formats.Unreadable) else 1
            report.problems.append(Problem(name, None, line, error.detail, error.code))
        else:
            recognised = recognised or reading.format is not None
            _add(report, name, reading, default_to, include_done)
    if not dry_run:
        if not recognised and not report.problems:
            raise Invalid(" ".join(report.warnings), "not_an_inbox")
        _send(report)
    report.problems.sort(key=lambda problem: (problem.file, problem.sheet or "", problem.line))
    output.emit(report, lambda: _show(report))
    if report.problems:
        raise SystemExit(1)


def _read(file: str, name: str, order: formats.DateOrder | None, warnings: list[str]) -> formats.Reading:
    raw = read_bytes(file, formats.MAX_FILE_BYTES)
    reading = formats.read(raw, name, order)
    if reading.format and (notice := decode(raw).notice(name)):
        warnings.append(notice)
    doubt = next((problem for problem in reading.problems if problem.code == "ambiguous_date"), None)
    if doubt and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and not output.wants_json():
        output.say(f"{_place(name, doubt.sheet, doubt.line)}: {doubt.reason}", err=True)
        answer = click.prompt("Or say what comes first in this file", type=click.Choice(("day", "month")), err=True)
        return formats.read(raw, name, "day-first" if answer == "day" else "month-first")
    return reading


def _add(report: Report, file: str, reading: formats.Reading, default_to: list[str], include_done: bool) -> None:
    if reading.format is None:
        report.warnings.append(
            f"{file} is not an inbox file or a task list. To send it whole: postbell send NAME SUBJECT --attach FILE"
        )
    report.warnings += [f"{_place(file, each.sheet, each.line)}: {each.reason}" for each in reading.passed_over]
    for problem in reading.problems:
        flags = " Or add --day-first or --month-first." if problem.code == "ambiguous_date" else ""
        report.problems.append(Problem(file, problem.sheet, problem.line, problem.reason + flags, problem.code))
    report.warnings += [
        f"{_place(file, None, notice.line)}: Skipped a program's notice, which is no mail: {notice.subject}."
        for notice in reading.notices
    ]
    members = None if report.dry_run or not any(map(formats.needs_members, reading.entries)) else _members()
    # One list can be given to li today and to bob tomorrow.
    scope = formats.scope_of(default_to)
    for written in reading.entries:
        entry, told = formats.readdressed(written, default_to, members)
        message = entry.message(default_to)
        left_out = entry.marked_done and not include_done
        if not left_out and (reason := _without_recipient(message.to, members)):
            report.problems.append(Problem(file, entry.sheet, entry.line, reason, "no_recipient"))
            continue
        report.warnings += [f"{_place(file, entry.sheet, entry.line)}: {words}" for words in told if not left_out]
        suffix = "" if entry.to else f".{scope}"
        keys = {"key": entry.key + suffix, "former_key": entry.former_key and entry.former_key + suffix}
        ours = {"file": file, **keys, "outcome": "left_out" if left_out else "would_send"}
        as_sent = {"to": message.to, "body": message.body, "due": message.due}
        report.items.append(msgspec.convert(msgspec.structs.asdict(entry) | as_sent | ours, Item))


def _members() -> list[str]:
    with Client() as client:
        return [member.name for member in client.members.list().items if member.kind != "bridge"]


def _without_recipient(to: list[str], members: list[str] | None) -> str | None:
    if everyone := [name for name in to if formats.is_everyone(name) and name not in (members or ())]:
        return f"This entry is addressed to {everyone[0]!r}. Say who that is with --to NAME,NAME."
    return None if to else "This entry names no recipient. Name one, or add --to NAME."


def _send(report: Report) -> None:
    items = [item for item in report.items if item.outcome == "would_send"]
    if not items:
        return
    done = 0
    with Client() as client, meter("Importing") as advance:
        advance(0, len(items))
        for batch in _batches(items):
            try:
                results = client.import_entries([item.request() for item in batch])
            except PostbellError as error:
                if not done:
                    raise
                stopped = f"The import stopped after {done:,} of {len(items):,} entries"
                stopped += f", in a list of the next {len(batch)}"  # The hub may say how far it got in that list.
                raise type(error)(f"{stopped}. {error.detail} Run it again for the rest.", error.code) from None
            for item, result in zip(batch, results, strict=True):
                item.id = result.id
                item.outcome = "refused" if result.problem else "sent" if result.created else "already_imported"
                if result.problem:
                    report.problems.append(Problem(item.file, item.sheet, item.line, result.problem, "refused"))
            done += len(batch)
            advance(done, len(items))


def _batches(items: list[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        weight = len(msgspec.json.encode(item))
        if batch and (len(batch) == _BATCH_ENTRIES or size + weight > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += weight
    yield batch


def _show(report: Report) -> None:
    counts = Counter(item.outcome for item in report.items)
    # After a long import, what was left out is all that needs reading.
    brief = not report.dry_run and len(report.items) > _MOST_LISTED
    rows = (
        (
            _place(item.file, item.sheet, item.line),
            "marked done" if item.outcome == "left_out" else item.outcome.replace("_", " "),
            item.id,
            item.origin,
            ", ".join(item.to),
            "" if item.priority == "normal" else item.priority,
            item.due and f"{item.due:%Y-%m-%d %H:%M}".removesuffix(" 23:59"),
            item.subject,
        )
        for item in report.items
        if not brief or item.outcome == "left_out"
    )
    output.table(("where", "outcome", "id", "origin", "to", "priority", "due", "subject"), rows)
    for warning in report.warnings:
        output.warn(warning)
    for problem in report.problems:
        named = problem.code not in ("bad_entry", "ambiguous_date", "no_recipient", "refused")
        place = "" if named else f"{_place(problem.file, problem.sheet, problem.line)}: "
        output.say(output.one_line(place + problem.reason), err=True, color="red")
    summary = [f"Would send {counts['would_send']:,}" if report.dry_run else f"Sent {counts['sent']:,}"]
    if counts["already_imported"]:
        summary.append(f"{counts['already_imported']:,} imported before")
    if counts["left_out"]:
        summary.append(f"{counts['left_out']:,} marked done and left out (--include-done sends them as open mail)")
    if report.problems:
        summary.append(output.plural(len(report.problems), "problem"))
    output.say("; ".join(summary) + ".")


def _place(file: str, sheet: str | None, line: int) -> str:
    return f"{file}[{sheet}]:{line}" if sheet else f"{file}:{line}"
