import ast
from pathlib import Path

import postbell.hub
from postbell.server.console.steps import ACTIONS

# Each function that passes an action on to the audit, and the action's place among its arguments.
RECORDERS = {"record": 0, "_record": 2, "move": 2, "revive": 2, "_answer": 2, "_close": 2}


def recorded_actions():
    for path in Path(postbell.hub.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and (name := ast.unparse(call.func).rpartition(".")[2]) in RECORDERS:
                yield from (arg.value for arg in call.args[RECORDERS[name] :][:1] if isinstance(arg, ast.Constant))


def test_the_audit_can_be_filtered_by_every_action_that_the_hub_records():
    assert set(dict(ACTIONS)) == set(recorded_actions())
