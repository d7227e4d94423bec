"""A request that would hold the writer for long is cut into steps, and answered as one."""

import random

import pytest

from postbell.hub.core import portions
from postbell.hub.gating import releasing
from postbell.hub.mail.attachments import PIECE_BYTES
from postbell.hub.work import pools
from postbell.wire.errors import Unauthorized
from postbell.wire.mail import ImportEntry, MessageQuery, Send
from tests.harness import refused

MORE_THAN_A_STEP = portions.ROOM // portions.MOVE + 3


def import_many(hub, count, **message):
    entries = [ImportEntry(f"row {number}", Send(subject=f"Row {number}", **message)) for number in range(count)]
    return hub.owner.import_entries(entries)


def test_a_long_import_is_answered_whole_and_in_order_and_sends_each_entry_once(hub):
    hub.agent("li")
    first, again = import_many(hub, 90, to=["li"]), import_many(hub, 90, to=["li"])
    assert [(entry.key, entry.created) for entry in first] == [(f"row {number}", True) for number in range(90)]
    assert [(entry.id, entry.created) for entry in again] == [(entry.id, False) for entry in first]


def test_a_repeat_of_a_long_request_gets_its_first_answer_and_a_reused_key_writes_nothing(hub):
    li, key = hub.agent("li"), {"Idempotency-Key": "once"}

    def post(prefix):
        entries = [{"key": f"{prefix}{n}", "message": {"to": ["li"], "subject": prefix}} for n in range(45)]
        return hub.http("POST", "/v1/imports", {"entries": entries}, headers=key)

    assert post("a").body == post("a").body
    assert post("b").status == 409
    assert [item.subject for item in li.inbox().items] == ["a"] * 45


def test_many_notes_close_together_and_none_does_if_the_last_cannot(hub):
    li = hub.agent("li")
    notes = [entry.id for entry in import_many(hub, MORE_THAN_A_STEP, to=["li"], kind="note")]
    task, cancelled = hub.owner.send("li", "Work").id, hub.owner.send("li", "Old", kind="note").id
    hub.owner.cancel(cancelled)
    for last, code in ((task, "not_a_note"), (cancelled, "closed"), ("zzzzzzzz", "unknown_message")):
        with refused(code):
            li.done_notes([*notes, last])
    assert hub.delivery(notes[0]).state == "pending"
    assert [(closed.message, closed.state) for closed in li.done_notes(notes)] == [(note, "done") for note in notes]


def end_after_its_next_write(client, monkeypatch):
    def follow_then_end(act, follow=pools.follow):
        follow(act)
        if act.caller.session == client.session_id:
            act.tx.execute("UPDATE sessions SET ended_at = :now WHERE id = :id", now=act.now, id=client.session_id)

    monkeypatch.setattr(pools, "follow", follow_then_end)


@pytest.mark.parametrize("count", [30, 45])
def test_a_refusal_between_steps_says_how_many_notes_were_closed_and_leaves_the_rest_open(hub, monkeypatch, count):
    li = hub.agent("li")
    notes = [entry.id for entry in import_many(hub, count, to=["li"], kind="note")]
    end_after_its_next_write(li, monkeypatch)
    with refused("session_ended", "partway through the list: what was done for its first 20 stands"):
        li.done_notes(notes)
    again = hub.session("li")
    assert {item.id for item in again.inbox().items} == {*notes[20:]}
    assert [closed.state for closed in again.done_notes(notes[20:])] == ["done"] * (count - 20)


def test_a_refusal_between_steps_says_how_much_was_imported_and_an_earlier_one_claims_nothing(hub, monkeypatch):
    li, bob = hub.agent("li"), hub.agent("bob")
    entries = [ImportEntry(f"row {number}", Send(to=["li"], subject=f"Row {number}")) for number in range(45)]
    end_after_its_next_write(bob, monkeypatch)
    with refused("session_ended", "its first 40 stands"):
        bob.import_entries(entries)
    with pytest.raises(Unauthorized) as before_any_step:
        bob.import_entries(entries)
    assert "partway" not in before_any_step.value.detail and len(li.inbox().items) == 40
    assert [entry.created for entry in hub.session("bob").import_entries(entries)] == [False] * 40 + [True] * 5


def test_a_task_with_many_recipients_is_released_for_all_of_them_in_steps(hub):
    names = [f"agent{number}" for number in range(MORE_THAN_A_STEP)]
    li, *_ = (hub.agent(name) for name in names)
    review = hub.owner.send(names[0], "Review").id
    after_done, after_waive = (hub.owner.send(names, "Ship", after=[review]).id for _ in range(2))
    hub.owner.waive(after_waive, on=review, reason="No time")
    li.done(review, "Fine")
    hub.sweep()
    for task in (after_done, after_waive):
        assert {delivery.state for delivery in hub.owner.show(task).deliveries} == {"pending"}
    assert not hub.do(releasing.settle)


def test_a_file_in_pieces_arrives_whole_and_one_that_lost_a_piece_is_refused(hub):
    for content in (bytes(2 * PIECE_BYTES), random.Random(1).randbytes(PIECE_BYTES + 1)):
        file = hub.owner.attach("data.bin", content)
        assert (file.size, hub.owner.download(file.id)) == (len(content), content)
    hub.do(lambda act: act.tx.execute("DELETE FROM blobs WHERE length(content) = 1"))
    with refused("damaged_attachment"):
        hub.owner.download(file.id)


def test_a_word_at_the_end_of_a_long_body_is_found(hub):
    hub.agent("li")
    body = " ".join(f"line{number % 5000}" for number in range(100_000)) + " zebra"
    sent = hub.owner.send("li", "Log", body).id
    assert [item.id for item in hub.owner.messages(MessageQuery(q="zebra")).items] == [sent]
