"""Finding mail by words and filters, newest first, in time that follows the page rather than the history."""

from collections.abc import Iterator

from postbell.hub.core import views
from postbell.hub.core.ids import fold_id
from postbell.hub.core.members import sender_named
from postbell.hub.core.operation import Act
from postbell.hub.core.paging import LAST_SEQ, Where, numbers_in
from postbell.hub.mail import words
from postbell.wire.base import Page
from postbell.wire.mail import OPEN_STATES, PRIORITIES, Item, MessageQuery

_FIRST_MATCHES = 250
_MATCHES_PER_STEP = 5000
_CANDIDATES_PER_STEP = 1000
_NOT_HANDED_OUT = "(reassigned_to IS NULL OR recipient NOT IN (SELECT name FROM pools))"
"""A pool's delivery ends as `cancelled` when it gives the task out, which is no news unless the pool is asked about."""


def listing(act: Act, query: MessageQuery, sender: str | None) -> Page[Item]:
    sender, to, me = sender_named(act, sender), sender_named(act, query.to), act.caller.member
    before = numbers_in(query.cursor, 1)[0] if query.cursor else LAST_SEQ
    if act.caller.admin or me in (sender, to):
        sides = [(sender, to)]
    else:
        sides = [side for side, free in (((me, to), sender is None), ((sender, me), to is None)) if free]
    since = query.since and query.since.timestamp()
    first = "SELECT seq FROM audit_events WHERE at >= :since ORDER BY at, seq LIMIT 1"
    oldest = 0 if since is None else act.tx.value(first, since=since) or LAST_SEQ
    found = {seq for side in sides for seq in _find(act, query, *side, before, oldest)}
    seqs = sorted((seq for seq in found if seq >= oldest), reverse=True)
    shown = Where("m.seq IN :seqs", seqs=seqs[: query.limit]).add("d.recipient || '' = :to", to=to)
    shown.add("m.created_at >= :since", since=since)
    if to is None:
        shown.add(_NOT_HANDED_OUT)
    shown.add("d.state || '' IN :states", states=_states(query) or None)
    rows = act.tx.rows(
        f"SELECT {views.ITEM_COLUMNS} FROM messages m LEFT JOIN deliveries d ON d.seq = m.seq {shown} "
        "ORDER BY m.seq DESC, d.recipient",
        **shown.params,
    )
    return Page([views.item(row) for row in rows], str(seqs[query.limit - 1]) if len(seqs) > query.limit else None)


def _states(query: MessageQuery) -> list[str]:
    return [] if query.state is None else [*OPEN_STATES] if query.state == "open" else [query.state]


def _find(act: Act, query: MessageQuery, sender: str | None, to: str | None, before: int, oldest: int) -> list[int]:
    """The newest matching messages: at least one more than a page, if there are that many."""
    rank = None if query.priority is None else PRIORITIES.index(query.priority)
    filters = {"sender": sender, "recipient": to, "kind": query.kind, "rank": rank}
    states, wanted = _states(query), query.limit + 1
    thread = None
    if query.thread:
        members = "SELECT seq FROM messages WHERE id = :id OR (thread = :id AND reply_to IS NOT NULL)"
        thread = act.tx.column(members, id=query.thread.lower())
    terms = words.begun(query.q or "")
    if (query.q or "").strip() and not terms:
        return []
    one_index_serves = bool(sender) + bool(to) + bool(states) < 2 and not words.labels(None, [], query.kind, rank)
    if not terms and (thread is not None or one_index_serves):
        return _newest(act, states, before, wanted, thread, **filters)

    terms += words.labels(sender, [to] if to else [], query.kind, rank)
    named = act.tx.column("SELECT seq FROM messages WHERE id = :id", id=fold_id(query.q or ""))
    named = named and _newest(act, states, before, 1, named if thread is None else [*{*thread} & {*named}], **filters)
    found: list[int] = []
    for matches in _matches(act, terms, states, thread, before, oldest):
        found += _newest(
            act, states, before, wanted, matches if thread is None else [*{*thread} & {*matches}], **filters
        )
        if len(found) >= wanted:
            break
    return found + named


def _matches(
    act: Act, terms: list[str], states: list[str], thread: list[int] | None, before: int, oldest: int
) -> Iterator[list[int]]:
    """Messages with the terms, in ever older batches. Some that are in no such state or thread are left out.

    The index knows neither states nor threads, so each step follows whichever is rarer: those, or the terms.
    """
    size = _FIRST_MATCHES
    while matches := act.tx.search(terms, before, size):
        yield matches
        if len(matches) < size or (before := matches[-1]) <= oldest:
            return
        gap, size = (matches[0] - matches[-1]) / size, min(4 * size, _MATCHES_PER_STEP)
        while states or thread is not None:
            passing = sorted(_newest(act, states, before, _CANDIDATES_PER_STEP, thread))[-_CANDIDATES_PER_STEP:]
            are_last = len(passing) < _CANDIDATES_PER_STEP or passing[0] <= oldest
            if not are_last and before - passing[0] < gap * len(passing):
                break
            yield act.tx.search_among(terms, passing)
            if are_last:
                return
            before = passing[0]


def _newest(
    act: Act, states: list[str], before: int, limit: int, among: list[int] | None, **filters: object
) -> list[int]:
    """Each query walks one index from its newest end, and stops at `limit`."""
    table = "deliveries" if states or filters.get("recipient") else "messages"
    each_state: list[str | None] = [*states] or [None]
    found: set[int] = set()
    for state in each_state:
        # Given both, SQLite would walk the whole range rather than look up each of `among`.
        where = Where("seq < :before" if among is None else "seq + 0 < :before", before=before)
        where.add("seq IN :among", among=among).equal(state=state, **filters)
        if state == "cancelled" and not filters.get("recipient"):
            where.add(_NOT_HANDED_OUT)
        sql = f"SELECT DISTINCT seq FROM {table} {where} ORDER BY seq DESC LIMIT :limit"
        found.update(act.tx.column(sql, limit=limit, **where.params))
    return [*found]
