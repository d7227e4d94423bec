"""The hub's record of jobs, with this test in the supervisor's place."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from postbell.hub.alerts import outbox
from postbell.store.tables.alerts import NoticeRow
from postbell.wire.errors import Conflict
from postbell.wire.jobs import EndJob, RenewJob, StartJob


@pytest.fixture
def chat_that_is_down():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"json://127.0.0.1:{reserved.getsockname()[1]}/"


def start(hub, starter, **routing):
    started = starter.jobs.start(StartJob(summary="Scan the archive", **routing))
    return started.id, hub.client(started.token)


def subjects(member):
    return [item.subject for item in member.inbox().items]


def test_the_lease_reports_a_lost_machine_once_and_a_late_outcome_corrects_the_record(make_hub):
    hub = make_hub(job_lease_secs=120)
    li = hub.agent("li")
    id, supervisor = start(hub, li)
    for _ in range(3):
        hub.advance(60)
        assert supervisor.jobs.renew(id, RenewJob(rss_bytes=2**40)).status == "running"
    hub.advance(360, step=60)
    assert subjects(li) == [f"Job {id} died: Scan the archive"]

    assert supervisor.jobs.renew(id, RenewJob()).status == "died"
    assert supervisor.jobs.end(id, EndJob("completed", exit_code=0)).status == "completed"
    assert subjects(li)[1:] == [f"Job {id} completed after all: Scan the archive"]


def test_the_summary_of_a_death_that_never_was_does_not_stand_for_the_real_outcome(make_hub, chat_that_is_down):
    hub = make_hub(job_lease_secs=120, channels={"team": chat_that_is_down})
    li = hub.agent("li")
    id, supervisor = start(hub, li, channel="team")
    hub.advance(180, step=60)
    assert li.jobs.summarise(id, "The machine was lost").summary_state == "queued"
    supervisor.jobs.end(id, EndJob("completed", exit_code=0))

    def the_chat_comes_back(act):
        waiting = act.tx.select(NoticeRow, "")
        for notice in waiting:
            outbox.settle(act, notice.id, None)
        return [notice.body for notice in waiting]

    assert "The machine was lost" not in hub.do(the_chat_comes_back)
    assert li.jobs.show(id).summary_state == "pending"


def test_of_racing_heartbeats_one_delivers_the_summary(hub):
    li = hub.agent("li")
    id, supervisor = start(hub, li)
    supervisor.jobs.end(id, EndJob("failed", exit_code=2))
    beats = [hub.session("li", "heartbeat") for _ in range(6)]
    ready = threading.Barrier(len(beats))

    def summarise(beat):
        ready.wait()
        try:
            return beat.jobs.summarise(id, f"Seen by {beat.session_id}").text
        except Conflict as error:
            return error.code

    with ThreadPoolExecutor(len(beats)) as pool:
        [winner] = [answer for answer in pool.map(summarise, beats) if answer != "already_summarised"]
    assert [li.show(item.id).body for item in li.inbox().items if "summary" in item.subject] == [winner]
