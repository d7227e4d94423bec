"""Agents, orders and processes for tests that need no hub."""

import json

from postbell.runner.process import identify
from postbell.wire.mail import Ring
from postbell.wire.resume import Resume, Totals
from postbell.wire.runner_protocol import Order
from postbell.workspace.config import load_agent
from tests.harness import eventually

TOKEN = "pb_" + "t0k3n" * 8 + "end"


def write_agent(agents, text, name="li"):
    folder = agents / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent.new").write_text(text)
    (folder / "agent.new").replace(folder / "agent.toml")
    return folder


def shell(script, table="main"):
    return f"[{table}]\ncommand = {json.dumps(['sh', '-c', script])}\n"


def agent(agents, text, name="li"):
    return load_agent(write_agent(agents, text, name))


def order(kind="main", max_run_secs=60, run="r1"):
    resume = Resume("li", [], [], [], [], [], Totals(0, 0, 0, 0, 0))
    return Order(run, "li", kind, TOKEN, "mail", Ring(["k7f2q"], 1), resume, max_run_secs, 30)


def lines(path):
    """The whole lines that a process has written so far."""
    return path.read_text().split("\n")[:-1] if path.exists() else []


def process_in(path, line=0):
    """The process whose PID a script writes to `path`."""
    eventually(lambda: len(lines(path)) > line)
    return identify(int(lines(path)[line]))
