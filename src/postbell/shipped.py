"""The example team, the demo's repository and the startup instructions, wherever this install keeps them."""

from pathlib import Path
from typing import Literal


def shipped(name: Literal["agents", "demo", "prompts"]) -> Path:
    package = Path(__file__).parent
    in_wheel = package / "_shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parents[1] / name
