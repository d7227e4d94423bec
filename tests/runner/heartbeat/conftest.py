import pytest

from tests.runner.heartbeat.endpoint import Endpoint


@pytest.fixture
def endpoint():
    server = Endpoint()
    yield server
    server.stop()


@pytest.fixture
def write_agent(tmp_path, endpoint):
    """write_agent(heartbeat, llm) takes lines for those tables, and gives li's folder."""

    def write(heartbeat='goal = "Watch the log"', llm="", url=endpoint.url):
        folder = tmp_path / "agents/li"
        (folder / "workspace/logs").mkdir(parents=True, exist_ok=True)
        (folder / "agent.toml").write_text(f'[heartbeat]\n{heartbeat}\n[llm]\nmodel = "m"\nbase_url = "{url}"\n{llm}')
        return folder

    return write


@pytest.fixture
def li(hub):
    return hub.agent("li")


@pytest.fixture
def beat(hub, li):
    return hub.session("li", "heartbeat")
