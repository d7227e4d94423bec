import sys

from postbell.runner.service import Runner
from tests.harness import eventually


def test_with_a_hub_up_a_new_agent_can_be_sent_mail_at_once(owner, run):
    assert run("agent", "add", "Li", "--runtime", "opencode", "--json").json["registered"] is True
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


def test_a_run_reads_exactly_what_prompt_showed_and_current_md_follows_its_work(owner, run, own_home, folder):
    (folder / "work.py").write_text(
        "import pathlib, sys\n"
        "from postbell.client import Client\n"
        "pathlib.Path('sent.txt').write_text(sys.stdin.read())\n"
        "client = Client()\n"
        "client.block(client.inbox().items[0].id, 'Waiting for the figures')\n"
    )
    run("agent", "add", "li", "--model", "kimi-k2", "--workspace", folder, "--command", f"'{sys.executable}' work.py")
    owner.send("li", "Write the report")
    shown = run("prompt", "li").out
    runner = Runner(own_home / "agents", own_home, owner.url, owner.sessions.open("owner", "runner").token)
    runner.start()
    try:
        eventually(lambda: "Waiting for the figures" in (folder / "CURRENT.md").read_text())
    finally:
        runner.stop()
    assert (folder / "sent.txt").read_text() == shown
