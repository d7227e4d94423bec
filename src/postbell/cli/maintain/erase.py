"""`erase`: take a message's text and files out of everything that Postbell keeps."""

import click

from postbell.cli import options
from postbell.cli.inputs import required_text
from postbell.cli.output import emit, plural, say
from postbell.client import Client
from postbell.wire.erasure import Erasure


@click.command()
@options.message_id
@click.argument("text", metavar="REASON", required=False)
@click.option("--reason", help="The same as REASON. The audit keeps it for ever.")
def erase(id: str, text: str | None, reason: str | None) -> None:
    """Erase a message's text and files, and what quotes them, for good. Admins only.

    Who did what, and when, stays in the audit. An open task is cancelled, the schedule that sent it is removed,
    and its unlanded git branches are deleted.
    """
    done = Client().erase(id, required_text(text, reason, "--reason"))
    emit(done, lambda: _report(done))


def _report(done: Erasure) -> None:
    say(f"Erased {done.id}" + (f" and its {plural(done.files, 'file')}." if done.files else "."), color="green")
    for label, names in (
        ("Erased with it", done.erased[1:]),
        ("Its words were taken out of", done.trimmed),
        ("It was still open, and is now cancelled for", done.cancelled_for),
        ("Its schedule had the same text, and is removed", done.schedules),
    ):
        if names:
            say(f"{label}: {', '.join(names)}.")
    if done.also_in:
        others = ", ".join(done.also_in)
        say(f"Other mail has its text, files or unusual words. Read it, and erase it too: {others}.", color="yellow")
    if not done.purged:
        say("The store's files are not purged yet. The hub keeps trying; repeat this command to see.", color="yellow")
    say("\nErasing cannot reach these copies:")
    for place in (*(f"The backup {path}" for path in done.backups), *done.out_of_reach):
        say(f"  - {place}")
    say("\nIf it held a secret, change that secret. A short one can be guessed from the hashes that the audit keeps.")
