"""Any program: it gets the prompt on stdin, and its last line of output is the run's last text."""

from postbell.runner.runtimes.base import Launch, Result, Runtime
from postbell.wire.errors import Invalid


class Command(Runtime):
    _last_line: str | None = None

    def launch(self) -> Launch:
        config = self.turn.config
        table = config.main if self.turn.kind == "main" else config.heartbeat
        if table is None or not table.command:
            raise Invalid(f"{config.name}'s agent.toml has no `{self.turn.kind}.command`. Add one.")
        return Launch(table.command)

    def read(self, line: str) -> None:
        self._last_line = line.strip() or self._last_line

    def finish(self, exit_code: int, stderr: str) -> Result:
        return Result(last_text=self._last_line)
