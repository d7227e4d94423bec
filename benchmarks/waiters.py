"""What connected, waiting agents cost, and how soon one of thousands is rung."""

import asyncio
import json
import random
import resource
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.load import TASK, Connection, request
from benchmarks.measure import Result, percentile, report
from tests.harness import HubProcess

WAIT_SECS = 300
"""As long as `postbell wait` asks for."""


def run():
    resource.setrlimit(resource.RLIMIT_NOFILE, (12_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as scratch, HubProcess(Path(scratch, "home"), rate_limit=0) as hub:
        yield from uvloop.run(_measure(hub))


async def _measure(hub):
    process, owner_token, rings = psutil.Process(hub.process.pid), hub.owner_token, {}

    async def join(numbers, spread):
        owner = await Connection.open(hub.port)
        for name in (f"agent{number}" for number in numbers):
            await owner.ask(request("POST", "/v1/members", owner_token, {"name": name})())
            _, session = await owner.ask(request("POST", "/v1/sessions", owner_token, {"member": name})())
            rings[name] = asyncio.ensure_future(wait(json.loads(session)["token"], spread()))

    async def wait(token, seconds):
        connection = await Connection.open(hub.port)
        while True:
            _, ring = await connection.ask(request("POST", "/v1/rings/wait", token, {"timeout_seconds": seconds})())
            if json.loads(ring)["messages"]:
                return time.perf_counter()
            seconds = WAIT_SECS

    chance = random.Random(7)

    async def grow_to(count):
        # First waits end at scattered times, as they do in a team that has been up for a while.
        first = len(rings)
        await asyncio.gather(
            *(join(range(first + lane, count, 16), lambda: chance.uniform(0, WAIT_SECS)) for lane in range(16))
        )
        await asyncio.sleep(3)

    await grow_to(1000)
    before = sum(process.cpu_times()[:2])
    await asyncio.sleep(30)
    share = (sum(process.cpu_times()[:2]) - before) / 30
    idle = Result("A hub with 1,000 idle agents waiting", f"{share:.1%} of a core", "under 2%", share < 0.02)

    await grow_to(5000)
    megabytes, sender, latencies = process.memory_info().rss / 1e6, await Connection.open(hub.port), []
    for name in chance.sample(sorted(rings), 300):
        began = time.perf_counter()
        await sender.ask(request("POST", "/v1/messages", owner_token, {**TASK, "to": [name]})())
        latencies.append(await rings[name] - began)
        await asyncio.sleep(0.02)
    for ring in rings.values():
        ring.cancel()
    tail = percentile(latencies, 0.99) * 1000
    measured, met = f"{megabytes:.0f} MB, ring p99 {tail:.0f} ms", megabytes < 400 and tail < 50
    return idle, Result("5,000 connected waiters", measured, "under 400 MB and 50 ms", met)


if __name__ == "__main__":
    raise SystemExit(report(run()))
