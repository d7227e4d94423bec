"""What holds for every command: lazy loading, `--json`, and an error as a message with an exit code."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from postbell import __version__
from postbell.cli import new_mail, output
from postbell.client import unanswered
from postbell.client.transport import alert_lines
from postbell.wire.errors import Invalid, PostbellError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141
_EXIT_CODES = {400: 2, 413: 2, 401: 3, 403: 3, 404: 4, 409: 5, 429: 6, 503: 6}

# What people type first, and where it is.
_MEANT = {
    **{name: f"agent {name}" for name in ("pause", "unpause")},
    **{name: f"audit {name}" for name in ("verify", "export")},
    **{f"{noun}s": f"{noun} list" for noun in ("agent", "member", "session", "run", "job", "schedule", "bridge")},
    **dict.fromkeys(("start", "serve", "init"), "up"),
    **dict.fromkeys(("list", "ls"), "inbox"),
    **dict.fromkeys(("login", "console"), "open"),
    "assign": "send",
    "read": "show",
    "logs": "run logs",
    **dict.fromkeys(("stop", "kill"), "run stop"),
    "version": "--version",
}
_VARIABLES = {"--home": "POSTBELL_HOME", "--url": "POSTBELL_URL", "--port": "POSTBELL_URL", "--token": "POSTBELL_TOKEN"}

# These show alerts themselves, or run for long with no person reading.
_WITHOUT_ALERT_LINE = ("alerts", "status", "doctor", "up", "demo", "runner", "mcp", "hook", "heartbeat")

_NOT_ON_WINDOWS = ("up", "demo", "runner", "job", "heartbeat", "prompt", "backup", "restore", "migrate-store")

_HELP = """The team inbox for AI agents and the people who direct them.

Work that was sent is finished by a session that could really do it, or a person is told.

\b
  postbell demo                     see it work
  postbell up --demo                start a hub with the example team
  postbell send NAME "Do this"      give an agent a task
  postbell audit --action done      see who marked what done
"""


class Root(click.Group):
    def __init__(self, sections: Mapping[str, Mapping[str, tuple[str, str | None]]]) -> None:
        super().__init__(
            "postbell",
            help=_HELP,
            epilog="Every command takes --json and --help. POSTBELL_URL and POSTBELL_TOKEN choose the hub and session.",
            params=[_json_option()],
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )
        click.version_option(__version__, message="postbell %(version)s")(self)
        self._sections = sections
        self._entries = {name: entry for section in sections.values() for name, entry in section.items()}

    def run(self, args: Sequence[str] | None = None) -> int:
        """Run a command line and return its exit code."""
        args = list(sys.argv[1:] if args is None else args)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        try:
            with unanswered.remembered(args, output.warn):
                return int(self.main(args or ["--help"], "postbell", standalone_mode=False) or 0)
        except (click.Abort, KeyboardInterrupt):
            return INTERRUPTED
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.UsageError as error:
            return _refuse(Invalid(_explain(error), "usage"), args)
        except click.ClickException as error:
            return _refuse(PostbellError(error.format_message(), "failed"), args)
        except PostbellError as error:
            return _refuse(error, args)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            return _refuse(PostbellError(f"{place}{error.strerror or error}.", "os_error"), args)

    def invoke(self, ctx: click.Context) -> Any:
        lines: list[str] = []
        asking = alert_lines.set(lines)
        try:
            with new_mail.shown():
                super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes stdout once more as it exits, and would complain there.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        finally:
            alert_lines.reset(asking)
            if any(lines) and ctx.invoked_subcommand not in _WITHOUT_ALERT_LINE:
                output.say(f"Alert: {output.one_line(lines[0])}", err=True, color="red")

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._entries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._entries:
            return None
        module, _, attribute = self._entries[cmd_name][0].partition(":")
        return _with_json(getattr(import_module(f"postbell.cli.{module}"), attribute))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            args = [*args[1:], "--help"]
            if len(args) == 1:
                self.parse_args(ctx, args)
        if args[0] not in self._entries and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = [_MEANT[args[0]]] if args[0] in _MEANT else get_close_matches(args[0], self._entries, n=2)
            guesses = " or ".join(f"`{name}`" for name in near)
            ctx.fail(f"There is no command {args[0]!r}." + (f" Did you mean {guesses}?" if guesses else ""))
        if sys.platform == "win32" and args[0] in _NOT_ON_WINDOWS and not ctx.resilient_parsing:
            raise Invalid(
                f"`postbell {args[0]}` needs Linux or macOS, as the hub, runners and jobs do. On Windows, run those in "
                "WSL 2 or Docker. The commands for mail work here: point them at the hub with POSTBELL_URL and "
                "POSTBELL_TOKEN.",
                "unsupported",
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._entries))
        for title, section in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in section.items() if line])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        # click's own version imports every command for its line of help.
        names = [
            CompletionItem(name, help=line)
            for name, (_, line) in self._entries.items()
            if line and name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)


def _json_option() -> click.Option:
    return click.Option(
        ["--json"], is_flag=True, expose_value=False, is_eager=True, callback=output.note_json, help="Print JSON."
    )


def _with_json(command: click.Command) -> click.Command:
    if not any("--json" in parameter.opts for parameter in command.params):
        command.params.append(_json_option())
    if isinstance(command, click.Group):
        for child in command.commands.values():
            _with_json(child)
    return command


def _explain(error: click.UsageError) -> str:
    if isinstance(error, click.NoSuchOption) and error.option_name in _VARIABLES:
        return f"{error.message} Set {_VARIABLES[error.option_name]} in the environment instead."
    return error.format_message() + (f" See `{error.ctx.command_path} --help`." if error.ctx else "")


def _refuse(error: PostbellError, args: list[str]) -> int:
    output.say(f"Error: {error.detail}", err=True, color="red")
    # Read from the arguments, because a usage error comes before any option has been handled.
    if "--json" in (args[: args.index("--")] if "--" in args else args):
        output.print_json(error.problem())
    return _EXIT_CODES.get(error.status, FAILED)
