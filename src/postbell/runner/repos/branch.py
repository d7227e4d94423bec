"""A task's branch through one run: brought up to date before it, then committed and pushed."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
from msgspec import Struct

from postbell.client import Client
from postbell.files import write_atomically
from postbell.runner.machine import Machine
from postbell.runner.redaction import Secrets
from postbell.runner.repos import screening
from postbell.runner.repos.clone import FOLDER, Clone
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.mirror import Mirror
from postbell.runner.repos.origin import listed
from postbell.runner.runtimes.base import Turn
from postbell.runner.runtimes.check import Steps
from postbell.wire.base import clip, fenced
from postbell.wire.errors import Forbidden, NotFound, PostbellError
from postbell.wire.mail import OPEN_STATES, Message
from postbell.wire.runner_protocol import Change
from postbell.wire.runs import MAX_OUTPUT_CHARS

_HEAD_START_SECS = 0.5


class Rejected(Exception):
    """Why a change was not pushed, in words for its author."""


class _Unsaved(Struct):
    """On disk while the clone may hold work that is in no commit. It has no text, which an erasure would miss."""

    task: str
    start: str


class Branch:
    def __init__(self, machine: Machine, steps: Steps, task: Message, secrets: Secrets) -> None:
        self._steps, self._task, self._secrets = steps, task, secrets
        self._mirror = mirror = Mirror(machine, steps.turn.config)
        self._clone = Clone(mirror, steps.turn.config.workspace)
        self._subject = clip(secrets.redact(task.subject), 200)
        self._record = mirror.folder / "unsaved.json"
        self._base = self._ground = self._start = ""
        self._public: list[str] = []
        """The commits that it starts from, all of which are at `url` already."""
        self._conflicts: list[str] = []

    def begin(self) -> Turn:
        """Returns the turn, with a prompt that says where to work and what is amiss there."""
        mirror, turn = self._mirror, self._steps.turn
        mirror.open()
        self._save_what_a_dead_runner_left()
        self._base = self._ground = mirror.fetch(self._steps.should_stop, pack=False)
        said = self._check_out_for_review() if self._task.review_of else self._check_out()
        if mirror.repo.setup:
            if failure := self._steps.failure(mirror.repo.setup, self._clone.folder, must_start=False):
                said += f"\nIts setup failed. If the task cannot be done without it, use `block`.\n{fenced(failure)}"
            self._clone.note_installed()
        if not self._task.review_of:
            write_atomically(self._record, msgspec.json.encode(_Unsaved(self._task.id, self._start)))
        return replace(turn, prompt=f"{turn.prompt}\n{said}\n")

    @contextmanager
    def meanwhile(self) -> Iterator[None]:
        """What the run need not wait for is done while it works."""
        over = threading.Event()
        with ThreadPoolExecutor(1) as aside:
            aside.submit(over.wait, _HEAD_START_SECS)
            chores = aside.submit(self._do_chores)
            try:
                yield
            finally:
                over.set()
        chores.result()

    def end(self) -> Change | None:
        """Raises Rejected, or GitFailed if the repository cannot be reached. Either way the work is kept."""
        if self._task.review_of:
            return None
        mirror, abandoned = self._mirror, threading.Event()
        with ThreadPoolExecutor(1) as aside:
            fetching = aside.submit(mirror.fetch, abandoned.is_set, pack=False)
            try:
                commit = self._screened_commit()
            except BaseException:
                abandoned.set()
                raise
            newest = fetching.result()
            if commit == self._base:
                return Change(commit, mirror.repo.branch)
            # All that landing it would change, since `protect` is judged by this.
            paths = aside.submit(mirror.git.paths, "diff", "--name-only", "--no-renames", "-z", f"{newest}...{commit}")
            diff = aside.submit(self._diff, commit)
            branch = self._publish(commit)
        files = [path.encode(errors="replace").decode() for path in paths.result()]
        return Change(commit, branch, files, diff.result())

    def _do_chores(self) -> None:
        turn = self._steps.turn
        with Client(turn.url, turn.token, timeout=10, retries=0) as client:
            self._tidy(client)
        with suppress(GitFailed):
            self._clone.submodules()
        with suppress(GitFailed):
            self._mirror.pack()

    def _screened_commit(self) -> str:
        mirror, task = self._mirror, self._task.id
        try:
            commit, tree = self._save(_Unsaved(task, self._start), self._subject)
        except GitFailed as error:
            raise Rejected(f"Nothing could be committed. {error.detail}") from None
        is_clean = screening.history_is_clean(mirror, commit, self._public, self._secrets)
        if fault := screening.fault(mirror, self._base, tree, self._secrets, read=not is_clean):
            raise Rejected(f"Your change was not pushed. {fault}")
        if not is_clean:  # The files are fine, and the way to them is not.
            parents = mirror.git("merge-base", "--independent", *self._public).split()
            mirror.keep(task, commit := mirror.commit(tree, parents, self._subject, task=task, agent=mirror.agent))
        return commit

    def _publish(self, commit: str) -> str:
        mirror, task = self._mirror, self._task.id
        pushed = {tip: branch for branch, tip in mirror.branches(task).items()}
        try:
            return pushed.get(commit) or mirror.publish(task, commit)
        except GitFailed as error:
            if "remote rejected" in error.detail:
                raise Rejected(f"The repository refused your change. {error.detail}") from None
            raise

    def _check_out(self) -> str:
        mirror, task = self._mirror, self._task
        results = (result for gate in task.gates for result in gate.results if result.state == "done")
        inputs = [*dict.fromkeys(result.commit.sha for result in results if result.commit)]
        self._public = [self._base, *filter(mirror.has, inputs)]
        for commit in self._public[1:]:
            self._ground = self._merge(self._ground, commit, "Merge the work that this task follows")
        pushed = [*mirror.branches(task.id).values()][-1:]
        kept = mirror.kept().get(task.id)
        earlier = [kept] if kept and all(mirror.contains(kept, commit) for commit in pushed) else pushed
        self._public += pushed
        self._start = self._merge(earlier[0], self._ground, f"Merge {mirror.repo.branch}") if earlier else self._ground
        self._clone.check_out(self._start, self._base, task.id)
        said = (
            f"Do {task.id} in {FOLDER}/, a git clone on that task's own branch"
            f"{', with the work of earlier attempts' if earlier else ''}. You may commit. Do not push or switch "
            "branches: what you leave there is committed and pushed when this run ends."
        )
        if self._conflicts:
            said += f" Bringing it up to date left conflicts in {listed(self._conflicts)}. Resolve those first."
        if missing := [commit[:12] for commit in inputs if commit not in self._public]:
            said += f" It lacks {listed(missing)}, which earlier tasks delivered and this repository does not hold."
        return said

    def _tidy(self, client: Client) -> None:
        """Of the other tasks that this agent worked on. Work that never landed keeps its last branch."""
        mirror = self._mirror
        for task in mirror.kept().keys() - {self._task.id}:
            with suppress(PostbellError):  # It is tried again at the next run.
                states: set[str] = set()
                with suppress(Forbidden, NotFound):
                    states = {delivery.state for delivery in client.show(task).deliveries}
                if not states.isdisjoint(OPEN_STATES):
                    continue
                if branches := mirror.branches(task):
                    *earlier, last = branches
                    spent = states == {"cancelled"} or mirror.contains(self._base, branches[last])
                    mirror.delete([*earlier, last] if spent else earlier)
                mirror.keep(task, None)

    def _check_out_for_review(self) -> str:
        commit = self._task.commit
        at = commit.sha if commit and self._mirror.has(commit.sha) else self._base
        self._clone.check_out(at, self._base, self._task.id)
        what = self._mirror.repo.branch if at == self._base else "the work to review"
        return f"{FOLDER}/ is a git clone with {what} checked out. Nothing that you change there is kept."

    def _merge(self, ours: str, theirs: str, subject: str) -> str:
        """Conflicts are committed with their markers, for the run to resolve."""
        mirror = self._mirror
        if mirror.contains(ours, theirs):
            return ours
        if mirror.contains(theirs, ours):
            return theirs
        tree, conflicts = mirror.merged(ours, theirs)
        self._conflicts += [path for path in conflicts if path not in self._conflicts]
        return mirror.commit(tree, [ours, theirs], subject, task=self._task.id, agent=mirror.agent)

    def _save(self, work: _Unsaved, subject: str) -> tuple[str, str]:
        mirror = self._mirror
        commit, tree = self._clone.snapshot(work.start)
        if tree != mirror.tree(commit):
            commit = mirror.commit(tree, [commit], subject, task=work.task, agent=mirror.agent)
        mirror.keep(work.task, commit)
        self._record.unlink()
        return commit, tree

    def _save_what_a_dead_runner_left(self) -> None:
        with suppress(FileNotFoundError, msgspec.DecodeError, GitFailed):
            self._save(
                msgspec.json.decode(self._record.read_bytes(), type=_Unsaved), "Save the work of a run that was cut off"
            )
        self._record.unlink(missing_ok=True)

    def _diff(self, commit: str) -> str:
        """Empty if the task itself changed nothing, unless it is a goal, whose work may all be in its parts."""
        diff = self._patch(self._ground, commit)
        is_goal = any(gate.kind == "part" for gate in self._task.gates)
        if (diff or is_goal) and (brought := self._patch(self._base, self._ground)):
            diff = (
                "It builds on earlier tasks' changes that have not landed, and would land with it. "
                f"They follow its own, if it has any.\n\n{diff}\nThe earlier tasks' changes:\n\n{brought}"
            )
        if len(diff := self._secrets.redact(diff)) <= MAX_OUTPUT_CHARS:
            return diff
        ending = f"\n[Cut. All of it: git diff {self._base[:12]} {commit[:12]}]"
        return diff[: MAX_OUTPUT_CHARS - len(ending)] + ending

    def _patch(self, old: str, new: str) -> str:
        if old == new:
            return ""
        return self._mirror.git.run("diff-tree", "-r", "-M", "--patch-with-stat", old, new)[1].decode(errors="replace")
