"""An erasure takes many transactions. The team works on between them, and the hub may die after any."""

import asyncio
from contextlib import suppress

import pytest

from postbell.hub.erasing import erasure
from postbell.hub.gating.outcomes import write_note
from postbell.hub.mail.messages import find_message, is_erased
from postbell.store.tables.members import MemberRow
from postbell.wire.errors import Conflict, Unavailable
from tests.harness import refused
from tests.hub.erasing.test_erase import SECRET, flaws, holders


def test_what_quotes_a_task_while_it_is_being_erased_goes_too_though_the_erasure_breaks_off(hub, monkeypatch):
    li, ann, ada = hub.agent("li"), hub.human("ann"), hub.agent("ada")
    file = ada.attach("keys.txt", f"key = {SECRET}".encode()).id
    id = ada.send("li", f"Log in with {SECRET}", "Keep it safe.", attachments=[file], approve="ann", review=["ann"]).id

    def work_on():
        (request,) = ann.inbox().items
        ann.fail(request.id, "No.")
        hub.advance(5 * 3600)
        hub.owner.reassign(request.id, "owner")
        hub.owner.done(request.id, "Yes.")
        li.done(id, "Logged in.")

    meddling, call = [work_on], hub.hub.call

    async def meddled(caller, operation, *args, **kwargs):
        if operation.name == "erase" and operation.writes:
            if await hub.hub.read_unchecked(lambda act: is_erased(find_message(act, id))):
                raise Unavailable("The hub has died.")
            if meddling:
                await asyncio.to_thread(meddling.pop())
        return await call(caller, operation, *args, **kwargs)

    with monkeypatch.context() as patched, refused("unavailable"):
        patched.setattr(hub.hub, "call", meddled)
        hub.client(hub.owner_token, retries=0).erase(id, "A password")
    assert hub.owner.erase(id, "A password").cancelled_for == ["li"]
    assert (meddling, holders(hub), flaws(hub)) == ([], [], [])


def before_the_roots_step(hub, monkeypatch, meddle):
    """Awaits `meddle(work)` once, just before the first step that blanks the erased message itself."""
    call, pending = hub.hub.call, [meddle]

    async def meddled(caller, operation, *args, **kwargs):
        if pending and getattr(kwargs.get("work"), "func", None) is erasure._with_newcomers:
            await pending.pop()(kwargs["work"])
        return await call(caller, operation, *args, **kwargs)

    monkeypatch.setattr(hub.hub, "call", meddled)


@pytest.mark.parametrize("bystanders", [0, 1])
def test_a_step_that_is_rolled_back_and_run_again_erases_only_what_is_really_there(hub, monkeypatch, bystanders):
    """The writer reruns a group that one request broke. Mail from its first run is gone, and its number is free."""
    ada, _ = hub.agent("ada"), hub.agent("li")
    id = ada.send("li", f"Log in with {SECRET}", "Keep it safe.").id
    others, undone = [], []

    def first_run(act, work):
        undone.append(write_note(act, find_message(act, id), [act.tx.need(MemberRow, "ada")], "Stuck", "Nobody."))
        work(act)
        raise Conflict("Another request broke the group.")

    async def run_and_roll_back(work):
        with suppress(Conflict):
            await hub.hub.write_unchecked(first_run, work)
        others.extend([await asyncio.to_thread(ada.send, "li", "Lunch", "At noon.") for _ in range(bystanders)])

    before_the_roots_step(hub, monkeypatch, run_and_roll_back)
    answer = hub.client(hub.owner_token, retries=0).erase(id, "A password")
    assert [hub.owner.show(other.id).body for other in others] == ["At noon."] * bystanders
    assert (len(undone), answer.erased, holders(hub), flaws(hub)) == (1, [id], [], [])


def test_the_answer_names_the_mail_that_arrived_during_the_erasure_and_lost_text(hub, monkeypatch):
    ada, li = hub.agent("ada"), hub.agent("li")
    id = ada.send("li", f"Log in with {SECRET}", "Keep it safe.").id
    late = {}

    def arrive():
        late["note"] = li.send("ada", "Got it", f"I will use {SECRET}.", kind="note", reply_to=id).id
        late["task"] = li.send("ada", "Renew it", f"Renew {SECRET} before Monday.", kind="task", reply_to=id).id

    before_the_roots_step(hub, monkeypatch, lambda _: asyncio.to_thread(arrive))
    answer = hub.owner.erase(id, "A password")
    assert (answer.erased, answer.trimmed) == ([id, late["note"]], [late["task"]])
    assert (holders(hub), flaws(hub)) == ([], [])
