"""An edit changes what it was asked to and keeps every comment around it, or is refused. A second reader judges."""

import json
import re

import pytest
from hypothesis import strategies as st

from postbell.workspace import jsonc
from tests.fuzzing import cuts, fuzz, spliced

STRING, COMMENT = r'"(?:\\.|[^"\\])*"', r"//[^\r\n]*|/\*.*?\*/"
DOCUMENTS = [
    *("{}", '{"a":{}}', '{"a":[]}', '{"a":1,}', '{"a":{"b":[1]}}', '{"b":true,"a":[1,2,1,],"c":"//"}'),
    *('{"a":{"b":1,"c":[{"b":"/*"}]},"b":[true]}', '{"a":{"b":0},"a":{"b":[2,1],},}', '{"a":{"b":{"c":1}}}'),
]
GAPS = st.lists(st.sampled_from(["", "", " ", "\n  ", "\r\n\t", "/*@*/", ' // @, "}\n', "/* @\n */ "]), max_size=30)
PATHS = st.sampled_from([["a"], ["b"], ["a", "b"], ["a", "b", "c"], ["c", "d"]])
VALUES = st.sampled_from([1, True, None, "*/ \\", [1], {"b": 1}])
PIECES = st.sampled_from([*'{}[]",:/*\\\n\0', "/*", "//", "NaN", "9" * 5000, "[" * 2000])


def laid_out(document, gaps):
    """With a gap around each token. A comment holds its gap's number."""
    tokens = [*re.findall(rf"{STRING}|\w+|.", document), ""]
    return "".join((gaps[n].replace("@", f"#{n}#") if n < len(gaps) else "") + token for n, token in enumerate(tokens))


def meaning(text):
    bare = re.sub(rf"({STRING})|{COMMENT}", lambda found: found[1] or " ", text, flags=re.DOTALL)
    return json.loads(re.sub(rf"({STRING})|(?<=[^\s,\[{{])\s*,(?=\s*[\]}}])", lambda found: found[1] or "", bare))


def comments(text):
    return [found for found in re.findall(rf"{STRING}|({COMMENT})", text, re.DOTALL) if found]


def exactly(value):
    return json.dumps(value, sort_keys=True)


def holder(document, path):
    """The object that has, or would have, the path's last key. None if something else is in the way."""
    for key in path[:-1]:
        document = document.setdefault(key, {}) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else None


def without_empties(value):
    if not isinstance(value, dict):
        return value
    return {key: kept for key, part in value.items() if (kept := without_empties(part)) not in ({}, [])}


@fuzz(120, st.sampled_from(DOCUMENTS), GAPS, st.just([]) | cuts(PIECES, most=2), PATHS, VALUES)
def test_an_edit_is_right_or_refused(document, gaps, damage, path, value):
    text = spliced(laid_out(document, gaps), damage)
    edits = {
        "put": lambda: jsonc.put(text, path, value),
        "append": lambda: jsonc.append(text, path, value),
        "remove": lambda: jsonc.remove(text, path),
        "remove entries": lambda: jsonc.remove(text, path, lambda entry: exactly(entry) == exactly(value)),
    }
    for verb, edit in edits.items() if text.strip() else ():
        try:
            parent = holder(expected := meaning(text), path)
        except (ValueError, RecursionError):
            parent = None
        old = None if parent is None else parent.get(path[-1], [])
        if parent is None or (verb == "append" and not isinstance(old, list)):
            with pytest.raises(ValueError, match=r"is not|line \d"):
                edit()
            continue
        edited = edit()
        if verb == "put":
            parent[path[-1]] = value
        elif verb == "append":
            parent[path[-1]] = old if exactly(value) in map(exactly, old) else [*old, value]
        elif verb == "remove":
            parent.pop(path[-1], None)
        elif isinstance(old, list):
            parent[path[-1]] = [entry for entry in old if exactly(entry) != exactly(value)]
        tidy = without_empties if "remove" in verb else lambda document: document
        assert exactly(tidy(meaning(edited))) == exactly(tidy(expected)), (verb, text, edited)
        # Those inside an entry go with it.
        if verb == "append" or (verb == "put" and not isinstance(old, dict | list)):
            assert comments(edited) == comments(text), (verb, text, edited)


@fuzz(60, st.sampled_from(DOCUMENTS), GAPS)
def test_taking_out_what_was_added_keeps_every_comment_and_value(document, gaps):
    text = laid_out(document, gaps)
    added = jsonc.append(jsonc.put(text, ["new", "key"], 1), ["new", "list"], 1)
    edited = jsonc.remove(jsonc.remove(added, ["new", "key"]), ["new", "list"], lambda entry: True)
    assert (meaning(edited), comments(edited)) == (meaning(text), comments(text))
