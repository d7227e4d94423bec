"""The clone that a run works in. Its files are moved with the mirror's git, and its own `.git` is never obeyed."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from postbell.files import remove_tree
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.mirror import Mirror

FOLDER = "repo"

# Many people have these in their own ignore file, which the runner does not read, and not in the repository's.
_LITTER = "__pycache__/\n.DS_Store\n"
_NAME_THE_TASK = '#!/bin/sh\nexec git interpret-trailers --in-place --if-exists addIfDifferent --trailer "{}" "$1"\n'


class Clone:
    def __init__(self, mirror: Mirror, workspace: Path) -> None:
        self.folder = workspace / FOLDER
        self._mirror = mirror
        self._index = mirror.folder / "clone.index"
        self._installed = mirror.folder / "info" / "exclude"
        self._litter = mirror.folder / "info" / "litter"
        env = {**mirror.git.env, "GIT_WORK_TREE": str(self.folder), "GIT_INDEX_FILE": str(self._index)}
        env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile"}
        env |= {"GIT_CONFIG_VALUE_0": str(self._litter)}
        self._git = replace(mirror.git, folder=self.folder, env=env)
        self._as_given: dict[str, bytes] = {}
        """The files that say where the clone's HEAD is, as they were made."""
        self._submodules: list[str] | None = None

    def exists(self) -> bool:
        """A link could lead the runner to files that the run may not read."""
        return self.folder.is_dir() and not self.folder.is_symlink()

    def check_out(self, commit: str, base: str, task: str, *, fresh: bool = False) -> None:
        """What `setup` installed stays, and so do ignored files unless it is to be `fresh`."""
        if not self.exists():
            remove(self.folder)
            self.folder.mkdir()
        elif not self._index.exists() and any(self.folder.iterdir()):
            # It is not from this mirror, so it may be somebody's only copy.
            self.folder.rename(self.folder.with_name(f"{FOLDER}.{os.urandom(3).hex()}"))
            self.folder.mkdir()
        if not _holds(self._litter, _LITTER.encode()):
            self._litter.write_text(_LITTER)
        self._read_tree("-u", commit)
        spared = ["-x", *(f"--exclude={pattern}" for pattern in self._patterns())] if fresh else []
        self._git("clean", "-ffdq", *spared)
        self._make_git_folder(commit, base, task)

    def note_installed(self, *, fresh: bool = False) -> None:
        """After `setup`: what it made is kept from now on, and is no part of anybody's change."""
        if not self.exists():
            return
        made = self._git.paths("ls-files", "-z", "--others", "--directory", *([] if fresh else ["--exclude-standard"]))
        patterns = ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in made if "\n" not in path]
        if new := [pattern for pattern in patterns if pattern not in self._patterns()]:
            self._installed.write_bytes(os.fsencode("\n".join([*self._patterns(), *new]) + "\n"))

    def snapshot(self, start: str) -> tuple[str, str]:
        """The run's own last commit, or else `start`, and the tree of all that it left."""
        if not self.exists():
            raise GitFailed(f"The folder {FOLDER}/ was removed or replaced. Work in it as it is given.")
        if (head := self._last_commit(start)) != start:
            self._read_tree(head)
        submodules = self.submodules()
        if gone := [path for path in submodules if not _is_submodule(self.folder / path)]:
            self._git("update-index", "--force-remove", "--", *gone)
        # `add` would run git within a submodule, under settings that the run wrote.
        self._git("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in {*submodules} - {*gone}))
        return head, self._git("write-tree")

    def submodules(self) -> list[str]:
        """It reads only the runner's own index, so it may be asked while a run is at work."""
        if self._submodules is None:
            git = replace(self._mirror.git, env={**self._mirror.git.env, "GIT_INDEX_FILE": str(self._index)})
            entries = git.paths("ls-files", "-z", "--stage")
            self._submodules = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        return self._submodules

    def _read_tree(self, *args: str) -> None:
        self._submodules = None
        self._git("read-tree", "--reset", *args)

    def _last_commit(self, start: str) -> str:
        if self._as_given and all(_holds(self.folder / ".git" / name, text) for name, text in self._as_given.items()):
            return start
        with suppress(GitFailed):  # Its files count, whatever became of its .git.
            fetch = "-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-tags", "--no-auto-gc"
            replace(self._mirror.git, timeout=60)(*fetch, "--", str(self.folder / ".git"), "HEAD")
            if self._mirror.contains(last := self._mirror.git("rev-parse", "FETCH_HEAD"), start):
                return last
        return start

    def _patterns(self) -> list[str]:
        return os.fsdecode(self._installed.read_bytes()).split("\n")[:-1] if self._installed.exists() else []

    def _make_git_folder(self, commit: str, base: str, task: str) -> None:
        """It borrows the mirror's objects, so that its cost does not grow with the history. It has no remote."""
        mirror, folder = self._mirror, self.folder / ".git"
        user = f'[user]\nname = "{mirror.agent}"\nemail = "{mirror.agent}@postbell.invalid"\n'
        files = {
            "HEAD": f"ref: refs/heads/postbell/{task}\n",
            "config": f"{user}[commit]\ngpgSign = false\n[core]\nhooksPath = .git/hooks\n",
            f"refs/heads/postbell/{task}": f"{commit}\n",
            f"refs/heads/{mirror.repo.branch}": f"{base}\n",
            "objects/info/alternates": f"{mirror.folder / 'objects'}\n",
            "info/exclude": _LITTER + "\n".join(self._patterns()) + "\n",
            "hooks/commit-msg": _NAME_THE_TASK.format(f"Postbell-Task: {task}"),
        }
        remove(folder)
        folder.mkdir()  # It fails rather than write through something that could not be removed.
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(os.fsencode(text))
        self._as_given = {name: os.fsencode(files[name]) for name in ("HEAD", f"refs/heads/postbell/{task}")}
        (folder / "hooks" / "commit-msg").chmod(0o755)
        shutil.copy2(self._index, folder / "index")
        with suppress(FileNotFoundError):
            shutil.copy(mirror.folder / "shallow", folder)


def _holds(path: Path, content: bytes) -> bool:
    """A run may have left anything there, such as a pipe that would never be written to."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            return os.read(descriptor, len(content) + 1) == content
        finally:
            os.close(descriptor)
    return False


def _is_submodule(path: Path) -> bool:
    """One that was never filled is an empty folder."""
    return path.is_dir() and (os.path.lexists(path / ".git") or not any(path.iterdir()))


def remove(path: Path) -> None:
    """Whatever a run left there, without following a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)
