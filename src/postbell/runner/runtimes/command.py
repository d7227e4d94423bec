"""Any program: it gets the prompt on stdin, and the end of its output is the run's last text."""

import os
from collections import deque
from dataclasses import replace

from postbell.runner.runtimes.base import Launch, Result, Runtime, Turn
from postbell.runner.runtimes.result_file import read_result
from postbell.wire.base import clip
from postbell.wire.errors import Invalid


class Command(Runtime):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        # A heartbeat ends with several lines that become its state: its assessment, its plan and its action.
        self._last_lines: deque[str] = deque(maxlen=1 if turn.kind == "main" else 20)
        self._result_file = turn.run_dir / "result.json"

    def launch(self) -> Launch:
        config = self.turn.config
        table = config.main if self.turn.kind == "main" else config.heartbeat
        if table is None or not table.command:
            raise Invalid(f"{config.name}'s agent.toml has no `{self.turn.kind}.command`. Add one.")
        return Launch(table.command, {"POSTBELL_RESULT": str(self._result_file)})

    def read(self, line: str) -> None:
        if line := line.strip():
            self._last_lines.append(clip(line, 1000))

    def finish(self, exit_code: int, stderr: str) -> Result:
        complaint = clip(stderr.strip().rpartition("\n")[2], 300)
        error = f"It exited with status {exit_code}: {complaint}" if exit_code > 0 and complaint else None
        result = replace(read_result(self._result_file), last_text="\n".join(self._last_lines) or None, error=error)
        if exit_code == os.EX_TEMPFAIL:
            return replace(result, trouble="limited", error=error or "It reported a usage limit, by exit status 75.")
        return result
