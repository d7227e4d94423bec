"""The team: adding a person, making or unmaking an admin, and removing a member."""

from litestar import Response

from postbell.hub import membership
from postbell.hub.core import members
from postbell.hub.overview import threads
from postbell.hub.sessions import sessions
from postbell.server.console.visit import Visit, action, page
from postbell.wire.base import parse
from postbell.wire.errors import PostbellError
from postbell.wire.members import AddMember, OpenedSession, OpenSession, RemoveMember, SetAdmin


async def _team(visit: Visit, error: PostbellError | None = None, opened: OpenedSession | None = None) -> Response[str]:
    team = (await visit.call(members.list_members)).items
    return await visit.show("team.html", here="/team", error=error, members=team, opened=opened, owner=members.OWNER)


team_page = page("/team")(_team)


@action("/team/add")
async def add(visit: Visit) -> Response[str]:
    role = visit.fields.text("role")
    person = {
        "name": visit.fields.text("name"),
        "kind": "human",
        "admin": role == "admin",
        "auditor": role == "auditor",
    }
    try:
        added = await visit.call(members.add_member, parse(AddMember, person))
        return await _team(visit, opened=await visit.call(sessions.open_session, OpenSession(added.name)))
    except PostbellError as error:
        return await _team(visit, error)


@action("/team/{name}/admin")
async def set_admin(visit: Visit) -> Response[str]:
    member = await visit.call(membership.set_admin, visit.target, SetAdmin(bool(visit.fields.text("admin"))))
    return visit.go("/team", f"{member.name} is {'now' if member.admin else 'no longer'} an admin.")


async def _leaving(visit: Visit, error: PostbellError | None = None) -> Response[str]:
    removal = await visit.call(membership.remove_member, visit.target, RemoveMember(dry_run=True))
    team = (await visit.call(members.list_members)).items
    heirs = [one.name for one in team if one.kind != "bridge" and not one.auditor and one.name != removal.name]
    return await visit.show(
        "leaving.html", here=f"/team/{removal.name}/leave", error=error, removal=removal, heirs=heirs
    )


leaving_page = page("/team/{name}/leave")(_leaving)


@action("/team/{name}/remove")
async def remove(visit: Visit) -> Response[str]:
    try:
        removal = await visit.call(
            membership.remove_member, visit.target, parse(RemoveMember, visit.fields.given("to"))
        )
    except PostbellError as error:
        return await _leaving(visit, error)
    fate = f"{removal.to} has taken over their open work" if removal.to else "Their open work is cancelled"
    if not (removal.tasks or removal.schedules):
        return visit.go("/team", f"Removed {removal.name}.")
    # Someone who has removed themselves can ask nothing more.
    is_leaving = removal.name == visit.caller.member
    warnings = await visit.call(threads.unwakeable, [removal.to]) if removal.to and not is_leaving else []
    return visit.go("/team", f"Removed {removal.name}. {fate}.", *warnings)
