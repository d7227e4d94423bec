"""Tokens stay out of the store, and a session reaches no further than it must."""

import pytest

from postbell.hub.core.ids import new_token
from postbell.wire.jobs import EndJob, RenewJob, StartJob
from tests.harness import refused


def test_a_live_token_is_refused_wherever_it_is_written(hub):
    li, heartbeat = hub.agent("li"), hub.session("li", "heartbeat")
    task, token = hub.owner.send("li", "Do the work").id, li.token
    text, one = f"Use {token}.", f"/v1/messages/{task}"
    writes = [
        (li, "/v1/messages", {"to": ["owner"], "subject": text}),
        *(
            (li, "/v1/messages", {"to": ["owner"], "subject": "Hi", "body": body})
            for body in (text, f"x{token}x", f"pb_token-{token}", f"é{token}é")
        ),
        (li, "/v1/attachments?name=env.txt", text.encode()),
        (li, f"{one}/progress", {"note": text}),
        (li, f"{one}/block", {"reason": text}),
        (li, f"{one}/done", {"summary": text}),
        (li, f"{one}/fail", {"reason": text}),
        (li, "/v1/jobs", {"summary": "Build", "command": f"POSTBELL_TOKEN={token} make"}),
        (heartbeat, "/v1/reports", {"key": "leak", "text": text}),
        (hub.owner, f"{one}/cancel", {"reason": text}),
        (hub.owner, "/v1/agents/li/pause", {"reason": text}),
        (hub.owner, "/v1/schedules", {"to": ["li"], "subject": "Weekly", "body": text, "cron": "0 9 * * 1"}),
        (hub.owner, "/v1/imports", {"entries": [{"key": "a", "message": {"to": ["li"], "subject": text}}]}),
    ]
    events = hub.events()
    for writer, path, body in writes:
        problem = hub.http("POST", path, body, writer.token).json
        assert problem["code"] == "live_token", (path, problem)
        assert f"li's main session {li.session_id}" in problem["detail"] and token not in problem["detail"]
    assert hub.events() == events


def test_a_token_that_opens_nothing_is_only_text(hub):
    revoked, expired = hub.agent("li"), hub.session("li", ttl_seconds=60)
    hub.owner.sessions.revoke(revoked.session_id)
    hub.advance(61)
    body = f"{revoked.token} {expired.token} {new_token()}"
    assert hub.owner.show(hub.owner.send("li", "Old tokens", body).id).body == body


def test_a_job_that_printed_a_token_still_ends_but_without_it(hub):
    li = hub.agent("li")
    started = li.jobs.start(StartJob("Build", "env"))
    supervisor = hub.client(started.token)
    removed = "(a live Postbell token was removed by the hub)"
    supervisor.jobs.renew(started.id, RenewJob(output=f"A={li.token}"))
    assert li.jobs.show(started.id).output_tail == f"A={removed}"
    supervisor.jobs.end(started.id, EndJob("completed", 0, output=f"B={hub.owner_token}"))
    assert li.jobs.show(started.id).output_tail == f"B={removed}"


def test_a_monitor_reads_the_metrics_and_only_an_admin_opens_one(hub):
    assert b"postbell_open_alerts 0" in hub.http("GET", "/metrics", token=hub.session("owner", "monitor").token).body
    with refused("forbidden"):
        hub.agent("li").sessions.open("li", "monitor")


@pytest.mark.parametrize("ttl", [None, 3600])
def test_a_member_cannot_outlast_its_own_token_by_opening_another(hub, ttl):
    hub.agent("li")
    heartbeat = hub.client(hub.session("li", ttl_seconds=60).sessions.open("li", "heartbeat", ttl_seconds=ttl).token)
    assert heartbeat.whoami()
    hub.advance(61)
    with refused("token_expired"):
        heartbeat.whoami()
