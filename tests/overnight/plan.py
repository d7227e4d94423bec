"""The night's work: the package as it stands in the evening, and a seeded plan with faults planted in its tasks."""

import random
from dataclasses import dataclass, field

POOLS = {"backend": ["li", "bob", "harvey"], "frontend": ["mira", "otto"]}
CHECKER, APPROVER = "tests", "ann"
REFUSAL = "Not before the accountant has seen it."
NEVER = "a price cannot be both even and odd"

PACKAGE = {
    ".gitignore": "__pycache__/\n",
    "shop/__init__.py": "",
    "shop/routes.py": 'ROUTES = [\n    "home",\n]\n',
    "shop/migrations/0001_first.sql": "CREATE TABLE orders (id INTEGER PRIMARY KEY);\n",
    "tests/__init__.py": "",
    "tests/test_shop.py": """\
import unittest
from pathlib import Path

from shop.routes import ROUTES


class Shop(unittest.TestCase):
    def test_no_route_is_listed_twice(self):
        self.assertEqual(len(ROUTES), len(set(ROUTES)))

    def test_migrations_are_numbered_in_a_row(self):
        numbers = sorted(int(path.name[:4]) for path in Path("shop/migrations").iterdir())
        self.assertEqual(numbers, list(range(1, len(numbers) + 1)), "two migrations share a number")
""",
}

_ANYWHERE = ("breaks", "empty", "limit", "hang")
_PAIRS = {"migration": "backend", "route": "frontend"}
_DEAD_ENDS = {"impossible": 2, "refused": 1}
SMALLEST = 2 * len(_PAIRS) + sum(1 + behind for behind in _DEAD_ENDS.values()) + len(_ANYWHERE)


@dataclass
class Task:
    """It adds a module whose `price()` is `cents` plus those of the tasks in `after`, with a test of that `total`."""

    key: str
    pool: str
    cents: int
    total: int
    after: list[str] = field(default_factory=list)
    fault: str | None = None


def make_plan(seed, size, faults):
    """Each task comes after those that it waits for. The shape is the same with and without faults."""
    dice, tasks = random.Random(seed), []
    seats = [pool for pool, agents in POOLS.items() for _ in agents]

    def add(*after, pool=None, fault=None):
        cents, key = dice.randrange(1, 100), f"part_{len(tasks) + 1:02}"
        total = cents + sum(task.total for task in after)
        pool = pool or seats[len(tasks) % len(seats)]
        tasks.append(Task(key, pool, cents, total, [task.key for task in after], fault if faults else None))
        return tasks[-1]

    # A pair starts first and at once, so that neither sees the other's change.
    roots = [add(pool=pool, fault=fault) for fault, pool in _PAIRS.items() for _ in range(2)]
    room = size - sum(1 + behind for behind in _DEAD_ENDS.values())
    while room - len(tasks) >= 4:
        top = add(*dice.sample(roots, dice.randrange(2)))
        add(add(top), add(top))
    while len(tasks) < room:
        add(dice.choice(tasks))
    for task, fault in zip(dice.sample(tasks[len(roots) :], len(_ANYWHERE)), _ANYWHERE, strict=True):
        task.fault = fault if faults else None
    for fault, behind in _DEAD_ENDS.items():
        last = add(dice.choice(roots), fault=fault)
        for _ in range(behind):
            last = add(last, dice.choice(roots))
    return tasks


def dead_ends(tasks):
    """For each task that cannot be finished, the task that is the cause."""
    causes = {}
    for task in tasks:
        if task.fault in _DEAD_ENDS:
            causes[task.key] = task
        elif cause := next((causes[key] for key in task.after if key in causes), None):
            causes[task.key] = cause
    return causes


def starts_first(task):
    return task.fault in _PAIRS
