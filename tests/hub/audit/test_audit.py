import csv
import io
import json
from datetime import UTC, datetime

import pytest

from postbell.wire.audit import AuditQuery, ExportQuery
from tests.harness import refused


@pytest.fixture
def history(hub):
    li = hub.agent("li")
    hub.task, hub.open_task = (hub.owner.send("li", subject).id for subject in ("=SUM(A1)", "Still open"))
    file = hub.owner.attach("result.txt", b"Result")
    hub.owner.reply(hub.task, "Use this", attachments=[file.id])
    li.claim(hub.task)
    li.done(hub.task, "Finished", attachments=[file.id])
    hub.li = li
    return hub


def tamper(hub, *statements):
    """As someone with the database and without the key."""
    drops = ["DROP TRIGGER audit_append_only ON audit_events"]
    if hub.hub.store_name == "sqlite":
        drops = ["DROP TRIGGER audit_no_update", "DROP TRIGGER audit_no_delete"]
    hub.do(lambda act: [act.tx.execute(sql) for sql in (*drops, *statements)])


def test_the_store_refuses_to_change_the_audit(history):
    for sql in ("UPDATE audit_events SET member = 'x'", "DELETE FROM audit_events"):
        with pytest.raises(Exception, match="append-only"):
            history.do(lambda act, sql=sql: act.tx.execute(sql))
    verification = history.owner.audit.verify()
    assert (verification.ok, verification.messages, verification.tail_checked) == (True, 3, False)


SWAP = [f"UPDATE audit_events SET seq = {new} WHERE seq = {old}" for old, new in ((3, 99), (4, 3), (99, 4))]


@pytest.mark.parametrize(
    ("statements", "saying"),
    [
        (["UPDATE audit_events SET session_kind = 'heartbeat' WHERE action = 'done'"], "edited or reordered"),
        (["DELETE FROM audit_events WHERE seq = 3"], "Event 3 is missing"),
        (SWAP, "edited or reordered"),
        (["UPDATE messages SET body = 'Something else'"], "edited behind"),
        (["UPDATE deliveries SET state = 'done' WHERE state = 'pending'"], "edited behind"),
        (["DELETE FROM deliveries WHERE state = 'pending'"], "removed behind"),
        (["UPDATE deliveries SET ring_at = NULL, escalate_at = NULL"], "deadline was removed"),
        (["UPDATE attachments SET sha256 = 'another'"], "was replaced"),
        (["DELETE FROM messages"], "removed behind"),
        (["UPDATE deliveries SET recipient = 'owner' WHERE state = 'pending'"], "added behind"),
    ],
)
def test_verification_finds_tampering(history, statements, saying):
    tamper(history, *statements)
    verification = history.owner.audit.verify()
    assert (verification.ok, verification.anchor) == (False, None)
    assert saying in verification.flaws[0].reason


def test_an_edit_is_not_laundered_by_a_later_honest_event(history):
    tamper(history, "UPDATE deliveries SET due = due + 86400 WHERE state = 'pending'")
    history.li.done(history.open_task, "Honest")
    assert "edited just before" in history.owner.audit.verify().flaws[0].reason


def test_only_an_anchor_shows_that_the_tail_was_cut_off(history):
    history.owner.members.add("bob")
    anchor = history.owner.audit.verify().anchor
    assert history.owner.audit.verify(anchor).tail_checked
    tamper(history, f"DELETE FROM audit_events WHERE seq = {anchor.partition(':')[0]}")
    assert history.owner.audit.verify().ok
    assert "cut off" in history.owner.audit.verify(anchor).flaws[0].reason
    history.owner.members.add("harvey")
    assert "cut off or replaced" in history.owner.audit.verify(anchor).flaws[0].reason


def test_a_hub_without_the_stores_key_does_not_start(history):
    history.stop()
    key = (history.home / "audit.key").rename(history.home / "kept.key")
    with refused("wrong_audit_key"):
        history.start()
    assert not (history.home / "audit.key").exists()
    key.rename(history.home / "audit.key")
    assert history.start().owner.audit.verify().ok


def test_the_audit_says_who_marked_what_done_and_pages_both_ways(history):
    (event,) = history.events(action="done", member="LI", session_kind="main")
    assert (event.message, event.session, event.opened_by) == (history.task, history.li.session_id, "owner")
    assert (event.subject, event.detail["summary"]) == ("=SUM(A1)", "Finished")
    newest = history.owner.audit.list(AuditQuery(order="newest", limit=2))
    older = history.owner.audit.list(AuditQuery(order="newest", limit=2, cursor=newest.next))
    assert [event.seq for event in newest.items + older.items] == [event.seq - back for back in range(4)]
    assert [event.action for event in history.events(member="li", order="newest")] == ["done", "claim"]
    assert [event.action for event in history.events(session_kind="main")][-4:] == ["attach", "send", "claim", "done"]
    history.advance(600)
    history.li.claim(history.open_task)
    between = datetime.fromtimestamp(history.now() - 30, UTC)
    assert [event.action for event in history.events(since=between)] == ["claim"]
    assert history.events(until=between)[-1] == event


def test_exports_hold_every_event_and_no_formula(history):
    lines = b"".join(history.owner.audit.export()).splitlines()
    assert [json.loads(line)["hash"] for line in lines] == [event.hash for event in history.events()]
    text = b"".join(history.owner.audit.export(ExportQuery(format="csv", action="done"))).decode()
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["member"], row["subject"]) == ("li", "'=SUM(A1)")


def test_a_member_sees_the_same_events_whether_their_history_is_short_or_long(hub, monkeypatch):
    li, bob = hub.agent("li"), hub.agent("bob")
    li.done(hub.owner.send(["li", "bob"], "Shared").id, "ok")
    bob.claim(li.send("bob", "Delegated").id)
    bob.claim(hub.owner.send("bob", "Private").id)
    short = li.audit.list(AuditQuery()).items
    monkeypatch.setattr("postbell.hub.audit.audit._FEW", 1)
    assert li.audit.list(AuditQuery()).items == short
    assert {event.subject for event in short} - {None} == {"Shared", "Delegated"}


def test_a_members_events_come_in_order_however_the_pages_fall(hub):
    li = hub.agent("li")
    for _ in range(3):
        task = hub.owner.send("li", "Dust").id
        li.claim(task)
        li.done(hub.owner.send("li", "Thanks", kind="note").id)
        li.done(task, "Dusted")
        li.send("owner", "Anything else?")
    for order, limit in (("oldest", 1), ("oldest", 4), ("newest", 1), ("newest", 4)):
        actions, cursor = [], None
        while not actions or cursor:
            page = hub.owner.audit.list(AuditQuery(member="li", order=order, limit=limit, cursor=cursor))
            actions, cursor = actions + [event.action for event in page.items], page.next
        assert actions[:: 1 if order == "oldest" else -1] == ["claim", "done", "send"] * 3
