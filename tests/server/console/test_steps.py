from postbell.hub.core.actions import Action
from postbell.server.console.steps import ACTIONS


def test_the_audit_can_be_filtered_by_every_action_that_the_hub_records():
    assert set(dict(ACTIONS)) == set(Action)
