import sys

from tests.harness import eventually


def test_with_a_hub_up_a_new_agent_can_be_sent_mail_at_once(owner, run):
    assert run("agent", "add", "Li", "--json").json["registered"] is True
    task = owner.send("li", "Say hello").id
    assert f'{task} task from owner: "Say hello"' in run("prompt", "li").out


def test_a_persons_name_is_refused_before_anything_is_written(owner, run, own_home):
    assert "is a human" in run("agent", "add", "owner", status=5).err
    assert not (own_home / "agents").exists()


def test_an_agent_is_paused_listed_and_unpaused(owner, run):
    run("agent", "add", "li")
    run("agent", "pause", "li", "--reason", "Too costly")
    assert "paused" in run("agent", "list").out
    assert run("agent", "unpause", "li", "--json").json["breaker"] is None


def test_a_run_reads_exactly_what_prompt_showed_and_current_md_follows_its_work(make_hub, run, own_home, folder):
    owner = make_hub(agents=own_home / "agents").owner
    (folder / "work.py").write_text(
        "import pathlib, sys\n"
        "from postbell.client import Client\n"
        "pathlib.Path('sent.txt').write_text(sys.stdin.read())\n"
        "client = Client()\n"
        "client.block(client.inbox().items[0].id, 'Waiting for the figures')\n"
    )
    run("agent", "add", "li", "--model", "kimi-k2", "--workspace", folder, "--command", f"'{sys.executable}' work.py")
    run("agent", "pause", "li")
    owner.send("li", "Write the report")
    shown = run("prompt", "li").out
    run("agent", "unpause", "li")
    eventually(lambda: "Waiting for the figures" in (folder / "CURRENT.md").read_text())
    assert (folder / "sent.txt").read_text() == shown


def test_an_agent_in_a_folder_that_no_runner_watches_is_pointed_out(owner, run, folder, monkeypatch):
    monkeypatch.setattr("postbell.cli.agent._RUNNER_WAIT_SECS", 0.2)
    assert "No runner has taken li up" in run("agent", "add", "li", "--runtime", "codex", "--agents", folder).err


def test_agents_are_added_and_found_in_the_folder_that_up_was_given(make_hub, run, folder):
    make_hub(agents=folder)
    assert run("agent", "add", "li", "--json").json["folder"] == str(folder / "li")
    assert "main session of li" in run("prompt", "li").out


def test_a_runtime_that_could_not_start_is_pointed_out(run, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    assert "`opencode` is not on this PATH" in run("agent", "add", "li", "--runtime", "opencode").err
    (folder / "opencode").touch(0o755)
    assert run("agent", "add", "bob", "--runtime", "opencode", "--model", "deepseek-chat").err == ""
    assert "provider/llama3" in run("agent", "add", "harvey", "--runtime", "opencode", "--model", "llama3").err
