"""A checker's run. No model takes part: the runner runs the command, and gives the verdict with the run's token."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from postbell.client import Client
from postbell.client.nouns import Checks
from postbell.client.transport import Transport
from postbell.runner.machine import Machine
from postbell.runner.redaction import Secrets
from postbell.runner.repos import watch
from postbell.runner.repos.clone import Clone, remove
from postbell.runner.repos.git import GitFailed
from postbell.runner.repos.landing import Landing, NotInRepository, Work
from postbell.runner.repos.mirror import Mirror
from postbell.runner.runtimes.check import Steps, Stopped
from postbell.wire.base import MAX_NOTE_CHARS, clip
from postbell.wire.errors import Conflict, Invalid, PostbellError, Unreachable
from postbell.wire.mail import Done, InboxQuery, Message
from postbell.wire.runner_protocol import Hold

FOLDER = "check"

_INPUTS = "inputs"


class Checking:
    def __init__(self, machine: Machine, steps: Steps, secrets: Secrets) -> None:
        self._machine, self._steps, self._secrets = machine, steps, secrets
        self._config = steps.turn.config
        self._client = Client(steps.turn.url, steps.turn.token)
        self._line = Transport(steps.turn.url, steps.turn.token, timeout=30, retries=4)

    def answer(self, lead: Message | None) -> str | None:
        """Returns what it said. A review that is left open is pending again when the run ends."""
        try:
            self._close_notes()
            if lead and not lead.review_of:
                name = self._config.name
                return self._fail(lead, f"{name} is a checker, and takes only reviews. Use `--review {name}`.")
            return self._review(lead) if lead else None
        finally:
            self._client.close()
            self._line.close()

    def _review(self, review: Message) -> str | None:
        self._client.claim(review.id, lease_seconds=self._steps.turn.max_run_secs)
        try:
            task = self._client.show(review.review_of or "")
            return self._check_commit(review, task) if self._config.repo else self._check_files(review, task)
        except (Stopped, Unreachable):
            raise
        except Exception as error:
            # Checks are no strikes and have no budget, so a fault that left the review open would repeat at once.
            cause = error.detail if isinstance(error, PostbellError) else str(error)
            with suppress(Conflict):
                self._fail(review, f"{self._config.name} could not check it. {cause}")
            raise

    def _check_files(self, review: Message, task: Message) -> str:
        folder = self._config.workspace / FOLDER
        if any(file.name.casefold() == _INPUTS for file in review.attachments):
            return self._give(review, Done(f"A file cannot be named {_INPUTS}. Rename it.", verdict="send_back"))
        remove(folder)
        (folder / _INPUTS).mkdir(parents=True)
        # Or it could leave a file above its folder that later checks load.
        turn = replace(self._steps.turn, config=structs.replace(self._config, workspace=folder))
        try:
            for place, files in ((folder, review.attachments), (folder / _INPUTS, task.attachments)):
                for file in files:
                    (place / Path(file.name).name).write_bytes(self._client.download(file.id))
            failure = replace(self._steps, turn=turn).check(folder)
        finally:
            remove(folder)
        return self._give(review, Done(failure or "The check passed.", verdict="send_back" if failure else "accept"))

    def _check_commit(self, review: Message, task: Message) -> str | None:
        config, checks = self._config, Checks(self._line)
        assert config.repo
        mirror = Mirror(self._machine, config)
        mirror.open()
        author = next((delivery.to for delivery in task.deliveries if delivery.in_review), "")
        work = Work(task.id, self._secrets.redact(task.subject), author, review.commit)
        clone = Clone(mirror, config.workspace)
        landing = Landing(mirror, clone, self._steps, work, lambda commit: checks.landing(review.id, commit))
        try:
            outcome = landing.judge()
        except NotInRepository:
            raise Invalid(
                f"Its commit is not in {config.name}'s repository. Give {author} the same `repo.url`."
            ) from None
        except GitFailed as error:
            if self._steps.should_stop():
                raise Stopped from None
            outcome = Hold("git", error.detail)
        if outcome is None:
            return f"{config.repo.branch} moved meanwhile, so the work is checked again."
        if isinstance(outcome, Hold):
            checks.hold(review.id, Hold(outcome.cause, self._fit(outcome.reason)))
            watch.note_hold(self._machine, config, outcome.cause, landing.base)
            return outcome.reason
        said = self._give(review, outcome)
        if config.repo.land and outcome.verdict == "accept":
            landing.tidy()
        return said

    def _give(self, review: Message, done: Done) -> str:
        self._close_notes()  # An unread reply would refuse the verdict.
        self._client.done(review.id, self._fit(done.summary), verdict=done.verdict, conflict=done.conflict)
        return done.summary

    def _fail(self, task: Message, reason: str) -> str:
        self._client.fail(task.id, self._fit(reason))
        return reason

    def _close_notes(self) -> None:
        pending = self._client.inbox(InboxQuery(state="pending", limit=1000)).items
        if notes := [item.id for item in pending if item.kind == "note"]:
            self._client.done_notes(notes)

    def _fit(self, text: str) -> str:
        return clip(self._secrets.redact(text), MAX_NOTE_CHARS // 2)
