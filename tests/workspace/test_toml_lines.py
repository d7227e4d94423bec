import tomllib

import pytest

from postbell.workspace import toml_lines


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "",
        'servers.db.command = "db"\nmodel = "o3"\n',
        "[servers.a]\r\nx = 1\r\n[other]\r\ny = 2\r\n[servers.b]\r\nx = 3\r\n# the end\r\n",
        "[servers]\n\n\n",
    ],
)
def test_keys_are_added_updated_and_removed_without_moving_anything(text, whole):
    added = toml_lines.put(toml_lines.put(text, "servers.ours", {"args": ["old"]}), "servers.ours", {"args": ['é"']})
    before = tomllib.loads(text)
    assert tomllib.loads(added) == before | {"servers": before.get("servers", {}) | {"ours": {"args": ['é"']}}}
    assert toml_lines.remove(added, "servers.ours", whole=whole) == text


def test_a_table_of_the_owners_keeps_its_header_and_keys():
    text = "[shell.set] # mine\nA = 1\n\n[other]\n"
    added = toml_lines.put(text, "shell.set", {"B": 2})
    assert tomllib.loads(added)["shell"]["set"] == {"A": 1, "B": 2}
    assert toml_lines.remove(added, "shell.set", whole=False) == text


def test_a_server_goes_with_what_it_gained_and_leaves_what_follows():
    gained = 'timeout = 5\n[servers.ours.tools.send]\nask = false\n\n# about this\n[other]\nmodel = "o3"\n'
    text = toml_lines.put("", "servers.ours", {"command": "x"}) + gained
    assert toml_lines.remove(text, "servers.ours", whole=True) == '\n# about this\n[other]\nmodel = "o3"\n'


def test_an_inline_table_is_refused_with_what_to_add_by_hand():
    with pytest.raises(ValueError, match='give it B = "li"'):
        toml_lines.put("[shell]\nset = {A = 1}\n", "shell.set", {"B": "li"})
