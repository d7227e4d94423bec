"""A heartbeat goal with an [llm] table: Postbell's own loop, in a process of its own like any other tick."""

from postbell.runner.heartbeat import builtin
from postbell.runner.runtimes.base import Launch, Result, Runtime


class Loop(Runtime):
    _result = builtin.Result()

    def launch(self) -> Launch:
        return Launch(builtin.argv(self.turn.config))

    def read(self, line: str) -> None:
        # A loop that is stopped may leave its last line unfinished, and what it had spent must still count.
        if (result := builtin.read_result(line)) != builtin.Result():
            self._result = result

    def finish(self, exit_code: int, stderr: str) -> Result:
        return Result(last_text=self._result.text, error=self._result.error, usage=self._result.usage)
