"""The merge queue: work is checked as merged with the newest branch, which then moves to exactly what was checked."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from postbell.runner.repos.clone import Clone
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.mirror import Mirror
from postbell.runner.repos.origin import Origin, listed
from postbell.runner.runtimes.check import Steps
from postbell.wire.mail import Commit, Done
from postbell.wire.runner_protocol import Hold


class Work(NamedTuple):
    task: str
    subject: str
    author: str
    commit: Commit | None


class NotInRepository(Exception):
    """The commit to check is not at `url`."""


class Landing:
    """`announce` is told the commit before it is pushed, and raises if it must not be."""

    def __init__(self, mirror: Mirror, clone: Clone, steps: Steps, work: Work, announce: Callable[[str], object]):
        self._mirror, self._clone, self._steps, self._work, self._announce = mirror, clone, steps, work, announce
        self._repo = mirror.repo
        self.base = ""
        """The branch, as it was when the work was checked."""

    def judge(self) -> Done | Hold | None:
        """None if the branch moved meanwhile, so that the work must be checked again."""
        mirror, work, branch = self._mirror, self._work, self._repo.branch
        self.base = mirror.fetch(self._steps.should_stop)
        if work.commit is None or work.commit.empty:
            return _send_back("Nothing was changed in the repository. Make the change there, or use `fail`.")
        if not mirror.has(sha := work.commit.sha):
            raise NotInRepository
        if mirror.contains(self.base, sha):
            return Done(f"{sha[:12]} is on {branch} already.", verdict="accept")
        tree, conflicts = mirror.merged(self.base, sha)
        if conflicts:
            reason = f"It conflicts with {branch} in {listed(conflicts)}. Resolve the conflicts that are marked there."
            return Done(reason, verdict="send_back", conflict=True)
        if tree == mirror.tree(self.base):
            return _send_back(f"Merged with {branch}, it changes nothing. If the task is not needed now, use `fail`.")
        merge = mirror.commit(tree, [self.base, sha], work.subject, landed=work.task, agent=work.author)
        if failure := self._check(merge):
            if broken := self._check(self.base):
                return Hold(broken.cause, f"On {branch} alone, at {self.base[:12]}, {broken.reason}")
            return _send_back(f"With your change merged into {branch}, {failure.reason}")
        if not self._repo.land:
            return Done(f"The check passed, merged with {branch} at {self.base[:12]}.", verdict="accept")
        return self._land(merge)

    def tidy(self) -> None:
        """After landing. A branch that is left is deleted at its author's next run."""
        with suppress(GitFailed):
            self._mirror.delete([*self._mirror.branches(self._work.task)])

    def _check(self, commit: str) -> Hold | None:
        self._clone.check_out(commit, self.base, self._work.task, fresh=True)
        if self._repo.setup:
            if failure := self._steps.failure(self._repo.setup, self._clone.folder, must_start=False):
                return Hold("setup", failure)
            self._clone.note_installed(fresh=True)
        failure = self._steps.check(self._clone.folder)
        return Hold("branch", failure) if failure else None

    def _land(self, merge: str) -> Done | Hold | None:
        mirror, branch = self._mirror, self._repo.branch
        origin = Origin(self._repo, mirror.git.home)
        checkout = origin.checkout()
        if origin.tip() != self.base:
            return None
        self._announce(merge)
        carrier = None
        try:
            if checkout:
                carrier = mirror.publish(self._work.task, merge)
                origin.fast_forward(checkout, merge)
            else:
                mirror.push(merge, branch)
        except GitFailed as error:
            newest = mirror.fetch()
            if not mirror.contains(newest, merge):  # Or it did arrive, and only the answer was lost.
                mirror.delete([carrier] if carrier else [])
                if newest != self.base:
                    return None
                if carrier:
                    return Hold("checkout", f"{branch} cannot be moved in {checkout}. {error.detail}")
                return Hold("push", f"The repository refused to move {branch}. {error.detail}")
        return Done(f"The check passed. Landed on {branch} as {merge[:12]}.", verdict="accept")


def _send_back(reason: str) -> Done:
    return Done(reason, verdict="send_back")
