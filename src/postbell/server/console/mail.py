"""Lists of mail: my inbox, what I sent, and the team's work."""

from litestar import Response

from postbell.hub import deliveries, inbox, members, overview_mail
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import Page, parse
from postbell.wire.errors import Invalid, NotFound
from postbell.wire.mail import OPEN_STATES, DoneNotes, InboxQuery, Item, MessageQuery

_FILTERS = ("q", "sender", "to", "kind", "priority", "thread")


@page("/mail")
async def inbox_page(visit: Visit) -> Response[str]:
    return await _listing(visit, "inbox", "open")


@page("/mail/sent")
async def sent_page(visit: Visit) -> Response[str]:
    return await _listing(visit, "sent", "all")


@page("/mail/team")
async def team_page(visit: Visit) -> Response[str]:
    return await _listing(visit, "team", "open")


@action("/mail/read")
async def close_notes(visit: Visit) -> Response[str]:
    closed = await visit.call(deliveries.done_notes, parse(DoneNotes, {"ids": visit.fields.listed("ids")}))
    count = len(closed.items)
    return visit.go_back("Marked as read." if count == 1 else f"Marked {count} notes as read.")


async def _listing(visit: Visit, box: str, usual_state: str) -> Response[str]:
    filters, state = visit.fields.given(*_FILTERS), visit.fields.text("state") or usual_state
    mail, error = Page[Item]([]), None
    try:
        mail = await _find(visit, box, state, filters)
    except (Invalid, NotFound) as refusal:
        error = refusal
    counts = None
    if box == "team" and visit.caller.admin and not filters:
        counts = await visit.call(overview_mail.state_counts)
        counts |= {"open": sum(counts.get(state, 0) for state in OPEN_STATES), "all": sum(counts.values())}
    team = (await visit.call(members.list_members)).items
    return await visit.show(
        "mail.html", error=error, box=box, state=state, filtered=bool(filters), mail=mail, counts=counts, members=team
    )


async def _find(visit: Visit, box: str, state: str, filters: dict[str, object]) -> Page[Item]:
    paging, me = visit.fields.given("cursor"), visit.caller.member
    if box == "inbox" and state == "open" and not filters:
        return await visit.call(inbox.inbox, parse(InboxQuery, paging))
    side = {"inbox": {"to": me}, "sent": {"sender": me}}.get(box, {})
    query = {**filters, **paging, **side, "state": None if state == "all" else state}
    return await visit.call(inbox.search, parse(MessageQuery, query))


HANDLERS = [inbox_page, sent_page, team_page, close_notes]
