"""Sends, reads and rings with auth, audit and fsync on, beside a bare Litestar route in the same run."""

import asyncio
import contextlib
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.load import (
    TASK,
    Connection,
    Load,
    alternate,
    drive,
    hammer,
    median_ratio,
    p99,
    pooled,
    request,
    typical,
)
from benchmarks.measure import Result, python_startup, report, timed
from tests.harness import HubProcess, eventually, free_port

ROUNDS, SECONDS = 80, 0.25
"""Turns are short because a shared machine's speed changes from one second to the next."""


def run():
    with tempfile.TemporaryDirectory() as scratch, _echo_server() as echo_port:
        with HubProcess(Path(scratch, "home"), rate_limit=0) as hub:
            megabytes = psutil.Process(hub.process.pid).memory_info().rss / 1e6
            yield Result("Idle hub", f"{megabytes:.0f} MB", "under 150 MB", megabytes < 150)
            li = hub.agent("li")
            yield from _throughput(hub, li, echo_port)
            yield uvloop.run(_ring_latency(hub, hub.agent("bob")))
            yield _command_startup(hub, li)
            yield _whole_tasks(hub, echo_port)
        with HubProcess(Path(scratch, "limited")) as hub:
            yield _flood(hub)


@contextlib.contextmanager
def _echo_server():
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "benchmarks.echo", str(port)]) as server:
        try:
            eventually(listening)
            yield port
        finally:
            server.terminate()


def _throughput(hub, li, echo_port):
    sends = [request("POST", "/v1/messages", hub.owner_token, TASK)] * 16
    stored = 0
    while stored < 10_000:
        stored += len(hammer(hub.port, sends, 1).latencies)
    turns = alternate(
        lambda: hammer(echo_port, [request("POST", "/echo", body=TASK)] * 16, SECONDS),
        lambda: hammer(hub.port, [request("GET", "/v1/inbox?limit=20", li.token)] * 16, SECONDS),
        lambda: hammer(hub.port, sends, SECONDS),
        rounds=ROUNDS,
    )
    echoes, pages, sent = map(pooled, turns)
    yield Result("Bare Litestar echo, 16 connections", f"{echoes.rate:,.0f}/s")
    ratio, tail = sent.rate / echoes.rate, p99(sent)
    measured = f"{sent.rate:,.0f}/s, {ratio:.2f} × echo, p99 {tail:.0f} ms"
    yield Result("Durable sends, 16 connections", measured, "0.30 × echo, p99 under 50 ms", ratio >= 0.3 and tail < 50)
    ratio = pages.rate / echoes.rate
    measured = f"{pages.rate:,.0f}/s, {ratio:.2f} × echo"
    yield Result("Inbox page of 20, over 10,000 stored", measured, "0.15 × echo", ratio >= 0.15)


def _whole_tasks(hub, echo_port):
    tokens = {name: hub.agent(name).token for name in (f"agent{number}" for number in range(50))}
    turns = alternate(
        lambda: hammer(echo_port, [request("POST", "/echo", body=TASK)] * 16, SECONDS),
        lambda: uvloop.run(_work(hub, tokens, 2 * SECONDS)),
        rounds=ROUNDS // 2,
    )
    echoes, tasks = map(pooled, turns)
    ratio = tasks.rate / echoes.rate
    measured = f"{tasks.rate:,.0f}/s, {ratio:.3f} × echo"
    return Result("A whole task (send, ring, claim, done), 50 agents", measured, "0.06 × echo", ratio >= 0.06)


async def _work(hub, tokens, seconds):
    """Each agent waits, is sent a task, is rung, claims it and finishes it, and then starts again."""

    async def answer(asked):
        status, body = await asked
        assert status in (200, 201), body
        return json.loads(body)

    async def repeat(name, token, sender, agent):
        send = request("POST", "/v1/messages", owner_token, {**TASK, "to": [name]})
        wait = request("POST", "/v1/rings/wait", token, {"timeout_seconds": 30})
        while (asked := time.perf_counter()) < began + seconds:
            ring = agent.ask(wait())
            task = (await answer(sender.ask(send())))["id"]
            assert (await answer(ring))["messages"] == [task]
            await answer(agent.ask(request("POST", f"/v1/messages/{task}/claim", token, {})()))
            done = request("POST", f"/v1/messages/{task}/done", token, {"summary": "The CSV is in the shared folder."})
            assert (await answer(agent.ask(done())))["state"] == "done"
            load.latencies.append(time.perf_counter() - asked)
        sender.transport.close()
        agent.transport.close()

    lanes = [(*agent, await Connection.open(hub.port), await Connection.open(hub.port)) for agent in tokens.items()]
    owner_token, load, began = hub.owner_token, Load(), time.perf_counter()
    await asyncio.gather(*(repeat(*lane) for lane in lanes))
    load.seconds = time.perf_counter() - began
    return load


async def _ring_latency(hub, bob):
    sender, waiter = await Connection.open(hub.port), await Connection.open(hub.port)
    to_li, to_bob = (request("POST", "/v1/messages", hub.owner_token, {**TASK, "to": [to]}) for to in ("li", "bob"))
    wait = request("POST", "/v1/rings/wait", bob.token, {"timeout_seconds": 30})
    lone, rung = [], []
    for _ in range(200):
        ring = waiter.ask(wait())
        await asyncio.sleep(0.01)
        began = time.perf_counter()
        await sender.ask(to_li())
        lone.append(time.perf_counter() - began)
        await asyncio.sleep(0.01)
        began = time.perf_counter()
        sent = sender.ask(to_bob())
        messages = json.loads((await ring)[1])["messages"]
        rung.append(time.perf_counter() - began)
        assert messages == [json.loads((await sent)[1])["id"]]
    ratio = statistics.median(rung) / statistics.median(lone)
    measured = f"{statistics.median(rung) * 1000:.1f} ms, {ratio:.1f} × a lone send"
    return Result("Start of a send until a waiter has its ring", measured, "at most 3 ×", ratio <= 3)


def _command_startup(hub, li):
    def inbox():
        subprocess.run(command, env=hub.environment(li.token), capture_output=True, check=True)

    command = [Path(sys.executable).with_name("postbell"), "inbox"]
    python_startup()  # It compiles Postbell's bytecode.
    # In pairs, so that both meet the machine at the same speed.
    rounds = [(timed(lambda: subprocess.run([sys.executable, "-c", "pass"])), timed(inbox)) for _ in range(40)]
    ratio = statistics.median(took / bare for bare, took in rounds)
    measured = f"{statistics.median(took for _, took in rounds) * 1000:.0f} ms, {ratio:.1f} × `python -c pass`"
    return Result("`postbell inbox`, whole process", measured, "at most 6 ×", ratio <= 6)


def _flood(hub):
    """Four sessions send 20 times a second each, alone and beside one that ignores its 429s on 32 connections."""
    others = [
        request("POST", "/v1/messages", hub.agent(name).token, TASK) for name in ("li", "bob", "harvey", "sophia")
    ]
    flooder = [request("POST", "/v1/messages", hub.agent("flooder").token, TASK)] * 32
    refused = []

    async def beside_the_flood():
        flood = asyncio.ensure_future(drive(hub.port, flooder, 7, allowed=(201, 429)))
        await asyncio.sleep(2)  # Its burst is allowed; the target is about what comes past the limit.
        load = await drive(hub.port, others, 5, pause=0.05)
        refused.append((await flood).statuses[429])
        return load

    calm, flooded = alternate(lambda: hammer(hub.port, others, 5, pause=0.05), lambda: uvloop.run(beside_the_flood()))
    ratio = median_ratio(flooded, calm, p99)
    measured = f"{sum(refused):,} 429s; the others' p99 {typical(flooded, p99):.1f} ms, {ratio:.1f} × calm"
    return Result(
        "One client flooding past its rate limit", measured, "429; at most 2 ×", min(refused) > 0 and ratio <= 2
    )


if __name__ == "__main__":
    raise SystemExit(report(run()))
