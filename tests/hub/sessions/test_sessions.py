import re

import pytest

from postbell.hub.core.capabilities import BY_SESSION_KIND
from postbell.hub.core.operation import writes
from postbell.hub.work import deliveries
from postbell.server.api import ROUTES
from postbell.wire.mail import InboxQuery
from tests.harness import refused


def test_heartbeats_cannot_finish_mail_and_main_sessions_are_rung_to_do_it(hub):
    mains = {name: hub.agent(name) for name in ("li", "harvey")}
    tasks = [hub.owner.send(name, "Do the work").id for name in ("li", "li", "harvey")]
    reply = mains["li"].send("harvey", "Re: strategy", kind="note").id
    mail = {"li": tasks[:2], "harvey": [tasks[2], reply]}
    for name, main in mains.items():
        assert main.wait(0).messages == mail[name]  # An earlier ring that went unanswered.
        heartbeat = hub.session(name, "heartbeat")
        assert [item.id for item in heartbeat.inbox().items] == mail[name]
        for message in mail[name]:
            with refused("not_permitted", f"{message}, which stays pending"):
                heartbeat.done(message, "All handled")

    denied = hub.events(action="denied")
    assert [(event.message, event.session_kind) for event in denied] == [(id, "heartbeat") for id in [*tasks, reply]]
    for name, main in mains.items():
        assert main.wait(5).messages == mail[name]
        for message in mail[name]:
            main.done(message, "Really done")
    finishers = {(event.member, event.session_kind, event.opened_by) for event in hub.events(action="done")}
    assert finishers == {("li", "main", "owner"), ("harvey", "main", "owner")}


def test_a_repeated_refusal_is_counted_and_rings_only_once(hub):
    li, heartbeat = hub.agent("li"), hub.session("li", "heartbeat")
    note = hub.owner.send("li", "For your information", kind="note").id
    rings = []
    for _ in range(3):
        with refused("not_permitted"):
            heartbeat.done_notes([note])
        rings.append(li.wait(0).messages)
    assert rings == [[note], [], []]
    assert [(event.message, event.count) for event in hub.events(action="denied")] == [(note, 3)]


ALLOWED = {
    "heartbeat": {
        *("GET /v1/me", "GET /v1/inbox", "GET /v1/sent", "GET /v1/messages", "GET /v1/messages/{id}", "GET /v1/resume"),
        *("GET /v1/attachments/{id}", "GET /v1/jobs", "GET /v1/jobs/{id}"),
        *("GET /v1/lead", "GET /v1/messages/{id}/parts"),
        *("POST /v1/reports", "POST /v1/jobs/{id}/summary"),
    },
    "job": {"GET /v1/me", *(f"POST /v1/jobs/{{id}}/{verb}" for verb in ("renew", "progress", "end"))},
    "bridge": {"GET /v1/me", "POST /v1/messages", "POST /v1/attachments"},
    "runner": {
        "GET /v1/me",
        *(f"POST /v1/runner/{verb}" for verb in ("register", "take", "renew", "end", "watch", "recheck")),
    },
    "monitor": {"GET /metrics"},
}


@pytest.mark.parametrize("kind", ALLOWED)
def test_a_limited_session_is_refused_on_every_other_route_of_the_app(hub, kind):
    from postbell.server.app import fronts

    hub.agent("li")
    task, token = hub.owner.send("li", "Do the work").id, hub.session("li", kind).token
    let_through = set()
    for route in fronts().routes:
        if not route.path.startswith(("/v1", "/metrics")):
            continue
        for handler in route.route_handlers:
            if (method := min(handler.http_methods)) == "OPTIONS":
                continue
            assert handler.opt.get("route") in ROUTES, f"{route.path} names no operation, and so no capability"
            answer = hub.http(method, re.sub("{.*?}", task, route.path), None if method == "GET" else {}, token)
            if answer.status != 403:
                let_through.add(f"{method} {route.path.replace(':str', '')}")
    assert let_through == ALLOWED[kind]
    assert hub.delivery(task).state == "pending"


def test_an_operation_whose_capability_is_in_no_row_of_the_table_is_refused(hub):
    caller = hub.run(hub.hub.authenticate(hub.owner_token))
    with refused("not_permitted"):
        hub.run(hub.hub.call(caller, writes("unheard_of")(lambda act: None)))
    assert [kind for kind, granted in BY_SESSION_KIND.items() if deliveries.done.capability in granted] == ["main"]


def test_nobody_but_the_recipient_finishes_a_task_not_even_the_owner(hub):
    _, bob = hub.agent("li"), hub.agent("bob")
    task = hub.owner.send("li", "Secret plan").id
    with refused("not_recipient", "postbell cancel"):
        hub.owner.done(task, "I say so")
    with refused("not_recipient"):
        bob.done(task, "Mine now")
    with refused("not_yours"):
        bob.show(task)
    with refused("not_sender"):
        bob.cancel(task)
    with refused("forbidden"):
        bob.inbox(InboxQuery(member="li"))
    assert hub.delivery(task).state == "pending"
    assert [event.member for event in hub.events(action="denied", message=task)] == ["owner", "bob", "bob", "bob"]
    assert bob.search("secret").items == []
    assert {event.subject for event in bob.audit.list().items} == {None}


def test_an_agent_opens_only_lesser_sessions_and_only_for_itself(hub):
    li, _ = hub.agent("li"), hub.agent("bob")
    opened = li.sessions.open("@LI", "heartbeat")
    assert hub.client(opened.token).whoami().opened_by == "li"
    for member, kind in [("li", "main"), ("li", "runner"), ("li", "bridge"), ("bob", "heartbeat"), ("owner", "job")]:
        with refused("forbidden"):
            li.sessions.open(member, kind)
    with refused("not_permitted", "admin"):
        li.members.add("eve")
    with refused("forbidden"):
        li.sessions.revoke(hub.owner.whoami().session)


def test_a_token_stops_working_when_it_expires_or_is_revoked_and_its_claim_is_freed(hub):
    revoked, expiring = hub.agent("li"), hub.session("li", ttl_seconds=60)
    tasks = [hub.owner.send("li", "Do the work").id for _ in range(2)]
    revoked.claim(tasks[0])
    expiring.progress(tasks[1], "Halfway")
    hub.owner.sessions.revoke(revoked.session_id)
    hub.advance(61)
    with refused("session_ended"):
        revoked.done(tasks[0], "Late")
    with refused("token_expired", "session open"):
        expiring.inbox()
    assert [(row.state, row.progress) for row in map(hub.delivery, tasks)] == [
        ("pending", None),
        ("pending", "Halfway"),
    ]


def test_a_bridge_posts_only_to_the_inboxes_in_its_scope(hub):
    hub.agent("li"), hub.agent("bob")
    bridge = hub.session("owner", "bridge", scope=["li"])
    assert bridge.send("li", "From a file").to == ["li"]
    with refused("forbidden", "bob"):
        bridge.send(["li", "bob"], "From a file")


def test_a_flood_of_writes_is_limited_for_that_session_alone(make_hub):
    hub = make_hub(rate_limit=0.3)
    li = hub.client(hub.agent("li").token, retries=0)
    answers = [hub.http("POST", "/v1/messages", {"to": ["owner"], "subject": "Again"}, li.token) for _ in range(8)]
    assert [answer.status for answer in answers[:3]] == [201] * 3
    assert {answer.headers["Retry-After"] for answer in answers if answer.status == 429} == {"1"}
    assert len(hub.owner.inbox().items) == sum(answer.status == 201 for answer in answers)
    assert hub.owner.send("li", "Unaffected").id
