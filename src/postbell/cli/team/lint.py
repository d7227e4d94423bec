"""`postbell lint`: check a workspace's files."""

from pathlib import Path

import click

from postbell.cli import options
from postbell.cli.output import emit, one_line, plural, say, warn
from postbell.workspace.config import VENDOR_RUNTIMES
from postbell.workspace.lint import Finding, linters
from postbell.workspace.lint import lint as findings_in
from postbell.workspace.repair import Repair, repair

_DIFF_COLORS = {"+": "green", "-": "red"}


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--fix", is_flag=True, help="Mend what can be mended, show the diff, and keep a backup.")
@options.choice("--runtime", VENDOR_RUNTIMES, "What loads these files. By default, it is worked out from them.")
def lint(folder: Path, fix: bool, runtime: str | None) -> None:
    """Find wasteful or dangerous instructions in a workspace. No hub is needed.

    DIR may also be an agent's folder, or a folder of agents. It looks for startup steps that re-read injected files,
    heartbeats told to act on mail, tokens, and files too large to be injected whole. The exit status is 1
    while anything is found.
    """
    workspaces = linters(folder, runtime)
    if not any(linter.has_instructions() for linter in workspaces):
        warn(f"{folder} has no AGENTS.md or other instructions, so it was only searched for tokens.")
    repairs = [done for linter in workspaces for done in repair(linter)] if fix else []
    findings = findings_in(folder, runtime)
    emit(
        {"findings": findings} | ({"fixed": repairs} if fix else {}), lambda: _describe(folder, findings, repairs, fix)
    )
    if findings:
        raise click.exceptions.Exit(1)


def _describe(folder: Path, findings: list[Finding], repairs: list[Repair], fix: bool) -> None:
    for done in repairs:
        for line in done.diff.split("\n"):
            say(line, color=_DIFF_COLORS.get(line[:1]))
        say(f"The old {done.file} is kept as {done.backup}.\n")
    if any(done.held_token for done in repairs):
        say("A token that was in a file may have been copied. End its session with `postbell session revoke`.\n")
    for finding in findings:
        say(one_line(f"{folder / finding.file}:{finding.line}: {finding.rule}: {finding.message}"))
    if not findings:
        say("No findings left." if repairs else "No findings.")
    else:
        advice = "to mend by hand." if fix else "in all. Add --fix to mend what can be mended."
        say(f"\n{plural(len(findings), 'finding')} {advice}")
