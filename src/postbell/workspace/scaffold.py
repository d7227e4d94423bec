"""Making a workspace, or adopting one: Postbell adds missing files and its marked blocks, and nothing else."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template

from postbell.client.credentials import WORKSPACE_MARKER
from postbell.wire.errors import Conflict, Invalid
from postbell.workspace import current, edits, jsonc
from postbell.workspace.blocks import find_block, with_block
from postbell.workspace.injection import imported_already
from postbell.workspace.runtimes import RUNTIMES

Changes = list[tuple[Path, Callable[[str], str]]]

_LOADED = ("SOUL.md", "USER.md", current.FILE)
_INJECTED = "Do not re-read this file, SOUL.md or USER.md: your runtime has already put them in your context."
_NOT_INJECTED = (
    "Do not re-read a file that is already in your context. SOUL.md and USER.md are not loaded for you:\n"
    "  with no active work, read them once per conversation."
)


def template(name: str) -> str:
    return (Path(__file__).parent / "templates" / name).read_text(encoding="utf-8")


def skill_file(runtime: str) -> str:
    return f"{RUNTIMES[runtime].skills}/postbell/SKILL.md"


def agent_of(workspace: Path) -> str | None:
    return edits.text_or_empty(workspace / WORKSPACE_MARKER).strip() or None


def workspace_changes(workspace: Path, agent: str, runtime: str) -> Changes:
    if (owner := agent_of(workspace)) not in (None, agent):
        raise Conflict(
            f"{workspace} is the workspace of {owner}, and two agents cannot share one. "
            f"If {owner} is gone, delete {WORKSPACE_MARKER} there.",
            "workspace_taken",
        )
    starters = {name: Template(template(name)).substitute(agent=agent) for name in ("AGENTS.md", "SOUL.md", "USER.md")}
    starters[WORKSPACE_MARKER] = f"{agent}\n"
    if RUNTIMES[runtime].skills:
        starters[skill_file(runtime)] = template("SKILL.md")
    changes: Changes = [(workspace / name, partial(or_else, text)) for name, text in starters.items()]
    changes.append((workspace / current.FILE, lambda text: text if find_block(text) else current.with_state(text)))
    changes += [(path, partial(with_block, content=text)) for path, text in _blocks(workspace, agent, runtime).items()]
    if listed_in := RUNTIMES[runtime].listed_in:
        changes += _instructions(workspace, [workspace / name for name in listed_in])
    return changes


def or_else(starter: str, text: str) -> str:
    return text or starter


def rehearse(changes: Changes) -> None:
    """Raise whatever the changes would, before any file is touched."""
    for path, change in changes:
        try:
            change(edits.read(path).text)
        except ValueError as error:
            raise Invalid(f"Cannot add to {path}: {error}. Fix it and try again; nothing was changed.") from None


def apply(changes: Changes) -> list[Path]:
    """Returns the files that changed."""
    return list(dict.fromkeys([path for path, change in changes if edits.edit(path, change)]))


def _blocks(workspace: Path, agent: str, runtime: str) -> dict[Path, str]:
    traits = RUNTIMES[runtime]
    preferred = traits.injects[0] if traits.injects else ("AGENTS.md",)
    context = _INJECTED if traits.import_sign or traits.listed_in or "SOUL.md" in preferred else _NOT_INJECTED
    rules = Template(template("block.md")).substitute(agent=agent, runtime=runtime, context=context)
    agents, first = workspace / "AGENTS.md", workspace / preferred[0]
    blocks = {agents: rules}
    if sign := traits.import_sign:
        is_agents = edits.same_file(first, agents)
        present = imported_already(workspace, preferred[0])
        wanted = _LOADED if is_agents else ("AGENTS.md", *_LOADED)
        imports = "\n".join(sign + file for file in wanted if file not in present)
        if is_agents:
            blocks[agents] = f"{rules}\n{imports}"
        elif imports or find_block(edits.text_or_empty(first)):
            blocks[first] = imports
    elif first.exists():  # It is read in place of AGENTS.md.
        blocks[first] = rules
    return blocks


def _instructions(workspace: Path, configs: list[Path]) -> Changes:
    config = next((path for path in configs if path.exists()), configs[0])
    # opencode reads CLAUDE.md only while there is no AGENTS.md, and there is about to be one.
    displaced = (workspace / "CLAUDE.md").exists() and not (workspace / "AGENTS.md").exists()
    names = ("CLAUDE.md", *_LOADED) if displaced else _LOADED
    return [(config, partial(jsonc.append, path=["instructions"], value=name)) for name in names]
