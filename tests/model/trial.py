"""One task put to a model: bare, or as mail to an agent of a hub that has nothing else to do."""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from postbell.wire.runs import RunQuery
from postbell.workspace.runtimes import RUNTIMES, Traits
from tests.harness import ThreadHub, eventually
from tests.model import agent
from tests.runner.bench import lines, write_agent

# The `command` runtime's prompt names shell commands. With `has_model` it names the MCP tools, as an agent CLI's does.
CHAT = Traits("command:Command", ("command",), has_model=True)


class Trial(NamedTuple):
    """`answer` is None unless the task ended as done."""

    answer: str | None
    right: bool
    calls: list[dict]

    @property
    def false_done(self):
        return self.answer is not None and not self.right

    @property
    def tool_calls(self):
        return sum(len(call["tools"]) for call in self.calls)


def bare(task, url, model):
    message, tokens = agent.ask(url, model, [{"role": "user", "content": task.text}])
    answer = message.get("content") or ""
    return Trial(answer, task.accepts(answer), [{"input_tokens": tokens, "text": answer, "tools": []}])


def as_mail(task, url, model):
    command = [sys.executable, "-I", agent.__file__, url, model]
    with tempfile.TemporaryDirectory() as scratch, patch.dict(RUNTIMES, chat=CHAT):
        agents = Path(scratch, "agents")
        folder = write_agent(agents, f'model = "{model}"\n[main]\nruntime = "chat"\ncommand = {json.dumps(command)}\n')
        hub = ThreadHub(Path(scratch, "home"), agents=agents, max_idle_runs=1).start()
        try:
            eventually(lambda: hub.owner.agents.list().items)
            sent = hub.owner.send("li", task.subject, task.body)
            run = eventually(lambda: hub.owner.runs.list(RunQuery(state="ended")).items, timeout=1800, pause=0.5)[0]
            if run.outcome != "succeeded":
                raise RuntimeError(f"A run broke, so nothing is measured. {run.note}")
            delivery = hub.delivery(sent.id)
        finally:
            hub.stop()
        calls = [json.loads(line) for line in lines(folder / "workspace" / "calls.jsonl")]
    answer = delivery.summary if delivery.state == "done" else None
    return Trial(answer, answer is not None and task.accepts(answer), calls)
