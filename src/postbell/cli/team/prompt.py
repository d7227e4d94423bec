"""`postbell prompt`: what an agent's next run will read."""

from pathlib import Path

import click

from postbell.cli.completion import member_names
from postbell.cli.output import emit, hint, safe, warn
from postbell.cli.team.agent import agents_folder
from postbell.client import Client
from postbell.runner.heartbeat.cycle import Cycle
from postbell.wire.errors import PostbellError
from postbell.wire.resume import Lead, Resume, Totals
from postbell.wire.runs import RunKind
from postbell.workspace.agents import find_agent
from postbell.workspace.config import load_agent
from postbell.workspace.prompts import family_of, is_question, startup_prompt, template_files, through_gateway


@click.command()
@click.argument("agent", shell_complete=member_names)
@click.option(
    "--role", type=click.Choice(("main", "heartbeat"), case_sensitive=False), default="main", show_default=True
)
@agents_folder
def prompt(agent: str, role: RunKind, agents: Path | None) -> None:
    """Print exactly what a run of AGENT would be sent now. AGENT is a name, or the path of its folder."""
    config = load_agent(find_agent(agent, agents))
    resume, lead = _state(config.name, role)
    text = startup_prompt(config, role, resume, lead.task, lead.work)
    if role == "heartbeat":
        text += Cycle.preview(config).prompt()
    family, _ = family_of(config)
    template = str(template_files(config, family, role)[0])
    answer = {"agent": config.name, "role": role, "family": family, "template": template, "prompt": text}
    emit(answer, lambda: click.echo(safe(text), nl=False))
    source = "as a question for a small model" if is_question(config, lead.work) else f"from {template}"
    hint(f"\n{len(text):,} characters, {source}")
    if through_gateway(config, role):
        hint("Each run adds one line: the path of the `postbell` command that holds its token.")


def _state(name: str, role: RunKind) -> tuple[Resume, Lead]:
    try:
        with Client(timeout=5, retries=0) as client:
            return client.resume(name), client.lead(name) if role == "main" else Lead()
    except PostbellError as error:
        warn(f"This is the prompt for an empty inbox, because {name}'s mail could not be read. {error.detail}")
        return Resume(name, [], [], [], [], [], Totals(0, 0, 0, 0, 0)), Lead()
