"""`show` and `download`."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.inputs import as_text
from postbell.cli.mail.goal import follow, print_tree
from postbell.cli.output import emit, fields, hint, one_line, plural, say, table
from postbell.cli.times import relative, stamp
from postbell.client import Client
from postbell.files import write_atomically
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound
from postbell.wire.mail import Attachment, Attempt, Delivery, Gate, Message, MessageQuery

_SCREEN_LINES, _SCREEN_CHARS = 60, 6000
_GATES = {"after": "After", "after_end": "After the end of", "approve": "Approval", "on": "Blocked on", "about": "For"}
_GATES |= {"review": "Review", "commit": "The commit of", "part": "Part"}
_GATE_STATES = {"open": "open", "met": "over", "broken": "failed or cancelled", "waived": None}


@click.command()
@options.message_id
@click.option("--full", is_flag=True, help="Show a body past 60 lines or 6,000 characters, as a pipe always does.")
@click.option("-w", "--watch", is_flag=True, help="Then print each change to it or its parts, until it is finished.")
def show(id: str, full: bool, watch: bool) -> None:
    """Show a message, how each of its deliveries stands, and its thread. Reading changes nothing."""
    client = Client()
    watched = client.goal(id) if watch else None
    message = client.show(id)

    def render() -> None:
        _heading(message)
        _body(message.body, whole=full or not sys.stdout.isatty())
        for gate in message.gates:
            if gate.kind != "part" or gate.waived_by:
                _gate(gate)
        for attempt in message.attempts:
            if not _is_current(message, attempt):
                _attempt(attempt)
        for delivery in message.deliveries:
            if not (delivery.reassigned_to and any(each.pool == delivery.to for each in message.deliveries)):
                _delivery(message, delivery)
        if message.parts:
            with suppress(Forbidden):  # A task that only waited for the goal sees its result, and not its parts.
                print_tree(watched or client.goal(message.id))
        _thread(client, message)
        if _attachments(message):
            hint(f"\nSave the attachments with `postbell download {message.id}`.")

    emit(watched or message, render)
    if watched:
        follow(client, watched)


def _heading(message: Message) -> None:
    say(one_line(message.subject), bold=True)
    origin = f" (the file names {one_line(message.origin)}; unverified)" if message.origin else ""
    report = message.report
    fields(
        [
            ("Id", f"{message.id} ({message.kind})"),
            ("From", message.sender + origin),
            ("Sent", stamp(message.created_at)),
            ("Arrives", stamp(message.at)),
            ("Priority", None if message.priority == "normal" else message.priority),
            ("Answers", message.reply_to),
            ("Part of", message.part_of),
            ("Reviewers", ", ".join(message.review)),
            ("Retried", "never" if message.once else None),
            ("Expects", ", ".join(message.expect)),
            ("Attached", _files(message.attachments)),
            ("Reported", report and f"{plural(report.count, 'time')}, last {relative(report.last_at)}"),
            ("Latest", report.text if report and report.count > 1 and report.text != message.body else None),
        ]
    )


def _body(body: str, *, whole: bool) -> None:
    if not (body := body.rstrip()):
        return
    shown = body if whole else "\n".join(body[:_SCREEN_CHARS].split("\n")[:_SCREEN_LINES])
    # The margin keeps a body from passing for the delivery that follows it.
    say("\n  │ " + shown.replace("\n", "\n  │ "))
    if len(shown) < len(body):
        say(f"  … and {plural(len(body) - len(shown), 'more character')}. Add --full to see them.")


def _gate(gate: Gate) -> None:
    say(f"\n{_GATES[gate.kind]} {gate.id or f'of {gate.person}, who is asked when all else is ready'}", bold=True)
    rows = [("Subject", gate.subject), ("State", None if gate.results else _GATE_STATES[gate.state])]
    for result in gate.results:
        rows += [("State", f"{result.state}, with {result.by}"), ("Summary", result.summary), ("Reason", result.reason)]
        rows += [("Attached", _files(result.attachments))]
    fields([*rows, ("Waived", gate.waived_by and f"by {gate.waived_by}: {gate.waived_reason}")], indent=2)
    if any(result.attachments for result in gate.results):
        hint(f"  Save these files with `postbell download {gate.id}`.")


def _is_current(message: Message, attempt: Attempt) -> bool:
    return any((delivery.to, delivery.attempt) == (attempt.by, attempt.number) for delivery in message.deliveries)


def _attempt(attempt: Attempt) -> None:
    say(f"\nAttempt {attempt.number}, by {attempt.by}", bold=True)
    fields(
        [
            ("Progress", "\n".join(attempt.progress)),
            ("Ended", attempt.state and f"{attempt.state}, {stamp(attempt.ended_at)}"),
            ("Summary", attempt.summary),
            ("Reason", attempt.reason),
            ("Attached", "\n".join(f"{_files([file])}, as {file.id}" for file in attempt.attachments)),
            (
                "Sent back",
                attempt.sent_back_by and f"by {attempt.sent_back_by}: {attempt.sent_back or 'no reason given'}",
            ),
        ],
        indent=2,
    )


def _delivery(message: Message, delivery: Delivery) -> None:
    current = (each for each in message.attempts if (each.by, each.number) == (delivery.to, delivery.attempt))
    notes = "\n".join(note for attempt in current for note in attempt.progress)
    say(f"\nTo {delivery.to}" + (f", for {delivery.pool}" if delivery.pool else ""), bold=True)
    closer = delivery.closed_by
    if delivery.closed_session:
        closer = (
            f"{closer}, {delivery.closed_session_kind} session {delivery.closed_session}, "
            f"opened by {delivery.closed_opened_by}"
        )
    fields(
        [
            (
                "State",
                ", ".join(
                    [
                        delivery.state,
                        *["in review"] * delivery.in_review,
                        *["held"] * bool(delivery.held_by),
                        *["set aside"] * delivery.set_aside,
                    ]
                ),
            ),
            ("Verdict", delivery.verdict),
            ("Commit", delivery.commit and f"{delivery.commit.sha}, at {delivery.commit.ref}"),
            ("Due", stamp(delivery.due) if message.kind == "task" else None),
            ("Attempt", delivery.attempt if delivery.attempt > 1 else None),
            ("Rung", plural(delivery.rings, "time") if delivery.rings else None),
            ("Claimed by", delivery.claimed_by and f"session {delivery.claimed_by}"),
            ("Lease ends", relative(delivery.lease_until)),
            ("Estimate", relative(delivery.estimate_at)),
            ("Progress", notes or delivery.progress),
            ("Reason", delivery.reason),
            ("Waiting on", ", ".join(each for each in delivery.waiting_on if each not in message.parts)),
            ("Strikes", str(delivery.strikes) if delivery.strikes else None),
            ("Question", delivery.question and f"{delivery.question}; answer it with `postbell reply`"),
            ("Handed to", delivery.reassigned_to),
            ("Summary", delivery.summary),
            ("Attached", _files(delivery.attachments)),
            ("Closed", stamp(delivery.closed_at)),
            ("Closed by", closer),
        ],
        indent=2,
    )


def _thread(client: Client, message: Message) -> None:
    page = client.messages(MessageQuery(thread=message.thread))
    items = {item.id: item for item in reversed(page.items)}
    if len(items) > 1:
        say("\nThread" + (f" (its latest {len(items)} messages)" if page.next else ""), bold=True)
        rows = [
            ("→" if id == message.id else "", id, item.sender, relative(item.created_at), item.preview or item.subject)
            for id, item in items.items()
        ]
        table(("", "id", "from", "sent", "text"), rows)


def _files(attachments: Sequence[Attachment]) -> str:
    return "\n".join(f"{one_line(file.name)} ({plural(file.size, 'byte')})" for file in attachments)


def _attachments(message: Message) -> list[tuple[str, Attachment]]:
    """What was sent with a message and what was handed in for it, each with who attached it."""
    handed_in = [(delivery.to, file) for delivery in message.deliveries for file in delivery.attachments]
    return [(message.sender, file) for file in message.attachments] + handed_in


@click.command()
@options.message_id
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "-o", "--output", default=".", type=click.Path(), metavar="DIR", help="Where to save; - prints one attachment."
)
@click.option("--force", is_flag=True, help="Replace files that are already there.")
def download(id: str, names: tuple[str, ...], output: str, force: bool) -> None:
    """Save the files sent with a message or handed in with its `done`: all of them, or those named."""
    client = Client()
    chosen = _choose(client.show(id), names)
    if output == "-":
        if len(chosen) > 1:
            raise Invalid(f"Only one attachment can be printed. Name one of: {', '.join(chosen)}.")
        content = client.download(next(iter(chosen.values())).id)
        if sys.stdout.isatty():
            say(as_text(content, "The attachment").removesuffix("\n"))
        else:
            click.echo(content, nl=False)
        return
    targets = {Path(output) / name: file for name, file in chosen.items()}
    if not force and (taken := [str(path) for path in targets if path.exists() or path.is_symlink()]):
        raise Conflict(f"Already there: {', '.join(taken)}. Add --force to replace, or --output DIR.", "file_exists")
    Path(output).mkdir(parents=True, exist_ok=True)
    for path, file in targets.items():
        write_atomically(path, client.download(file.id))
    saved = [{"id": file.id, "name": file.name, "path": str(path)} for path, file in targets.items()]
    emit({"items": saved}, "\n".join(f"Saved {path}" for path in targets))


def _choose(message: Message, names: tuple[str, ...]) -> dict[str, Attachment]:
    """Attachments by local file name. The name is its sender's choice, so it is never a path or a dotfile."""
    attached = _attachments(message)
    earlier = [(attempt.by, file) for attempt in message.attempts for file in attempt.attachments]
    attached += [entry for entry in earlier if entry[1].id in names and entry not in attached]
    uses = Counter(file.name.lower() for _, file in attached)
    local: dict[str, Attachment] = {}
    for who, file in attached:
        name = file.name if uses[file.name.lower()] == 1 else f"{who}-{file.name}"
        name = one_line(name).replace("/", "_").replace("\\", "_")
        name = f"_{name}" if name.startswith((".", "-")) else name
        local[f"{file.id}-{name}" if name.lower() in map(str.lower, local) else name] = file
    if not local:
        raise NotFound(f"{message.id} has no attachments. `postbell show {message.id}` shows how it stands.")
    labels = {name: {name, file.name, file.id} for name, file in local.items()}
    if missing := set(names).difference(*labels.values()):
        raise NotFound(f"{message.id} has no attachment {min(missing)!r}. It has: {', '.join(local)}.")
    return {name: file for name, file in local.items() if not names or labels[name].intersection(names)}
