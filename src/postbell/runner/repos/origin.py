"""The repository at `url`, where a person may have the branch checked out and be working in it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from postbell.files import default_home
from postbell.runner.confinement.cell import Bounds
from postbell.runner.repos.git import Git, GitFailed
from postbell.wire.base import fold_name
from postbell.workspace.agents import valid_agents
from postbell.workspace.repo_config import RepoConfig

_NAMED = 10


class Origin:
    def __init__(self, repo: RepoConfig, home: Path) -> None:
        self._repo = repo
        self._git = Git(home, repo.folder or Path("/"), timeout=60)

    def tip(self) -> str:
        """Empty if there is no such branch."""
        return self._git("ls-remote", "--", self._repo.url, f"refs/heads/{self._repo.branch}").partition("\t")[0]

    def default_branch(self) -> str | None:
        head = self._git("ls-remote", "--symref", "--", self._repo.url, "HEAD")
        return head.partition("\t")[0].removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None

    def checkout(self) -> Path | None:
        """The folder on this machine in which the branch is checked out."""
        folder = None
        for line in self._git.paths("worktree", "list", "--porcelain", "-z") if self._repo.folder else ():
            if line.startswith("worktree "):
                folder = Path(line.removeprefix("worktree "))
            elif line == f"branch refs/heads/{self._repo.branch}":
                return folder
        return None

    def uncommitted(self) -> list[str]:
        if (folder := self.checkout()) is None:
            return []
        status = replace(self._git, folder=folder).paths("status", "-z", "--no-renames", "--ignore-submodules")
        return [entry[3:] for entry in status]

    def fast_forward(self, folder: Path, commit: str) -> None:
        """Git changes nothing if any uncommitted or ignored file would be overwritten."""
        careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
        replace(self._git, folder=folder, timeout=600)("merge", "--quiet", *careful, commit)

    def git_folder(self) -> Path:
        """Where a local repository keeps its hooks and settings."""
        folder = self._git.folder
        with suppress(GitFailed, OSError):
            if (folder / ".git").is_file():
                return folder / self._git("rev-parse", "--git-common-dir")
            return folder / ".git" if (folder / ".git").exists() else folder
        return folder


def guarded(bounds: Bounds, repos: Iterable[RepoConfig], home: Path) -> Bounds:
    """No run writes to a local `url`, short of a workspace or a `writable` path that a person put there."""
    own = {path.resolve() for path in bounds.writable}
    readable, read_only = [*bounds.readable], [*bounds.read_only]
    for folder, repo in {repo.folder: repo for repo in repos if repo.folder and repo.folder.is_dir()}.items():
        git_folder = Origin(repo, home).git_folder()
        readable += [] if folder in own else [folder]
        read_only += [git_folder / "config", git_folder / "hooks"] if folder in own else [git_folder]
    return structs.replace(bounds, readable=readable, read_only=read_only)


def listed(paths: Iterable[str]) -> str:
    names = [path.encode(errors="replace").decode() for path in paths]
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def landing_warnings(agents: Path, reviewers: Iterable[str], plan: Path) -> list[str]:
    """Of uncommitted work that could hold up `reviewers`, or the own reviewers of any agent in this folder.

    The `plan` itself is often in the repository, and no task is likely to write it.
    """
    configs, warnings = valid_agents(agents), []
    names = {fold_name(name) for name in (*reviewers, *(name for config in configs for name in config.main.review))}
    for name, repo in ((config.name, config.repo) for config in configs if config.name in names):
        with suppress(GitFailed):
            if not (repo and repo.land and (folder := (origin := Origin(repo, default_home())).checkout())):
                continue
            if paths := [path for path in origin.uncommitted() if folder / path != plan.resolve()]:
                warnings.append(
                    f"{repo.url} has uncommitted work on {repo.branch}: {listed(paths)}. {name} never touches it, so "
                    "a change to the same files is held until you commit or stash it."
                )
    return warnings
