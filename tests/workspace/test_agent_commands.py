import sys

from tests.harness import eventually


def test_with_a_hub_up_a_new_agent_can_be_sent_mail_at_once(owner, cli):
    assert cli("agent", "add", "Li", "--json").json["registered"] is True
    task = owner.send("li", "Say hello").id
    assert all(words in cli("prompt", "li").out for words in (f"done {task}", "from owner", "Say hello"))


def test_a_misspelt_reviewer_is_pointed_out(owner, cli, monkeypatch):
    monkeypatch.setattr("postbell.cli.team.agent._RUNNER_WAIT_SECS", 0)
    owner.members.add("tests")
    assert "not on the team" not in cli("agent", "add", "li", "--command", "true", "--review", "Tests").err
    assert "Did you mean tests?" in cli("agent", "add", "bob", "--command", "true", "--review", "test").err


def test_a_persons_name_is_refused_before_anything_is_written(owner, cli, own_home):
    assert "is a human" in cli("agent", "add", "owner", code=5).err
    assert not (own_home / "agents").exists()


def test_an_agent_is_paused_listed_and_unpaused(owner, cli):
    cli("agent", "add", "li")
    cli("agent", "pause", "li", "--reason", "Too costly")
    assert "paused" in cli("agent", "list").out
    assert cli("agent", "unpause", "li", "--json").json["breaker"] is None


def test_a_run_reads_exactly_what_prompt_showed_and_current_md_follows_its_work(make_hub, cli, own_home, folder):
    owner = make_hub(agents=own_home / "agents").owner
    (folder / "work.py").write_text(
        "import pathlib, sys\n"
        "from postbell.client import Client\n"
        "pathlib.Path('sent.txt').write_text(sys.stdin.read())\n"
        "client = Client()\n"
        "client.block(client.inbox().items[0].id, 'Waiting for the figures')\n"
    )
    cli("agent", "add", "li", "--model", "kimi-k2", "--workspace", folder, "--command", f"'{sys.executable}' work.py")
    cli("agent", "pause", "li")
    owner.send("li", "Write the report")
    shown = cli("prompt", "li").out
    cli("agent", "unpause", "li")
    eventually(lambda: "Waiting for the figures" in (folder / "CURRENT.md").read_text())
    assert (folder / "sent.txt").read_text() == shown


def test_an_agent_in_a_folder_that_no_runner_watches_is_pointed_out(owner, cli, folder, monkeypatch):
    monkeypatch.setattr("postbell.cli.team.agent._RUNNER_WAIT_SECS", 0.2)
    assert "No runner has taken li up" in cli("agent", "add", "li", "--runtime", "codex", "--agents", folder).err


def test_it_is_the_runners_path_that_says_whether_an_agent_can_start(start_hub, cli, folder, monkeypatch):
    start_hub()
    (folder / "run-tests").touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    assert cli("agent", "add", "lint", "--check", "true").err == ""
    warning = cli("agent", "add", "tests", "--check", "run-tests").err
    assert "'run-tests' is not on the runner's PATH" in warning
    assert f"In this terminal it is {folder}/run-tests." in warning
    assert "No runner" not in warning


def test_agents_are_added_and_found_in_the_folder_that_up_was_given(make_hub, cli, folder):
    make_hub(agents=folder)
    assert cli("agent", "add", "li", "--json").json["folder"] == str(folder / "li")
    assert "main session of li" in cli("prompt", "li").out


def test_a_runtime_that_could_not_start_is_pointed_out(cli, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    assert "'opencode' is not on the runner's PATH" in cli("agent", "add", "li", "--runtime", "opencode").err
    (folder / "opencode").touch(0o755)
    assert cli("agent", "add", "bob", "--runtime", "opencode", "--model", "deepseek-chat").err == ""
    assert "provider/llama3" in cli("agent", "add", "harvey", "--runtime", "opencode", "--model", "llama3").err
