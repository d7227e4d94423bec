"""The manual's examples work.

A page's `sh` blocks are run in order, in one shell, against a hub with the example team. A `shell` block needs
something that a test does not have (an account, another machine, an agent CLI), so its commands are only parsed.
"""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import click
import pytest

from docs import generate
from postbell.cli import COMMANDS
from postbell.cli.root import Root
from postbell.client import Client
from postbell.compose.up import copy_example_team
from postbell.hub.core.actions import Action
from postbell.wire import errors
from tests.source import strings_passed

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "agents/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOOLS = ("cat", "curl", "grep", "mkdir", "sh", "sleep", "tar", "gzip")


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def named(page):
    return str(page.relative_to(ROOT))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=named)
def test_a_pages_examples_run(page, make_hub, tmp_path):
    copy_example_team(tmp_path / "home/agents")
    hub = make_hub(agents=tmp_path / "home/agents", database=None)
    programs, work = tmp_path / "bin", tmp_path / "work"
    programs.mkdir(), work.mkdir()
    for name in TOOLS:
        (programs / name).symlink_to(shutil.which(name))
    (programs / "postbell").symlink_to(Path(sys.executable).with_name("postbell"))
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    script = "set -eu -o pipefail\n" + "\n".join(blocks(page, "sh"))
    shell = subprocess.run(
        [shutil.which("bash"), "-xc", script],
        env=hub.environment(PATH=programs, HOME=work),
        cwd=work,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert shell.returncode == 0, shell.stderr


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_every_command_and_flag_that_a_page_names_exists(page):
    text = page.read_text().replace("\\\n", " ")
    in_blocks = re.findall(
        r"(?:^|[ (])postbell ([^\n#|;&)]*)", "".join(blocks(page, "sh") + blocks(page, "shell")), re.M
    )
    for line in in_blocks + re.findall(r"`postbell ([^`\n]*)`", text):
        command, words = Root(COMMANDS), shlex.split(line.partition(" -- ")[0].replace("[", "").replace("]", ""))
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags | {"--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def code_in(page):
    text = page.read_text()
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return "\n".join([*blocks(page, "sh"), *blocks(page, "shell"), *spans])


def test_every_make_target_and_variable_that_a_page_names_exists():
    makefile = (ROOT / "Makefile").read_text()
    calls = [call for page in PAGES for call in re.findall(r"(?:^|\s)make ([a-z][\w-]*)([^\n#]*)", code_in(page))]
    targets = {target for target, _ in calls}
    variables = {name for _, rest in calls for name in re.findall(r" ([A-Z_]+)=", rest)}
    assert "run" in targets
    assert targets - set(re.findall(r"^([\w-]+):", makefile, re.M)) == set()
    assert variables - set(re.findall(r"\$\((\w+)\)", makefile)) == set()


def test_no_page_adds_an_agent_that_the_quickstart_has_already_made():
    added = {name for page in PAGES for name in re.findall(r"agent add (\w+)", code_in(page))}
    assert "tests" in added
    assert not added & {file.parent.name for file in ROOT.glob("agents/*/agent.toml")}


def test_every_path_in_the_repository_that_a_page_names_exists():
    source = ROOT / "src/postbell"
    roots = dict.fromkeys((".ci", "benchmarks", "demo", "docker", "docs", "src", "tests"), ROOT)
    packages = {init.parent.name: source for init in source.glob("*/__init__.py")}
    paths = set()
    for page in PAGES:
        # Elsewhere, `runner/` and `workspace/` are folders of the home.
        places = roots | packages if page.parent.name == "internals" else roots
        code = re.sub(r"(?<=-m )(tests|benchmarks)[\w.]*", lambda module: module[0].replace(".", "/"), code_in(page))
        for path, top in re.findall(r"(?<![\w/.-])(([\w.]+)/[\w/.*-]*)", code):
            if top in places:
                paths.add((places[top], path))
    assert {(ROOT, "docker/compose.yaml"), (source, "hub/waking/seats.py")} <= paths
    assert {path for root, path in paths if not [*root.glob(path)] and not (root / f"{path}.py").exists()} == set()


@pytest.mark.parametrize("page", generate.PAGES, ids=named)
def test_a_generated_reference_says_what_the_code_says(page):
    assert page.read_text() == generate.PAGES[page](), "Run `make docs`."


def test_the_readme_leads_to_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text())}
    assert set((ROOT / "docs").rglob("*.md")) <= linked


def code_words(text):
    return set(re.findall(r"`(\w+)`", text))


def test_the_audits_page_lists_exactly_the_actions_that_are_recorded():
    table = re.search(r"^\| Actions .*?\n\n", (ROOT / "docs/reference/audit.md").read_text(), re.DOTALL | re.M)[0]
    assert code_words(table) == set(Action)


def test_every_error_code_of_the_api_is_documented():
    kinds = {kind.__name__ for kind in errors.PostbellError.__subclasses__()}
    raised = strings_passed(kinds, 1, "hub", "bridges", "server") | strings_passed({"Unavailable"}, 1, "store")
    never_over_the_api = {"bad_config", "wrong_audit_key", "link_spent"}
    assert "claimed" in raised
    assert raised - never_over_the_api - code_words((ROOT / "docs/reference/api.md").read_text()) == set()


def test_the_python_examples_run(hub, monkeypatch):
    send, work, page = blocks(ROOT / "docs/reference/python.md", "python")
    li = hub.owner.sessions.open(hub.owner.members.add("li").name).token
    exec(send, {})
    with monkeypatch.context() as patch:
        patch.setenv("POSTBELL_TOKEN", li)
        exec(work, {})
    exec(page, seen := {})
    assert [item.closed_by for item in seen["page"].items] == ["li"]


def is_error(kind):
    return inspect.isclass(kind) and issubclass(kind, errors.PostbellError)


def test_the_public_python_names_are_the_clients_methods_and_every_type_that_they_use():
    rows = re.findall(
        r"^\| `((?:client|postbell)[\w.]*)` \| (.*) \|$", (ROOT / "docs/reference/python.md").read_text(), re.M
    )
    listed = {place: code_words(names) for place, names in rows}
    client = Client("http://localhost", "unused")
    nouns = {name: noun for name, noun in vars(client).items() if name[0] != "_" and name != "url"}
    used = {Client, *(kind for kind in vars(errors).values() if is_error(kind))}

    def follow(hint):
        kind = get_origin(hint) or hint
        for argument in hint if isinstance(hint, list) else get_args(hint):
            follow(argument)
        if hasattr(kind, "__struct_fields__") and kind not in used:
            used.add(kind)
            follow([*get_type_hints(kind).values()])

    follow([*get_type_hints(Client.__init__).values()])
    for place, holder in {"client": client, **{f"client.{name}": noun for name, noun in nouns.items()}}.items():
        names = {name for name in dir(holder) if name[0] != "_" and name not in nouns}
        assert listed.pop(place) == names
        for method in filter(inspect.ismethod, (getattr(holder, name) for name in names)):
            follow([*get_type_hints(method).values()])
    assert {getattr(import_module(module), name) for module, names in listed.items() for name in names} == used
