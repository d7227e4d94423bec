"""Which places on this machine an agent's runs are kept from, and which are theirs."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import postbell
from postbell.files import OTHER_STORE_FILE, default_home
from postbell.runner.confinement.cell import Bounds, lies_in
from postbell.runner.confinement.proof import proven_mechanism
from postbell.wire.base import fold_name
from postbell.wire.errors import Invalid
from postbell.workspace.agents import recorded_agents
from postbell.workspace.config import CONFIG_FILE, AgentConfig, config_file


def bounds_for(
    config: AgentConfig,
    home: Path,
    jobs: Path,
    *,
    bridged: Sequence[Path] = (),
    readable: Sequence[Path] = (),
    read_only: Sequence[Path] = (),
    team: Collection[AgentConfig] = (),
) -> Bounds | None:
    """None if the agent is not confined. `bridged` folders hold an inbox for each member."""
    if config.confine == "none":
        return None
    agents, settings = config.folder.parent, config_file(config.folder) or config.folder / CONFIG_FILE
    # A runner's home need not be the hub's, and `postbell connect` keeps tokens in the default one.
    homes = [one for one in {home, default_home(), Path.home() / ".postbell"} if one == home or os.path.isdir(one)]  # noqa: PTH112
    teams = {agents, *map(_agents_of, homes)}
    linked_in = [Path(entry) for team in teams for entry in _entries(team) if entry.is_symlink() and entry.is_dir()]
    hidden = [*homes, jobs, *teams, *bridged, *(path for one in homes for path in _store_of(one))]
    theirs = list(_workspaces_elsewhere(config, team, [*homes, *teams]))
    hidden = list({*hidden, *linked_in, *theirs} - {config.folder})
    # Files beside the agents' folders are code that they share.
    shared = [] if _is_among(agents, homes) else _entries(agents)
    installed = (Path(sys.prefix), Path(sys.base_prefix), Path(postbell.__file__).parent)
    beside = Path(os.path.normpath(config.heartbeat.workdir)) if config.heartbeat else config.workspace
    # One within the workspace needs no opening, and a run could have made it a link to somewhere hidden.
    workdir = [] if beside.is_relative_to(config.workspace) else [beside]
    inboxes = [Path(entry) for root in bridged for entry in _entries(root) if fold_name(entry.name) == config.name]
    for own in (config.workspace, *workdir):
        if _is_among(own, [config.folder, *hidden]):
            raise Invalid(
                f"{config.name} cannot be confined while it works in {own}, which holds Postbell's own files. "
                'Give it a folder of its own to work in, or set confine = "none" at the top of its agent.toml.'
            )
    return Bounds(
        mechanism=proven_mechanism(),
        hidden=hidden,
        readable=[
            config.folder,
            *readable,
            *(Path(entry) for entry in shared if entry.is_file(follow_symlinks=False) and entry.name[0] != "."),
            *(path for path in (*installed, *config.readable) if lies_in(path, hidden)),
            *(path for path in _watched(config) if lies_in(path, theirs)),
        ],
        writable=[
            config.workspace,
            *workdir,
            *config.writable,
            *(inbox for inbox in inboxes if not inbox.is_symlink()),
        ],
        read_only=[settings, *read_only],
        writes_elsewhere=config.confine != "workspace",
    )


def store_variables(home: Path) -> set[str]:
    """Those from which the hub's PostgreSQL client would take its password."""
    return {"PGPASSWORD", "PGPASSFILE", "PGSSLPASSWORD"} if _other_store(home) == "" else set()


def _workspaces_elsewhere(config: AgentConfig, team: Collection[AgentConfig], ours: Sequence[Path]) -> Iterator[Path]:
    """Those of the others, unless a person has made one this agent's business too, or it holds far more than work."""
    own = [*config.writable, *config.readable, *_watched(config)]
    own += [config.heartbeat.workdir] if config.heartbeat else []
    sources = [one.repo.folder for one in (*team, config) if one.repo and one.repo.folder]
    for other in team:
        if other.name == config.name or os.path.normpath(other.workspace).startswith(f"{other.folder}/"):
            continue
        shared = lies_in(other.workspace, [config.workspace]) or _is_among(other.workspace, [*own, *sources])
        if not shared and not any(lies_in(path, [other.workspace]) for path in (Path.home(), *ours)):
            yield other.workspace


def _watched(config: AgentConfig) -> list[Path]:
    """Not those within its workspace, where a run could have made one a link to somewhere hidden."""
    paths = [Path(os.path.normpath(path)) for path in config.heartbeat.watch] if config.heartbeat else []
    return [path for path in paths if not path.is_relative_to(config.workspace)]


def _is_among(path: Path, folders: Iterable[Path]) -> bool:
    return os.path.realpath(path) in map(os.path.realpath, folders)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _agents_of(home: Path) -> Path:
    with suppress(OSError):
        return recorded_agents(home)
    return home / "agents"


def _other_store(home: Path) -> str | None:
    """The path of a SQLite store that is not the default one, "" for PostgreSQL, or None."""
    with suppress(OSError):
        return os.fsdecode((home / OTHER_STORE_FILE).read_bytes()).partition("\n")[2].removesuffix("\n")
    return None


def _store_of(home: Path) -> Iterator[Path]:
    """A masked file shows again once it is replaced, so a folder that holds only the store is hidden whole."""
    if named := _other_store(home):
        store = Path(named)
        files = [Path(f"{store}{suffix}") for suffix in ("", "-wal", "-shm", "-journal", ".lock")]
        alone = all(entry.name.startswith(store.name) for entry in _entries(store.parent))
        yield from [store.parent] if alone else files
    elif named is not None:
        yield Path(os.environ.get("PGPASSFILE") or Path.home() / ".pgpass")
