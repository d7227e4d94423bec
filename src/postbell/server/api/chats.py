"""Routes for two-way chat."""

from postbell.hub.sessions import chats
from postbell.server.api.route import Call, Route
from postbell.wire.chats import AddChat, Chat


async def _add(call: Call, request: AddChat) -> Chat:
    from postbell.bridges.chat.bot import working_name

    return await call.run(chats.add_chat, request, await working_name(request))


ROUTES = [
    Route("POST", "/v1/chats", chats.add_chat, "Try and add a chat bot", status=201, serve=_add),
    Route("GET", "/v1/chats", chats.list_chats, "List chat bots, and who is linked"),
    Route("POST", "/v1/chats/codes", chats.make_code, "Make a one-time code that links an account", status=201),
    Route("POST", "/v1/chats/{id}/unlink", chats.unlink, "Unlink a person's accounts on a service"),
    Route("DELETE", "/v1/chats/{id}", chats.remove_chat, "Remove a service's bot"),
]
