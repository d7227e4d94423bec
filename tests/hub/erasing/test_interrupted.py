"""An erasure takes many transactions. The team works on between them, and the hub may die after any."""

import asyncio

from postbell.hub.mail.messages import find_message, is_erased
from postbell.wire.errors import Unavailable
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
