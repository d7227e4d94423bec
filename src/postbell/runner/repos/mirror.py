"""The runner's own copy of a repository, out of every run's reach. Commits are made, merged and pushed from here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from postbell.files import write_atomically
from postbell.runner.machine import Machine
from postbell.runner.repos.git import Git, GitFailed
from postbell.wire.base import storable
from postbell.workspace.config import AgentConfig

PREFIX = "postbell/"

_BASE = "refs/base"
_KEPT = "refs/kept/"
_SETTINGS = "[core]\nbare = true\nexcludesFile = /dev/null\nattributesFile = /dev/null\n"
# The repository's own hooks may refuse a push. A `core.hooksPath` could name files that a landed change has written.
_LOCAL_RECEIVER = "--receive-pack=git -c core.hooksPath=hooks receive-pack"


class Mirror:
    """An attempt's work is the branch `postbell/TASK/N` at `url`. What could not be pushed is `kept` here."""

    def __init__(self, machine: Machine, config: AgentConfig) -> None:
        assert config.repo
        home, folder, agent = machine.home, machine.ledger.mirror(config.name), config.name
        self.repo, self.folder, self.agent = config.repo, folder, agent
        identity = {"NAME": agent, "EMAIL": f"{agent}@postbell.invalid"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        self.git = Git(home, folder, env | {"GIT_DIR": str(folder)})
        self._refs: dict[str, str] = {}
        self._trees: dict[str, str] = {}
        """Of commits that are known to be here."""

    def open(self) -> None:
        """An agent has one run at a time, so a lock that is here now was left by a runner that died."""
        for part in ("objects", "refs", "info"):
            (self.folder / part).mkdir(0o700, parents=True, exist_ok=True)
        if not (self.folder / "HEAD").exists():
            write_atomically(self.folder / "config", _SETTINGS)
            write_atomically(self.folder / "HEAD", "ref: refs/heads/none\n")
        for lock in (*self.folder.glob("*.lock"), *self.folder.glob("refs/**/*.lock")):
            lock.unlink()

    def fetch(self, give_up: Callable[[], bool] = lambda: False, *, pack: bool = True) -> str:
        """Returns the newest commit of the branch. Without `pack`, that is left to the caller."""
        wanted = f"+refs/heads/{self.repo.branch}:{_BASE}", f"+refs/heads/{PREFIX}*:refs/{PREFIX}*"
        options = ["--quiet", "--prune", "--no-tags", "--update-shallow", "--no-recurse-submodules"]
        options += ["--no-write-fetch-head", "--auto-gc" if pack else "--no-auto-gc"]
        try:
            replace(self.git, give_up=give_up)("fetch", *options, "--", self.repo.url, *wanted)
        except GitFailed as error:
            raise GitFailed(f"{self.agent} cannot fetch {self.repo.branch} from `repo.url`. {error.detail}") from None
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname) %(tree)")
        tips = [line.split(" ") for line in listing.split("\n")]
        self._refs = {name: commit for name, commit, _ in tips}
        self._trees.update({commit: tree for _, commit, tree in tips if tree})
        return self._refs[_BASE]

    def pack(self) -> None:
        """If enough has piled up."""
        self.git("maintenance", "run", "--auto", "--quiet")

    def branches(self, task: str) -> dict[str, str]:
        """The commit of each of its attempts, oldest first, as last fetched."""
        found = {name.removeprefix("refs/"): commit for name, commit in self._refs.items()}
        own = [name for name in found if name.startswith(f"{PREFIX}{task}/")]
        return {name: found[name] for name in sorted(own, key=_number)}

    def kept(self) -> dict[str, str]:
        return {name.removeprefix(_KEPT): commit for name, commit in self._refs.items() if name.startswith(_KEPT)}

    def tasks(self) -> set[str]:
        """Those that it holds work on, without asking `url`."""
        names = self.git("for-each-ref", "--format=%(refname)", _KEPT, f"refs/{PREFIX}").split()
        return {name.split("/")[2] for name in names}

    def keep(self, task: str, commit: str | None) -> None:
        self.git("update-ref", *((_KEPT + task, commit) if commit else ("-d", _KEPT + task)))

    def has(self, commit: str) -> bool:
        if commit in self._trees:
            return True
        return commit.isalnum() and self.git.holds("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or self.git.holds("merge-base", "--is-ancestor", ancestor, commit)

    def tree(self, commit: str) -> str:
        return self._trees.get(commit) or self.git("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parents: Sequence[str], subject: str, **trailers: str) -> str:
        lines = [" ".join(subject.split()), "", *(f"Postbell-{key.title()}: {text}" for key, text in trailers.items())]
        flags = [word for parent in parents for word in ("-p", parent)]
        message = storable("\n".join(lines) + "\n").encode()
        self._trees[commit := self.git("commit-tree", "--no-gpg-sign", *flags, tree, stdin=message)] = tree
        return commit

    def merged(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree, and the files in it that conflict."""
        options = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"
        status, output = self.git.run("merge-tree", *options, ours, theirs, fine=(0, 1, 129))
        if status == 129:
            raise GitFailed("This git is too old to merge without a checkout. Install git 2.38 or later.")
        tree, *conflicts = filter(None, output.decode(errors="replace").split("\0"))
        return tree, conflicts or ["a renamed folder"] * status

    def publish(self, task: str, commit: str) -> str:
        """Returns the new branch."""
        branch = f"{PREFIX}{task}/{max(map(_number, self.branches(task)), default=0) + 1}"
        self.push(commit, branch)
        self._refs[f"refs/{branch}"] = commit
        return branch

    def push(self, commit: str, branch: str) -> None:
        self._push(f"{commit}:refs/heads/{branch}")

    def delete(self, branches: Sequence[str]) -> None:
        if branches:
            self._push(*(f":refs/heads/{branch}" for branch in branches))

    def _push(self, *refspecs: str) -> None:
        receiver = [_LOCAL_RECEIVER] if self.repo.folder else []
        self.git("push", "--quiet", *receiver, "--", self.repo.url, *refspecs)


def _number(branch: str) -> int:
    return int(last) if (last := branch.rpartition("/")[2]).isdecimal() else 0
