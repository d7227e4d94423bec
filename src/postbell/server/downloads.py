"""An attachment as a response, for the API and the console."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from litestar.response import Stream

from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.hub.mail import attachments

MEDIA_TYPE = "application/octet-stream"


async def download_response(hub: Hub, caller: Caller, attachment_id: str) -> Stream:
    """Saved, never rendered: whoever wrote the file must not get to run anything as this site."""
    attachment = await hub.call(caller, attachments.vouch_for, attachment_id)

    async def slices() -> AsyncIterator[bytes]:
        for offset in range(0, attachment.size, attachments.SLICE_BYTES):
            yield await hub.read_unchecked(attachments.slice_at, attachment, offset)

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(attachment.name, safe='')}",
        "Content-Length": str(attachment.size),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return Stream(slices(), media_type=MEDIA_TYPE, headers=headers)
