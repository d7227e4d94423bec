"""What a recipient does with its mail."""

from typing import get_args

import click

from postbell.cli import options
from postbell.cli.completion import message_ids
from postbell.cli.inputs import read_text, required_text, split_commas, upload
from postbell.cli.output import emit, hint, plural
from postbell.cli.times import duration, relative
from postbell.client import Client
from postbell.wire.base import Page
from postbell.wire.mail import Verdict


@click.command()
@options.message_id
@click.option("--lease", type=duration, help="How long the claim lasts without a `progress`.")
@click.option("--estimate", type=duration, help="How long the work should take. Past that, it is escalated.")
def claim(id: str, lease: float | None, estimate: float | None) -> None:
    """Start on a message. If the lease or your session ends first, it is pending again."""
    delivery = Client().claim(id, lease_seconds=lease, estimate_seconds=estimate)
    emit(delivery, f"Claimed {delivery.message}. The lease ends {relative(delivery.lease_until)}.")


@click.command()
@options.message_id
@click.argument("text", metavar="NOTE", required=False)
@click.option("--note", help="The same as NOTE.")
def progress(id: str, text: str | None, note: str | None) -> None:
    """Record the next step, for whichever session picks the work up, and renew the lease."""
    delivery = Client().progress(id, required_text(text, note, "--note"))
    lease = f" The lease ends {relative(delivery.lease_until)}." if delivery.lease_until else ""
    emit(delivery, f"Recorded progress on {delivery.message}.{lease}")


@click.command()
@options.message_id
@click.argument("text", metavar="REASON", required=False)
@click.option("--reason", help="The same as REASON.")
@click.option(
    "--on", multiple=True, metavar="ID", shell_complete=message_ids, help="A message or job to wait for; repeatable."
)
def block(id: str, text: str | None, reason: str | None, on: tuple[str, ...]) -> None:
    """Put work aside until what it waits for has ended or, without --on, until a reply comes."""
    delivery = Client().block(id, required_text(text, reason, "--reason"), on=split_commas(*on))
    if delivery.state == "blocked":
        emit(delivery, f"Blocked {delivery.message}, waiting for {', '.join(delivery.waiting_on) or 'a reply'}.")
    else:
        emit(delivery, f"{delivery.message} is {delivery.state}. {delivery.reason}")


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=message_ids)
@click.option("-s", "--summary", help="What was done. A task needs one; - reads it from stdin.")
@click.option("--summary-file", type=click.Path(), metavar="FILE", help="Read the summary from FILE.")
@options.attach
@click.option("--attempt", type=click.IntRange(0), metavar="N", help="Refuse if it has been reopened since attempt N.")
@options.choice("--verdict", get_args(Verdict), "For a review. With send_back, the summary says what must change.")
def done(
    ids: tuple[str, ...],
    summary: str | None,
    summary_file: str | None,
    attach: tuple[str, ...],
    attempt: int | None,
    verdict: Verdict | None,
) -> None:
    """Finish one task, or close any number of notes. Only a main session of the recipient may.

    \b
      postbell done k7f2q --summary "Totals checked" --attach summary.md
      postbell done m3x9a p4d8w
    """
    if any(" " in id.strip() for id in ids[1:]):
        raise click.UsageError("Only ids go after `done`. Give the summary with --summary.")
    client = Client()
    summary = read_text(summary, summary_file)
    first, *others = split_commas(*ids) or ids
    if not others:
        if attach and client.whoami().session_kind != "main":
            attach = ()  # The hub must refuse the `done` itself, not the upload: that is what rings the main session.
        delivery = client.done(
            first, summary or "", attachments=upload(client, attach), attempt=attempt, verdict=verdict
        )
        emit(
            delivery,
            f"Handed {delivery.message} in. {delivery.reason}"
            if delivery.in_review
            else f"Marked {delivery.message} done.",
        )
        hint(delivery.next)
    elif summary or attach or verdict or attempt is not None:
        raise click.UsageError("Several ids close notes, which take no other options. Finish tasks one at a time.")
    else:
        closed = client.done_notes([first, *others])
        emit(Page(closed), f"Closed {plural(len(closed), 'note')}.")


@click.command()
@options.message_id
@click.argument("text", metavar="REASON", required=False)
@click.option("--reason", help="The same as REASON.")
def fail(id: str, text: str | None, reason: str | None) -> None:
    """Give a task up, because you could not or will not do it. Its sender is told why."""
    delivery = Client().fail(id, required_text(text, reason, "--reason"))
    emit(delivery, f"Marked {delivery.message} failed.")
