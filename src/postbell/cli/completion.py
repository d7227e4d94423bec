"""Tab completion: the shells' scripts, and the ids and names that they offer."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postbell.cli.output import emit, one_line
from postbell.client import Client
from postbell.wire.errors import Invalid, PostbellError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SHELLS = ("bash", "zsh", "fish")


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def completion(ctx: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, options, member names and message ids.

    \b
      bash  in ~/.bashrc:                   eval "$(postbell completion bash)"
      zsh   in ~/.zshrc, after compinit:    eval "$(postbell completion zsh)"
      fish  in ~/.config/fish/config.fish:  postbell completion fish | source
    """
    from click.shell_completion import get_completion_class

    shell = shell or Path(os.environ.get("SHELL", "")).name
    if shell not in _SHELLS or (writer := get_completion_class(shell)) is None:
        raise Invalid("Name the shell: `postbell completion bash`, `zsh` or `fish`.")
    script = writer(ctx.find_root().command, {}, "postbell", "_POSTBELL_COMPLETE").source()
    emit({"shell": shell, "script": script}, script)


def member_names(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    earlier, comma, last = typed.rpartition(",")
    try:
        members = _impatient_client().members.list().items
    except PostbellError:
        return []
    return [earlier + comma + member.name for member in members if member.name.lower().startswith(last.lower())]


def message_ids(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    try:
        client = _impatient_client()
        subjects = {item.id: item.subject for item in client.inbox().items + client.sent().items}
    except PostbellError:
        return []
    return [CompletionItem(id, help=one_line(subject)) for id, subject in subjects.items() if id.startswith(typed)]


def _impatient_client() -> Client:
    return Client(timeout=1, retries=0)
