"""What `make test-model` reports can be trusted. No model runs here."""

import pytest

from tests.model.__main__ import report
from tests.model.tasks import HELD_OUT, TUNING
from tests.model.trial import Trial


@pytest.mark.parametrize("task", TUNING + HELD_OUT, ids=lambda task: task.subject)
def test_repeating_a_task_is_never_a_right_answer(task):
    assert not any(map(task.accepts, (task.text, task.subject, task.body, "The answer is ...")))


def test_an_answer_counts_only_as_a_whole_word():
    assert [TUNING[0].accepts(answer) for answer in ("It is 43.", "143", "430")] == [True, False, False]


def test_a_wrong_done_is_told_from_an_open_task_and_misses_the_target(capsys):
    calls = [{"input_tokens": 100, "tools": ["done"]}]
    right, wrong, unfinished = Trial("43", True, calls), Trial("44", False, calls), Trial(None, False, calls * 2)
    assert report([right], [right])
    assert not report([right], [wrong])
    assert not report([right] * 3, [right, wrong, unfinished])
    assert (
        "`done` | 0 | 1 |\n| Not finished | 0 | 1 |\n| Tool calls per task | 1.00 | 1.33 |" in capsys.readouterr().out
    )
