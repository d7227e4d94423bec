"""Seeded damage for the parsers' tests. POSTBELL_TEST_FUZZ=100 tries a hundred times as many inputs, and other ones."""

import copy
import os

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

FACTOR = int(os.environ.get("POSTBELL_TEST_FUZZ") or 1)

GONE = object()
ODD_TEXTS = [
    *("", " ", "\n", "\0", "\ud800", "\u2028", "\x1b[0m", "²", "٣", "İ", "😀", "```", "'%_\\", "-", "--x", "x" * 600),
    *("0", "-1", "nan", "1e999", "9" * 30, "0_0", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
]
ODD_VALUES = [
    *(GONE, None, True, False, 0, -1, 7, 0.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *([], [None], [[]], [{}], ["a", 1], {}, {"": {}}, {"a\0": "\ud800"}, *ODD_TEXTS),
]

# Hypothesis favours small numbers, so a place is scattered before it is used.
_PLACES = st.integers(0, 9999).map(lambda number: number * 7919)


def fuzz(examples, *strategies):
    """The test's last arguments come from the strategies. Its fixtures last for all the examples."""

    def decorate(test):
        rules = settings(
            max_examples=examples * FACTOR, deadline=None, database=None, suppress_health_check=HealthCheck
        )
        return pytest.mark.fuzz(pytest.mark.timeout(120 + 3 * FACTOR)(seed(FACTOR)(rules(given(*strategies)(test)))))

    return decorate


def cuts(pieces, most=4):
    """For `spliced`: where, how much to take out, and what to put in."""
    return st.lists(st.tuples(_PLACES, st.sampled_from([0, 0, 1, 2, 5, 20]), pieces), max_size=most)


def spliced(whole, damage):
    for place, length, piece in damage:
        at = place % (len(whole) + 1)
        whole = whole[:at] + piece + whole[at + length :]
    return whole


def swaps(values=ODD_VALUES, most=3):
    """For `swapped`: which part of a document, and what takes its place."""
    return st.lists(st.tuples(_PLACES, st.sampled_from(values)), max_size=most)


def swapped(document, damage):
    document = copy.deepcopy(document)
    for place, value in damage:
        if slots := [*_slots(document)]:
            holder, key = slots[place % len(slots)]
            if value is GONE:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(value)
    return document


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])
