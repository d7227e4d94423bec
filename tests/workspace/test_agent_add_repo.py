import pytest

from postbell.workspace.config import load_agent
from tests.runner.repos.shop import git


@pytest.fixture
def shop(tmp_path, monkeypatch):
    git(tmp_path, "init", "-b", "trunk", "shop")
    git(tmp_path / "shop", "commit", "--allow-empty", "-m", "First")
    monkeypatch.chdir(tmp_path / "shop")
    return (tmp_path / "shop").resolve()


def test_one_command_makes_a_checker_and_one_an_agent_that_it_reviews(cli, own_home, shop):
    for _ in range(2):
        cli("agent", "add", "tests", "--check", "ruff check && pytest -q", "--repo", ".", "--land")
    cli("agent", "add", "li", "--runtime", "codex", "--repo", f"file://{shop}", "--review", "Tests, ann")
    tests, li = (load_agent(own_home / "agents" / name) for name in ("tests", "li"))
    assert (tests.main.command, tests.confine) == (["sh", "-c", "ruff check && pytest -q"], "workspace")
    assert (tests.repo.folder, tests.repo.branch, tests.repo.land) == (shop, "trunk", True)
    assert (li.repo.folder, li.repo.land, li.main.review) == (shop, False, ["tests", "ann"])


def test_a_plan_warns_of_uncommitted_work_that_could_hold_it(cli, hub, shop, monkeypatch):
    monkeypatch.setattr("postbell.cli.team.agent._RUNNER_WAIT_SECS", 0)
    cli("agent", "add", "tests", "--check", "true", "--repo", ".", "--land")
    cli("agent", "add", "li", "--command", "true", "--repo", ".", "--review", "tests")
    (shop / "plan.toml").write_text('subject = "Goal"\n[[task]]\nkey = "a"\nto = "li"\nsubject = "Task"\n')
    (shop / "draft.txt").write_text("Not yet committed")
    assert "uncommitted work on trunk: draft.txt" in cli("plan", "plan.toml", "--dry-run").err


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--check", "true", "--land"], "need --repo"),
        (["--check", "true", "--repo", ".."], "not the top folder of a git repository"),
        (["--check", "true", "--repo", ".", "--branch", "main"], "no commit on a branch main"),
        (["--command", "true", "--repo", ".", "--land"], "for checkers only"),
        (["--runtime", "listen", "--repo", "."], "needs a runtime"),
        (["--runtime", "check"], "needs a command"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_made(cli, own_home, shop, options, saying):
    assert saying in cli("agent", "add", "li", *options, code=None).err
    assert not (own_home / "agents/li").exists()
