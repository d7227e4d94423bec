import pytest

from postbell.runner.heartbeat.account import Account, read_account


@pytest.mark.parametrize(
    "text",
    [
        "Assessment: all well\nPlan: look again",
        "ASSESSMENT: all well\r\nplan: look again\r\n",
        "**Assessment:** all well\n\n**Plan**: look again",
        "## Assessment\nall well\n## Plan\nlook again",
        "Here you are.\n1. Assessment: all well\n2. Plan: look again",
        "<think>\nAction: panic\n</think>all well\n- Plan: look again",
    ],
)
def test_labels_are_read_however_a_model_dresses_them(text):
    assert read_account(text) == Account("all well", "look again")


def test_a_sentence_that_starts_like_a_label_is_only_text():
    assert read_account("Plan B is failing\nActions: 3") == Account("Plan B is failing\nActions: 3")
