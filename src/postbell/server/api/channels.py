"""Routes for notification channels."""

from postbell.bridges import notifications
from postbell.hub.alerts import channels
from postbell.server.api.route import Call, Route
from postbell.wire.base import Page
from postbell.wire.channels import AddChannel, Channel, TryChannels


async def _add(call: Call, request: AddChannel) -> Channel:
    await call.run(channels.plan_channel, request)
    await notifications.require_working(request.url.strip())
    return await call.run(channels.add_channel, request)


async def _test(call: Call, request: TryChannels) -> Page[Channel]:
    problems = await notifications.try_each(await call.run(channels.urls_to_try, request))
    return await call.hub.call(call.caller, channels.note_tries, problems)


ROUTES = [
    Route("POST", "/v1/channels", channels.add_channel, "Try and add a channel", status=201, serve=_add),
    Route("GET", "/v1/channels", channels.list_channels, "List channels"),
    Route("POST", "/v1/channels/test", channels.note_tries, "Send a test notification", serve=_test),
    Route("DELETE", "/v1/channels/{id}", channels.remove_channel, "Remove a channel"),
]
