"""A real CLI in a real repository, with a real checker. Only the model is scripted."""

import pytest

from tests.runner.repos.shop import git
from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.team import Script, Team, wait_for

pytestmark = [pytest.mark.real_runtime, pytest.mark.timeout(600)]

# The reason appears nowhere but in the check's output, at the end of a long one.
CHECK = (
    "[ -e total.txt -o ! -e draft.txt ] && exit\nseq -f %030g 120\necho total.txt is missing, case $((6 * 7))\nexit 1\n"
)
REASON = "total.txt is missing, case 42"


@pytest.mark.parametrize("runtime", PROGRAMS)
def test_work_is_sent_back_with_the_checks_output_and_the_second_attempt_lands(runtime, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    (shop / "check.sh").write_text(CHECK)
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Open the shop"]):
        git(shop, *words)
    with Team(runtime, tmp_path) as team:
        team.configure(repo={"url": str(shop)})
        team.postbell("agent", "add", "tests", "--check", "sh check.sh", "--repo", str(shop), "--land")
        wait_for(lambda: len(team.owner.agents.list().items) == 2)
        team.owner.agents.pause("li")
        task = team.owner.send("li", "Add the total", review=["tests"]).id
        wrong, right = (
            Script(team.program.write(team.workspace / "repo" / name), ("postbell:done", {"id": task, "summary": name}))
            for name in ("draft.txt", "total.txt")
        )
        team.model.script = lambda asked: (right if REASON in asked.text else wrong)(asked)
        team.owner.agents.unpause("li")
        wait_for(lambda: (work := team.owner.show(task).deliveries[0]).closed_at or work.set_aside)
        first, second = team.owner.show(task).attempts
    assert (first.sent_back_by, second.state, second.summary) == ("tests", "done", "total.txt")
    assert not set(right.asked[0].results) - set(wrong.asked[-1].results), "It had to look the reason up."
    assert git(shop, "log", "--first-parent", "--format=%s").splitlines() == ["Add the total", "Open the shop"]
    assert (shop / "total.txt").read_text().strip() == "written"
