import asyncio

from postbell.hub.core import members
from postbell.store.tables.audit import FactRow


def test_a_row_that_cannot_be_stored_fails_its_own_request_and_no_other_in_the_group(hub):
    async def together():
        return await asyncio.gather(
            hub.hub.write_unchecked(members.create_member, "li", "agent"),
            hub.hub.write_unchecked(lambda act: act.tx.insert(FactRow, name="bad", value="\ud800")),
            hub.hub.write_unchecked(lambda act: act.tx.execute("DELETE FROM waits")),
            return_exceptions=True,
        )

    assert [isinstance(outcome, Exception) for outcome in hub.run(together())] == [False, True, False]
    assert [member.name for member in hub.owner.members.list().items] == ["li", "owner"]
    assert hub.owner.audit.verify().ok
