from postbell.server.api import ROUTES
from postbell.wire.runner_protocol import AgentSpec
from tests.hub.by_hand import HandRunner


def test_a_delivery_and_its_timers_are_written_by_transitions_alone(hub, writers_of_deliveries):
    li = hub.agent("li")
    task = hub.owner.send("li", "Count the stock").id
    assert li.wait(0).messages == [task]
    hub.advance(3600)
    hub.owner.agents.unpause("li")
    li.done(task, "Counted")
    assert writers_of_deliveries == {"postbell.hub.states.transitions"}


def test_every_route_on_one_message_has_its_refusals_audited_under_that_message():
    on_one = {route.path: route.operation.names_message for route in ROUTES if route.path.startswith("/v1/messages/{")}
    assert set(on_one.values()) == {True}


def test_the_hub_says_each_agents_condition(hub):
    runner = HandRunner(hub, "idle", "busy", "paused", AgentSpec("broken", problem="Its agent.toml is not TOML."))
    hub.agent("away")
    hub.agent("claimer").claim(hub.owner.send("claimer", "By hand").id)
    hub.owner.agents.pause("paused")
    hub.owner.send("busy", "In a run")
    assert len(runner.take()) == 1
    assert {agent.name: agent.condition for agent in hub.owner.agents.list().items} == {
        "away": "unreachable",
        "broken": "misconfigured",
        "busy": "running",
        "claimer": "connected",
        "idle": "idle",
        "paused": "paused",
    }
