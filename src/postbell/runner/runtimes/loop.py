"""A heartbeat goal with an [llm] table: Postbell's own loop, in a process of its own like any other tick."""

from datetime import UTC, datetime

from postbell.runner.heartbeat import builtin
from postbell.runner.runtimes.base import Launch, Result, Runtime
from postbell.runner.runtimes.trouble import classify, stated_reset


class Loop(Runtime):
    _result = builtin.Result()

    def launch(self) -> Launch:
        return Launch(builtin.argv(self.turn.config))

    def read(self, line: str) -> None:
        # A loop that is stopped may leave its last line unfinished, and what it had spent must still count.
        if (result := builtin.read_result(line)) != builtin.Result():
            self._result = result

    def finish(self, exit_code: int, stderr: str) -> Result:
        error = self._result.error or ""
        # Each tick is a new conversation, so one that overflows has its goal to blame.
        trouble = None if (trouble := classify(error)) == "conversation" else trouble
        retry_at = stated_reset(error, datetime.now(UTC)) if trouble == "limited" else None
        return Result(self._result.text, self._result.error, self._result.usage, trouble=trouble, retry_at=retry_at)
