"""The program of a scripted agent. It has no memory: it mends a mistake only if its prompt gives the reason."""

import json
import os
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

_REST = timedelta(seconds=5)
_TEST = """\
import unittest

from shop.{key} import price


class Price(unittest.TestCase):
    def test_{key}(self):
        self.assertEqual(price(), {total})
"""


def write_feature(task, cents):
    imports = "".join(f"from shop import {key}\n" for key in task["after"])
    terms = " + ".join([str(cents), *(f"{key}.price()" for key in task["after"])])
    Path(f"shop/{task['key']}.py").write_text(f"{imports}\n\ndef price():\n    return {terms}\n")
    test = _TEST.format(**task)
    if task["fault"] == "impossible":
        test += f"        self.assertTrue(price() % 2 == 0 and price() % 2 == 1, {task['why']!r})\n"
    Path(f"tests/test_{task['key']}.py").write_text(test)


def add_migration(key):
    """Two of these are different files, so git merges them. Only the tests object."""
    folder = Path("shop/migrations")
    for earlier in folder.glob(f"*_{key}.sql"):
        earlier.unlink()
    (folder / f"{len([*folder.iterdir()]) + 1:04}_{key}.sql").write_text(f"ALTER TABLE orders ADD {key} INTEGER;\n")


def add_route(key, prompt):
    """Two of these change one line. It keeps both sides of a conflict that it was told about."""
    text = (file := Path("shop/routes.py")).read_text()
    if "conflicts in shop/routes.py" in prompt:
        text = re.sub(r"^[<=>]{7}.*\n", "", text, flags=re.MULTILINE)
    file.write_text(text if key in text else text.replace("]", f'    "{key}",\n]'))


def report(**result):
    Path(os.environ["POSTBELL_RESULT"]).write_text(json.dumps(result))


def main(seconds):
    finish_at, prompt = time.monotonic() + float(seconds), sys.stdin.read()
    from postbell.client import Client  # Importing is part of the time that a task takes.
    from postbell.wire.runs import RunQuery

    client, id = Client(retries=12), os.environ.get("POSTBELL_TASK")
    if not id:
        if notes := [item.id for item in client.inbox().items if item.kind == "note"]:
            client.done_notes(notes)
        return 0

    def has_met(outcome):
        return any((run.lead, run.outcome) == (id, outcome) for run in client.runs.list(RunQuery(limit=1000)).items)

    task = json.loads(client.show(id).body)
    key, fault = task["key"], task["fault"]
    os.chdir("repo")
    if missing := [other for other in task["after"] if not Path(f"shop/{other}.py").exists()]:
        client.fail(id, f"The clone lacks the work of {missing}.")
        return 0
    if fault == "limit" and not has_met("limited"):
        report(retry_at=(datetime.now(UTC) + _REST).isoformat())
        return 75
    if fault == "hang" and not has_met("timed_out"):
        Path(f"shop/{key}.py").write_text("def price(\n")
        time.sleep(3600)
    if fault != "empty" or "Nothing was changed" in prompt:
        write_feature(task, task["cents"] + (fault == "breaks" and f"FAIL: test_{key}" not in prompt))
    if fault == "migration":
        add_migration(key)
    if fault == "route":
        add_route(key, prompt)
    time.sleep(max(0, finish_at - time.monotonic()))
    report(cost_usd=0.01)
    client.done(id, "Done, and all the tests pass.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
