"""What the source says, for tests that hold a list or a page to it."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/postbell"


def strings_passed(callees, position, *packages):
    """The literals that the source passes to these functions at this position."""
    return {
        argument.value
        for package in packages
        for file in (SOURCE / package).rglob("*.py")
        for call in ast.walk(ast.parse(file.read_text()))
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] in callees
        for argument in call.args[position : position + 1]
        if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
    }
