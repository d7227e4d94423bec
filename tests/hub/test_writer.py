import asyncio
import contextlib
import random
import threading

from postbell.compose.home import open_database
from postbell.hub.core import members
from postbell.store.tables.audit import FactRow
from postbell.store.tables.mail import ClaimRow
from postbell.store.tables.members import MemberRow
from tests.harness import refused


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


def test_whatever_shares_a_group_each_request_sees_and_leaves_what_it_would_alone(hub):
    chance, expected = random.Random(7), {}
    everything = "SELECT seq, attempt FROM claims"

    def request(act, steps, ending):
        tx, seen = act.tx, []
        for verb, seq, attempt in steps:
            row = tx.get(ClaimRow, seq, "s")
            seen.append(row and row.attempt)
            if verb == "put":
                tx.put(ClaimRow, seq, "s", attempt=attempt)
            elif verb == "delete" and row:
                tx.delete(row)
            elif verb == "execute":
                tx.execute("UPDATE claims SET attempt = :attempt WHERE seq = :seq", seq=seq, attempt=attempt)
            elif verb == "select":
                seen.append(dict(tx.rows(everything)))
        if ending == "refused":
            raise LookupError
        if ending == "dry run":
            tx.undo()
        return seen

    def alone(steps, ending):
        rows, seen = dict(expected), []
        for verb, seq, attempt in steps:
            seen.append(rows.get(seq))
            if verb == "put" or (verb == "execute" and seq in rows):
                rows[seq] = attempt
            elif verb == "delete":
                rows.pop(seq, None)
            elif verb == "select":
                seen.append(dict(rows))
        if ending == "kept":
            expected.clear()
            expected.update(rows)
        return LookupError if ending == "refused" else seen

    def step():
        return chance.choice(["put", "put", "delete", "execute", "select"]), chance.randrange(4), chance.randint(1, 99)

    async def together(group):
        return await asyncio.gather(*(hub.hub.write_unchecked(request, *one) for one in group), return_exceptions=True)

    for _ in range(60):
        endings = chance.choices(["kept", "refused", "dry run"], [6, 1, 1], k=chance.randint(1, 5))
        group = [([step() for _ in range(chance.randint(1, 3))], ending) for ending in endings]
        outcomes = [type(one) if isinstance(one, Exception) else one for one in hub.run(together(group))]
        assert outcomes == [alone(*one) for one in group]
        assert dict(hub.run(hub.hub.read_unchecked(lambda act: act.tx.rows(everything)))) == expected


def test_a_change_made_through_an_old_copy_of_a_row_hides_no_newer_one(hub):
    def change_twice(act):
        old = act.tx.need(MemberRow, "owner")
        act.tx.update(old, description="Runs the team")
        act.tx.update(old, depth=3)

    hub.do(change_twice)
    owner = hub.do(lambda act: act.tx.need(MemberRow, "owner"))
    assert (owner.description, owner.depth) == ("Runs the team", 3)


def test_the_next_write_sees_what_another_program_stored(hub, database):
    li = hub.agent("li")
    li.send("owner", "First")
    with contextlib.closing(open_database(database or str(hub.home / "postbell.db")).connect()) as other:
        other.begin(write=True)
        other.run("UPDATE sessions SET ended_at = 1 WHERE member = 'li'", {})
        other.commit()
    with refused("session_ended"):
        li.send("owner", "Second")


def test_a_write_is_answered_while_the_next_one_still_holds_the_writer(hub):
    begun, queued, answered = (threading.Event() for _ in range(3))

    async def one_behind_the_other():
        first = asyncio.ensure_future(hub.hub.write_unchecked(lambda act: begun.set() or queued.wait(10)))
        await asyncio.to_thread(begun.wait)
        second = asyncio.ensure_future(hub.hub.write_unchecked(lambda act: answered.wait(10)))
        for _ in range(3):  # Turns of the event loop, in which it reaches the writer's queue.
            await asyncio.sleep(0)
        queued.set()
        await first
        answered.set()
        return await second

    assert hub.run(one_behind_the_other())
