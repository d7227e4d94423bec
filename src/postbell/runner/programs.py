"""Whether the programs that an agent.toml names are installed, known before any mail needs them."""

import os

from postbell.runner.child import NotInstalled, find_program
from postbell.workspace.config import AgentConfig, MainConfig
from postbell.workspace.runtimes import RUNTIMES


def program_of(way: MainConfig) -> str | None:
    own = way.program or way.runtime if "program" in RUNTIMES[way.runtime].settings else None
    return way.command[0] if way.command else own


def missing_programs(config: AgentConfig, found: set[tuple[str, str]]) -> list[str]:
    """A sentence for each of [main] and its fallbacks that lacks its program. `found` saves looking twice."""
    search_path = config.env.get("PATH") or os.environ.get("PATH") or os.defpath
    missing = []
    for number, way in enumerate((config.main, *config.fallback)):
        name = program_of(way)
        if name is None or name == "postbell" or (name, search_path) in found:  # Every run is given a `postbell`.
            continue
        if config.checks and "/" in name and not name.startswith(("/", "~")):  # It comes with the work.
            continue
        try:
            find_program(name, config.workspace, search_path)
        except NotInstalled as error:
            missing.append(f"Fallback {number}: {error.detail}" if number else error.detail)
        else:
            if "/" not in name:
                found.add((name, search_path))
    return missing
