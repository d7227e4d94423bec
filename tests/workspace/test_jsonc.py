import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postbell.workspace import jsonc

VALUES = st.recursive(
    st.none() | st.integers() | st.text('/"\\,}é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.dictionaries(st.text("ab", max_size=2), VALUES, max_size=3), VALUES, st.sampled_from([None, 2, "\t"]))
def test_adding_and_removing_gives_back_the_same_text(document, value, indent):
    text = json.dumps(document, indent=indent)
    added = jsonc.append(jsonc.put(text, ["new", "key"], value), ["new", "list"], value)
    assert json.loads(added) == document | {"new": {"key": value, "list": [value]}}
    assert jsonc.remove(jsonc.remove(added, ["new", "key"]), ["new", "list"], lambda entry: True) == text


@pytest.mark.parametrize(
    "text",
    [
        '// mine\r\n{\r\n\t"url": "http://a/*b*/", /* why */\r\n\t"list": [1] // last\r\n}',
        '{"list": [1,], "other": 2,}',
        "{\n  // nothing yet\n}\n",
    ],
)
def test_comments_and_trailing_commas_are_kept(text):
    added = jsonc.put(text, ["key"], "value")
    assert '"key": "value"' in added
    assert jsonc.remove(added, ["key"]) == text


@pytest.mark.parametrize("text", ["[]", '{"hooks": 3}', '{"hooks": {"Stop": {}}}', '{"a" 1}', "{} x", "{", "[" * 999])
def test_what_cannot_take_the_entry_is_refused(text):
    with pytest.raises(ValueError, match=r"is not|line 1"):
        jsonc.append(text, ["hooks", "Stop"], 1)


def test_one_is_not_true_and_an_object_has_no_list_entries_to_remove():
    assert jsonc.put('{"trust": 1}', ["trust"], True) == '{"trust": true}'
    assert json.loads(jsonc.append('{"list": [1]}', ["list"], True))["list"][1] is True
    assert jsonc.remove('{"list": {"mine": 1}}', ["list"], lambda entry: True) == '{"list": {"mine": 1}}'


def test_emptying_a_key_that_is_given_twice_does_not_bring_back_the_earlier_value():
    assert json.loads(jsonc.remove('{"a": {"old": 1}, "a": {"ours": 1}}', ["a", "ours"])) == {"a": {}}
