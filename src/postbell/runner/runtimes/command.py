"""Any program: it gets the prompt on stdin, and the end of its output is the run's last text."""

from collections import deque

from postbell.runner.runtimes.base import Launch, Result, Runtime, Turn
from postbell.wire.base import clip
from postbell.wire.errors import Invalid


class Command(Runtime):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        # A heartbeat ends with several lines that become its state: its assessment, its plan and its action.
        self._last_lines: deque[str] = deque(maxlen=1 if turn.kind == "main" else 20)

    def launch(self) -> Launch:
        config = self.turn.config
        table = config.main if self.turn.kind == "main" else config.heartbeat
        if table is None or not table.command:
            raise Invalid(f"{config.name}'s agent.toml has no `{self.turn.kind}.command`. Add one.")
        return Launch(table.command)

    def read(self, line: str) -> None:
        if line := line.strip():
            self._last_lines.append(clip(line, 1000))

    def finish(self, exit_code: int, stderr: str) -> Result:
        complaint = clip(stderr.strip().rpartition("\n")[2], 300)
        error = f"It exited with status {exit_code}: {complaint}" if exit_code > 0 and complaint else None
        return Result(last_text="\n".join(self._last_lines) or None, error=error)
