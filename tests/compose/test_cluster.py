"""Several hubs, as real processes, on one PostgreSQL database."""

import http.client
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from postbell.compose.home import open_database
from postbell.store import schema
from postbell.wire.errors import PostbellError
from tests.harness import HubProcess, eventually, free_port, refused
from tests.hub.by_hand import HandRunner
from tests.hub.service import PATIENT, chat_service
from tests.postgres import PostgresServer

PASSWORD = "hunter2secret"


class Pair:
    """Two hubs with one home, started at the same moment on an empty database."""

    def __init__(self, server, home):
        self.server = server
        self.url = server.new_database().replace("postbell@", f"postbell:{PASSWORD}@")
        self.a, self.b = self.hubs = [
            HubProcess(home, "--agents", home / name, database=self.url, sweep_secs=0.5) for name in "ab"
        ]

    def sql(self, statement):
        return self.server.execute(statement, self.url.rpartition("/")[2])

    def hub_ids(self):
        """The leader's first."""
        return [id for (id,) in self.sql("SELECT id FROM hubs ORDER BY started_at, id")]

    def by_lead(self):
        """The leader, then the other."""
        eventually(lambda: len(self.hub_ids()) == 2)
        return sorted(self.hubs, key=lambda hub: self.hub_ids().index(hub.id))

    def identify(self, hub):
        """A wait records which hub serves it."""
        waiter = hub.agent(f"probe{hub.process.pid}")
        with ThreadPoolExecutor() as pool:
            pool.submit(waiter.wait, 60)
            ((hub.id,),) = eventually(lambda: self.sql(f"SELECT hub FROM waits WHERE session = '{waiter.session_id}'"))
            hub.owner.sessions.revoke(waiter.session_id)


@pytest.fixture(scope="module")
def pair(postgres, tmp_path_factory):
    # A server of its own, since these tests stop and freeze it.
    with PostgresServer() as server, ThreadPoolExecutor() as pool:
        pair = Pair(server, tmp_path_factory.mktemp("cluster") / "home")
        try:
            for hub in pool.map(HubProcess.start, pair.hubs):
                pair.identify(hub)
            yield pair
        finally:
            for hub in pair.hubs:
                hub.stop()


def send(hub, to="owner", subject="A task", **headers):
    return hub.http("POST", "/v1/messages", {"to": [to], "subject": subject}, headers=headers)


def sweeps(hub):
    """Only a sweep ends a lapsed claim."""
    worker = hub.agent(f"worker{os.urandom(4).hex()}")
    task = hub.owner.send(worker.whoami().member, "Lapses").id
    worker.claim(task, lease_seconds=0.1)
    return eventually(lambda: hub.events(action="release", message=task))


def test_a_send_on_one_hub_rings_a_waiter_on_the_other(pair):
    li = pair.a.agent("li")
    with ThreadPoolExecutor() as pool:
        ring = pool.submit(li.wait, 60)
        eventually(lambda: pair.sql("SELECT 1 FROM waits WHERE member = 'li'"))
        sent = pair.b.owner.send("li", "Across").id
        assert ring.result(30).messages == [sent]


def test_keys_attachments_and_the_audit_are_one_across_hubs(pair):
    with ThreadPoolExecutor(8) as pool:
        same = list(pool.map(lambda hub: send(hub, **{"Idempotency-Key": "once"}).json["id"], pair.hubs * 4))
        many = list(pool.map(lambda hub: send(hub).json["id"], pair.hubs * 20))
    assert (len({*same}), len({*many})) == (1, 40)
    assert pair.b.owner.download(pair.a.owner.attach("a.bin", b"\0\xff").id) == b"\0\xff"
    assert pair.b.owner.audit.verify(pair.a.owner.audit.verify().anchor).ok


def test_an_agent_has_one_main_seat_whichever_hub_is_asked(pair):
    runners = [HandRunner(hub, "bob") for hub in pair.hubs]
    pair.a.owner.send("bob", "Only one may start")
    (order,) = runners[0].take()
    runners[1].running = [order.run]
    pair.b.owner.send("bob", "Nor for this")
    assert runners[1].take() == []
    runners[1].end(order)
    assert len(runners[1].take()) == 1
    pair.b.owner.send("bob", "Nor does a waiting session get this")
    assert pair.a.session("bob").wait(0.1).messages == []


def test_the_other_hub_takes_over_when_the_leader_is_killed_and_sends_what_that_was_sending(pair):
    leader, other = pair.by_lead()
    with chat_service() as phone:
        other.human("ann")
        added = other.owner.channels.add(phone.url + PATIENT, person="ann")
        phone.arrived.clear()
        phone.drops = 1
        other.owner.send("ann", "Cut off", kind="note")
        assert phone.arrived.wait(30)
        leader.kill()
        assert sweeps(other) and pair.hub_ids() == [other.id]
        eventually(lambda: "Cut off" in phone.received[-1])
        other.owner.channels.remove(added.id)
    pair.identify(leader.start())
    assert pair.by_lead() == [other, leader]


def test_a_leader_frozen_inside_a_transaction_is_replaced_and_comes_back_as_a_follower(pair):
    leader, other = pair.by_lead()
    with closing(open_database(pair.url).connect()) as blocker, ThreadPoolExecutor() as pool:
        # The leader takes the write lock, then waits for this table, and is frozen there.
        blocker.run("BEGIN; LOCK attachments", {})
        stuck = pool.submit(leader.http, "POST", "/v1/attachments?name=frozen", b"never stored")
        eventually(lambda: pair.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'attachments'::regclass"))
        leader.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(leader.process.pid, os.WUNTRACED)  # Until then, its writer thread may still run.
            blocker.commit()
            assert sweeps(other) and pair.hub_ids() == [other.id]
        finally:
            leader.process.send_signal(signal.SIGCONT)
        assert stuck.result().status == 503
    assert pair.by_lead() == [other, leader]
    assert pair.sql("SELECT 1 FROM attachments WHERE name = 'frozen'") == [] and leader.owner.audit.verify().ok


def test_a_hub_frozen_halfway_through_a_statement_loses_the_write_lock(pair):
    with closing(open_database(pair.url).connect()) as frozen:
        frozen.begin(write=True)
        # An answer too large for the socket, and never read: the server is not idle, so its own timeout is silent.
        frozen.run("SELECT 1", {}).connection.pgconn.send_query(
            b"SELECT repeat('x', 1000) FROM generate_series(1, 99999)"
        )
        assert send(pair.a).status < 300


@pytest.mark.parametrize("fault", ["crashes", "hangs"])
def test_while_the_database_is_away_writes_get_503_and_then_the_hubs_recover(pair, fault):
    kept = send(pair.a).json["id"]
    if fault == "crashes":
        pair.server.stop()
        mend = pair.server.start
    else:
        server = psutil.Process(pair.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")[0][0])
        signal_all([server.parent()], signal.SIGSTOP)
        signal_all(family := [server.parent(), *server.parent().children()], signal.SIGSTOP)

        def mend():
            signal_all(family, signal.SIGCONT)

    try:
        for answer in map(send, pair.hubs):
            assert (answer.status, answer.json["code"], answer.headers["Retry-After"]) == (
                503,
                "store_unavailable",
                "1",
            )
            assert PASSWORD not in answer.json["detail"]
    finally:
        mend()
    for hub in pair.hubs:
        eventually(lambda hub=hub: send(hub).status < 300 and hub.http("GET", "/healthz").status == 200, pause=0.1)
        assert PASSWORD not in hub.log() and "Traceback" not in hub.log()
    member = f"after-it-{fault}"
    with ThreadPoolExecutor() as pool:
        ring = pool.submit(pair.a.agent(member).wait, 60)
        eventually(lambda: pair.sql(f"SELECT 1 FROM waits WHERE member = '{member}'"))
        assert [pair.b.owner.send(member, "Rings again").id] == ring.result(30).messages
    assert pair.b.owner.show(kept) and sweeps(pair.b) and pair.a.owner.audit.verify().ok


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def test_a_hub_that_loses_the_database_just_as_it_starts_serving_stays_up(postgres, start_hub):
    url = postgres.new_database()
    schema.upgrade(open_database(url))
    postgres.execute(
        "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';"
        "CREATE TRIGGER hang_up BEFORE INSERT ON logins EXECUTE FUNCTION hang_up()",
        url.rpartition("/")[2],
    )
    hub = start_hub(database=url)
    eventually(lambda: "Console" in hub.log() or hub.process.poll() is not None)
    assert "Console   run `postbell open`" in hub.log()
    assert send(hub).status < 300


def test_a_hub_whose_start_fails_never_calls_itself_healthy(postgres, start_hub):
    url = postgres.new_database()
    hub, name = start_hub(database=url), url.rpartition("/")[2]
    hub.stop()
    # Its runner's session is opened after its port, so the start can be held there and then broken.
    postgres.execute(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NEW; END';"
        "CREATE TRIGGER stall BEFORE INSERT ON sessions FOR EACH ROW WHEN (NEW.kind = 'runner') "
        "EXECUTE FUNCTION stall()",
        name,
    )
    hub.spawn()
    stalled = f"SELECT pid FROM pg_stat_activity WHERE datname = '{name}' AND wait_event = 'PgSleep'"
    ((backend,),) = eventually(lambda: postgres.execute(stalled))
    with closing(http.client.HTTPConnection("127.0.0.1", hub.port, timeout=30)) as probe:
        probe.request("GET", "/healthz")
        assert hub.http("GET", "/nowhere").status == 404  # By this answer, the probe is waiting too.
        postgres.execute(f"SELECT pg_terminate_backend({backend})")
        answer = probe.getresponse()
        assert (answer.status, json.load(answer).get("code")) == (503, "shutting_down")
    assert hub.process.wait(30) == 6


def test_a_hub_without_the_audit_key_is_told_where_to_get_it(pair, make_hub):
    with refused("wrong_audit_key", "Copy audit.key"):
        make_hub(database=pair.url)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://postbell:{password}@127.0.0.1:{closed}/team", "Check the server"),
        ("postgresql://postbell:{password}@127.0.0.1:{port}/absent", "createdb"),
        ("postgresql://nobody:{password}@127.0.0.1:{port}/postgres", 'role "nobody" does not exist'),
        ("postgresql://postbell:a@{password}@127.0.0.1:{port}/team", "%40"),
        ("postgresql://postbell:{password}/a@127.0.0.1:{port}/team", "%2F"),
        ("postgresql://postbell:%{password}@127.0.0.1:{port}/team", "%25"),
        ("postgresql://postbell:{password}@127.0.0.1:{port}/team?colour=red", "cannot be read"),
        ("postgresql:/postbell:{password}@127.0.0.1/team", "postgresql://USER"),
        ("mysql://postbell:{password}@127.0.0.1/team", "postgresql://USER"),
    ],
)
def test_a_wrong_url_names_its_fix_and_never_its_password(postgres, make_hub, url, advice):
    with pytest.raises(PostbellError) as refusal:
        make_hub(database=url.format(password=PASSWORD, port=postgres.port, closed=free_port()))
    assert advice in refusal.value.detail and PASSWORD not in refusal.value.detail


def test_a_database_that_cannot_hold_all_text_is_refused(postgres, make_hub):
    postgres.execute("CREATE DATABASE narrow ENCODING 'LATIN1' TEMPLATE template0")
    with refused("bad_config", "--encoding UTF8"):
        make_hub(database=postgres.url("narrow"))
