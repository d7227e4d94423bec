"""`make docs`: write the CLI and settings references from the code."""

import inspect
import re
from pathlib import Path

import click
import msgspec

from postbell.cli import COMMANDS
from postbell.cli.root import Root
from postbell.hub.core.settings import Settings
from postbell.runner.jobs.settings import Settings as JobSettings

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Edit the code, not the page. -->"

CLI = f"""{NOTICE}
# Commands

This page has the text of `postbell COMMAND --help` for every command. All of them also take `--json`.
[Use the command line](../how-to/command-line.md) explains what they share: tokens, times, retries and exit codes.
"""

SETTINGS = f"""{NOTICE}
# Settings

The hub reads `postbell.toml` in its [home](home.md) when it starts. An unknown key or a bad value stops the start.

```toml
timezone = "Europe/Paris"
quiet_hours = "22:00-07:00"
escalate_after_secs = 900
```

Each key also has a variable, which wins over the file: `rate_limit` is `POSTBELL_RATE_LIMIT`. In a variable, a list is
separated by spaces and a table is JSON. Each agent has its own settings in [`agent.toml`](agent-toml.md).

## The hub
"""

JOBS = """## Jobs

These belong to the machine that runs the [job](../how-to/jobs.md). A job keeps the values that it started with.
Their variables are named in the same way, like `POSTBELL_JOB_MIN_MEMORY_MB`.
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def paragraphs(help_text):
    """click leaves a paragraph unwrapped if it starts with a backspace."""
    for paragraph in inspect.cleandoc(help_text).split("\n\n"):
        mark, _, rest = paragraph.partition("\n")
        yield f"```text\n{inspect.cleandoc(chr(10) + rest)}\n```\n" if mark.strip() == "\b" else paragraph + "\n"


def is_own_option(parameter):
    return isinstance(parameter, click.Option) and "--json" not in parameter.opts


def describe(command, name, parent):
    context = click.Context(command, parent, name)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"### {context.command_path}\n"
    yield f"```text\n{usage}\n```\n"
    yield from paragraphs(command.help)
    records = [parameter.get_help_record(context) for parameter in command.params if is_own_option(parameter)]
    if options := [(f"`{flags}`", " ".join(text.split())) for flags, text in filter(None, records)]:
        yield table(("Option", "Meaning"), options)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from describe(command.get_command(context, child), child, context)


def cli_page():
    root = Root(COMMANDS)
    context = click.Context(root, info_name="postbell")
    shown = {title: [name for name, (_, line) in section.items() if line] for title, section in COMMANDS.items()}
    index = [(title, ", ".join(f"[{name}](#postbell-{name})" for name in names)) for title, names in shown.items()]
    parts = [CLI, table(("To", "Use"), index)]
    for title, names in shown.items():
        parts.append(f"## {title}\n")
        for name in names:
            parts += describe(root.get_command(context, name), name, context)
    return "\n".join(parts)


def settings_table(kind, prefix=""):
    """A setting's description is the `#:` comment at the end of its line."""
    described = dict(re.findall(r"^    (\w+):.*  #: (.+)$", inspect.getsource(kind), re.MULTILINE))
    rows = []
    for key, default in msgspec.structs.asdict(kind()).items():
        if key not in described:
            raise LookupError(f"The setting `{key}` has no description. End its line with `#: What it means.`")
        rows.append((f"`{prefix}{key}`", "" if default in (None, [], {}) else f"`{default}`", described[key]))
    return table(("Key", "Default", "Meaning"), rows)


def settings_page():
    return "\n".join([SETTINGS, settings_table(Settings), JOBS, settings_table(JobSettings, "job_")])


PAGES = {REFERENCE / "cli.md": cli_page, REFERENCE / "settings.md": settings_page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
