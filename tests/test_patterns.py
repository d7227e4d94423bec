"""Before 3.11.5, and so on Debian 12, Python's `(?:…)*+` keeps what a failed turn of the group had consumed.

An atomic group, as in `(?>…)*+`, means the same and is right on every version.
"""

import ast
import re
from pathlib import Path

import pytest

import postbell

_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<open>\((?:\?>)?)|(?P<close>\)(?P<possessive>(?:[*+?]|\{[\d,]+\})\+)?)"
)


def repeats_a_plain_group_possessively(pattern):
    opened = []
    for piece in _PIECE.finditer(pattern):
        if piece["open"]:
            opened.append(piece["open"])
        elif piece["close"] and (opened.pop() if opened else None) != "(?>" and piece["possessive"]:
            return True
    return False


def texts(node):
    """Every string literal. One with placeholders comes whole, with a letter for each."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [(r"(?:\s+a)*+", True), (r"(a(?>b)){0,9}+", True), (r"(?>\s+(?:a|[(]))*+", False), (r"(a\)*+)", False)],
)
def test_the_form_is_recognised(pattern, found):
    assert repeats_a_plain_group_possessively(pattern) == found


def test_no_pattern_has_the_form_that_debians_python_gets_wrong():
    sources = [path.read_text() for path in Path(postbell.__file__).parent.rglob("*.py")]
    suspects = [ast.parse(source) for source in sources if re.search(r"\)[*+?{][\d,{}]*\+", source)]
    assert suspects
    assert [text for tree in suspects for text in texts(tree) if repeats_a_plain_group_possessively(text)] == []
