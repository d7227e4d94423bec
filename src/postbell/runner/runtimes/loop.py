"""A heartbeat goal with an [llm] table: Postbell's own loop, in a process of its own like any other tick."""

from postbell.runner.heartbeat import builtin
from postbell.runner.runtimes.base import Launch, Result, Runtime


class Loop(Runtime):
    _last_lines = ("", "")

    def launch(self) -> Launch:
        return Launch(builtin.argv(self.turn.config))

    def read(self, line: str) -> None:
        self._last_lines = self._last_lines[1], line  # A loop that is stopped may leave its last line unfinished.

    def finish(self, exit_code: int, stderr: str) -> Result:
        result = builtin.read_result("\n".join(self._last_lines))
        return Result(last_text=result.text, error=result.error, usage=result.usage)
