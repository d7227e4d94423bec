"""Three `command` agents in a row, each of which learns its task and its input from its prompt alone."""

import pytest

from tests.harness import eventually
from tests.runner.bench import shell

STEP = r"""
set -e
cat > prompt; cp CURRENT.md current
task=$POSTBELL_TASK
input=$(sed -n 's/.*Files (download \([a-z0-9]*\)).*/\1/p' prompt | head -n 1)
if [ -e ../broken ]; then exec postbell fail "$task" --reason "No compiler"; fi
if [ -n "$input" ]; then postbell download "$input"; fi
echo "$POSTBELL_AGENT" >> trail.txt
postbell done "$task" --summary "Signed by $POSTBELL_AGENT" --attach trail.txt
"""


@pytest.mark.parametrize("middle_fails", [False, True])
def test_a_pipeline_passes_its_files_along_and_stops_at_a_failure_until_it_is_reopened(hub, make_team, middle_fails):
    team, owner, steps = make_team(hub), hub.owner, []
    for name, subject in (("li", "Research"), ("bob", "Build"), ("harvey", "Review")):
        team.add(shell(STEP), name)
        owner.members.add(name)
        steps.append(owner.send(name, subject, after=steps[-1:], expect=["trail.txt"]).id)
    _, build, review = steps
    if middle_fails:
        (team.agents / "bob/broken").touch()
    team.start()

    if middle_fails:
        team.ended(2)
        hub.sweep()
        assert (hub.delivery(review).held_by, [run.agent for run in team.runs()]) == ([build], ["li", "bob"])
        (team.agents / "bob/broken").unlink()
        owner.reopen(build)

    eventually(lambda: team.state(review) == "done", timeout=60)
    assert owner.download(hub.delivery(review).attachments[0].id) == b"li\nbob\nharvey\n"
    for told in ("prompt", "current"):
        text = (team.agents / "harvey/workspace" / told).read_text()
        assert all(words in text for words in ("Build", "Signed by bob", "trail.txt")) and "Signed by li" not in text
    notes = [owner.show(item.id) for item in owner.messages().items if item.kind == "note"]
    assert ["No compiler" in note.body and review in note.body for note in notes] == [True] * middle_fails
