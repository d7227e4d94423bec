"""A form's files, which must outlive a mistake elsewhere in the form."""

from postbell.hub import attachments
from postbell.server.console.visit import Visit
from postbell.wire.errors import PostbellError


async def attached(visit: Visit) -> list[str]:
    """Store the files, and return their ids with those of the files kept from an earlier try.

    No page can refill a file field, so each stored file becomes a `kept` field, "ID NAME", for a refused form to show.
    """
    refusal = None
    for name, content in visit.fields.files:
        try:
            stored = await visit.call(attachments.attach, name, content)
            visit.fields.pairs.append(("kept", f"{stored.id} {stored.name}"))
        except PostbellError as error:
            refusal = type(error)(f"{name[:80]} was not attached. {error.detail}", error.code)
    if refusal:
        raise refusal
    return [kept.partition(" ")[0] for kept in visit.fields.all("kept")]
