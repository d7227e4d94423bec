"""What runs and jobs printed, as their supervisors last reported it."""

from postbell.hub.core.operation import Act
from postbell.store.tables.runs import OutputRow
from postbell.wire.base import DAY
from postbell.wire.erasure import ERASED

KEEP_SECS = 30 * DAY


def keep(act: Act, owner_id: str, text: str | None, last_text: str | None = None) -> None:
    changes = {name: value for name, value in (("text", text), ("last_text", last_text)) if value is not None}
    if not changes:
        return
    if row := act.tx.get(OutputRow, owner_id):
        if not is_erased(act, owner_id):
            act.tx.update(row, updated_at=act.now, **changes)
    else:
        act.tx.insert(OutputRow, id=owner_id, updated_at=act.now, **changes)


def erase(act: Act, owner_id: str) -> None:
    """For good: one that is still running would report the same output again."""
    act.tx.put(OutputRow, owner_id, updated_at=act.now, text=ERASED, last_text=ERASED)


def is_erased(act: Act, owner_id: str) -> bool:
    return kept(act, owner_id) == (ERASED, ERASED)


def kept(act: Act, owner_id: str) -> tuple[str, str | None]:
    """The output, and a model's last text."""
    row = act.tx.get(OutputRow, owner_id)
    return (row.text, row.last_text) if row else ("", None)


def forget_old(act: Act) -> None:
    act.tx.execute(
        "DELETE FROM outputs WHERE id IN (SELECT id FROM outputs WHERE updated_at < :old LIMIT 200)",
        old=act.now - KEEP_SECS,
    )
