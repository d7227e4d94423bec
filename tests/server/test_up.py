"""`postbell up` as a real process."""

import itertools
import stat
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

from postbell.wire.errors import Unavailable
from postbell.wire.mail import MessageQuery
from tests.harness import eventually, free_port


def test_a_hub_starts_privately_turns_a_second_away_logs_no_token_and_stops_with_waiters(start_hub, tmp_path):
    hub = start_hub()
    li = hub.agent("li")
    assert eventually(lambda: "Next" in hub.log()) and hub.url in hub.log()
    assert (hub.home / "url").read_text().strip() == hub.url
    modes = {stat.S_IMODE((hub.home / name).stat().st_mode) for name in ("owner.token", "audit.key", "postbell.db")}
    assert modes == {0o600}

    same_store = hub.cli("up", "--home", hub.home, "--port", free_port())
    same_port = hub.cli("up", "--home", tmp_path / "other", "--port", hub.port)
    assert (same_store.returncode, "already serving" in same_store.stderr) == (5, True)
    assert (same_port.returncode, "--port" in same_port.stderr) == (5, True)
    assert (hub.home / "url").read_text().strip() == hub.url
    assert li.whoami().member == "li"

    hub.http("GET", f"/v1/messages/{li.token}?token={li.token}", token=li.token)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(hub.client(li.token, retries=0).wait, 600)
        eventually(lambda: hub.owner.agents.list().items[0].seat)
        assert hub.stop() == 0
        assert waiting.exception().code == "shutting_down"
    assert ("pb_" in hub.log(), "Traceback" in hub.log()) == (False, False)


def test_every_acknowledged_send_survives_kill_9_exactly_once(start_hub):
    hub = start_hub(rate_limit=0)
    hub.agent("li")
    acknowledged, unanswered, numbers, killed = {}, [], itertools.count(), threading.Event()

    def send(client, key):
        acknowledged[key] = client.send("li", key, idempotency_key=key).id

    def keep_sending():
        client = hub.client(hub.owner_token, retries=0)
        try:
            while not killed.is_set():
                send(client, key := f"task-{next(numbers)}")
        except Unavailable:
            unanswered.append(key)

    with ThreadPoolExecutor(16) as pool:
        senders = [pool.submit(keep_sending) for _ in range(16)]
        eventually(lambda: len(acknowledged) > 300, pause=0.001)
        hub.kill()
        killed.set()
    assert [sender.result() for sender in senders] and unanswered

    hub.start()
    for key in unanswered:
        send(hub.owner, key)
    stored, query = [], MessageQuery(limit=1000)
    while query:
        stored += (page := hub.owner.sent(query)).items
        query = page.next and MessageQuery(limit=1000, cursor=page.next)
    assert Counter((item.subject, item.id) for item in stored) == Counter(acknowledged.items())
    assert hub.owner.audit.verify().ok


def test_a_database_password_leaves_the_command_line_which_every_run_can_read(start_hub, tmp_path):
    store = tmp_path / "team.db&password=hush"
    hub = start_hub("--database", store)
    assert "hush" not in " ".join(psutil.Process(hub.process.pid).cmdline()) and store.exists()
