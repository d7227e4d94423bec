import asyncio
import itertools
import uuid
from types import SimpleNamespace

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageConfiguration, SendMessageRequest

from tests.harness import ThreadHub, eventually

_numbers = itertools.count()


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    hub = ThreadHub(tmp_path_factory.mktemp("a2a") / "home").start()
    with asyncio.Runner() as runner:
        yield SimpleNamespace(hub=hub, run=runner.run, transport=(transport := httpx.AsyncHTTPTransport()))
        runner.run(transport.aclose())
    hub.stop()


class Pair:
    """A new agent, and a new member that calls it through the official client."""

    def __init__(self, shared, hub=None):
        self.hub, self._shared, number = hub or shared.hub, shared, next(_numbers)
        self.name, self.caller_name = f"li{number}", f"planner{number}"
        self.agent, self.caller = self.hub.agent(self.name), self.hub.agent(self.caller_name)

    def run(self, awaitable):
        async def wait():
            return await asyncio.wait_for(awaitable, 30)

        return self._shared.run(wait())

    def sdk(self, token=None, to=None, streaming=False):
        headers = {"Authorization": f"Bearer {token or self.caller.token}"}
        http = httpx.AsyncClient(headers=headers, timeout=30, transport=self._shared.transport)
        config = ClientConfig(httpx_client=http, streaming=streaming)
        return self.run(create_client(f"{self.hub.url}/a2a/{to or self.name}", config))

    def request(self, *parts, wait=False, **fields):
        parts = [Part(text=part) if isinstance(part, str) else part for part in parts or ["Count the stock"]]
        message = Message(**{"message_id": str(uuid.uuid4()), **fields}, role=Role.ROLE_USER, parts=parts)
        return SendMessageRequest(message=message, configuration=SendMessageConfiguration(return_immediately=not wait))

    def send(self, *parts, sdk=None, **fields):
        [answer] = self.rest((sdk or self.sdk()).send_message(self.request(*parts, **fields)))
        return answer.task

    def rest(self, events):
        async def drain():
            return [event async for event in events]

        return self.run(drain())

    def arrival(self):
        return eventually(lambda: self.agent.inbox().items)[0].id

    def rpc(self, method, params, token=None, **headers):
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self.post(body, token, **headers)

    def post(self, body, token=None, **headers):
        token = self.caller.token if token is None else token
        return self.hub.http("POST", f"/a2a/{self.name}", body, token, {"A2A-Version": "1.0", **headers})


@pytest.fixture
def pair(shared):
    return Pair(shared)


@pytest.fixture
def pair_on(shared):
    """pair_on(hub) is for a test that needs other settings, or another store."""
    return lambda hub: Pair(shared, hub)
