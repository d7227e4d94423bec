"""Lists of mail: my inbox, what I sent, and the team's work."""

from functools import partial
from urllib.parse import quote

from litestar import Response

from postbell.hub.core import members
from postbell.hub.mail import inbox
from postbell.hub.overview import threads
from postbell.hub.work import deliveries
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import Page, parse
from postbell.wire.errors import Invalid, NotFound
from postbell.wire.mail import OPEN_STATES, DoneNotes, InboxQuery, Item, MessageQuery

_FILTERS = ("q", "sender", "to", "kind", "priority", "thread")


@action("/mail/read")
async def close_notes(visit: Visit) -> Response[str]:
    closed = await visit.call(deliveries.done_notes, parse(DoneNotes, {"ids": visit.fields.listed("ids")}))
    if len(ids := visit.fields.listed("ids")) != 1:
        return visit.go_back(f"Marked {len(closed.items)} notes as read.")
    subject = await visit.call(threads.subject, ids[0])
    return visit.go_back("Marked as read.", about=(subject or ids[0], f"/messages/{quote(ids[0])}"))


async def _listing(visit: Visit, box: str, usual_state: str) -> Response[str]:
    filters, state = visit.fields.given(*_FILTERS), visit.fields.text("state") or usual_state
    mail, error = Page[Item]([]), None
    try:
        mail = await _find(visit, box, state, filters)
    except (Invalid, NotFound) as refusal:
        error = refusal
    counts = None
    if box == "team" and visit.caller.admin and not filters:
        counts = await visit.call(threads.state_counts)
        counts |= {"open": sum(counts.get(state, 0) for state in OPEN_STATES), "all": sum(counts.values())}
    team = (await visit.call(members.list_members)).items
    return await visit.show(
        "mail.html", error=error, box=box, state=state, filtered=bool(filters), mail=mail, counts=counts, members=team
    )


inbox_page = page("/mail")(partial(_listing, box="inbox", usual_state="open"))
sent_page = page("/mail/sent")(partial(_listing, box="sent", usual_state="all"))
team_page = page("/mail/team")(partial(_listing, box="team", usual_state="open"))


async def _find(visit: Visit, box: str, state: str, filters: dict[str, object]) -> Page[Item]:
    paging, me = visit.fields.given("cursor"), visit.caller.member
    if box == "inbox" and state == "open" and not filters:
        return await visit.call(inbox.inbox, parse(InboxQuery, paging))
    side = {"inbox": {"to": me}, "sent": {"sender": me}}.get(box, {})
    query = {**filters, **paging, **side, "state": None if state == "all" else state}
    return await visit.call(inbox.search, parse(MessageQuery, query))
