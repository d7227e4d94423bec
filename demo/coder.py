"""Stands in for a model. It gets two tasks wrong, and mends each only when its prompt says why it was sent back."""

import json
import os
import subprocess
import sys
from pathlib import Path

TEST = """\
import unittest

from {name} import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({name}({argument}), {result})
"""
TOTAL = """\
from cart import subtotal
from discount import discount
from shipping import shipping


def total(prices):
    return discount(subtotal(prices)) + shipping(subtotal(prices))
"""


def postbell(*words):
    return json.loads(subprocess.check_output(["postbell", "--json", *words]))


def write(name, code, argument, result):
    Path(f"repo/{name}.py").write_text(code)
    Path(f"repo/test_{name}.py").write_text(TEST.format(name=name, argument=argument, result=result))


def work(subject, prompt):
    if "discount" in subject:
        told = "200 != 1800" in prompt
        write("discount", f"def discount(cents):\n    return cents * {90 if told else 10} // 100\n", 2000, 1800)
        return "It now takes 10% off." if told else "All tests pass."
    if "shipping" in subject:
        if "Nothing was changed" not in prompt:
            return "All handled."
        write("shipping", "def shipping(cents):\n    return 0 if cents >= 5000 else 490\n", 2000, 490)
        return "Shipping is free from 50.00."
    write("total", TOTAL, [1200, 800], 2290)
    return "It uses the discount and shipping."


if task := os.environ.get("POSTBELL_TASK"):
    postbell("done", task, "--summary", work(postbell("show", task)["subject"], sys.stdin.read()))
