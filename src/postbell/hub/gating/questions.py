"""A block that waits on nothing is a question. Its note is the question's id, and only an answer to it releases it."""

from collections.abc import Sequence

from postbell.hub.core.ids import fold_id
from postbell.hub.core.operation import Act
from postbell.hub.mail.messages import get_message
from postbell.hub.states import transitions
from postbell.store.tables.mail import DeliveryRow, MessageRow

_ASKING = (
    "JOIN messages USING (seq) WHERE recipient IN :names AND closed_at IS NULL AND state = 'blocked' "
    "AND waiting_on = '[]' AND (messages.id = :thread OR messages.thread = :thread)"
)


def answer(
    act: Act, reply: MessageRow, parent: MessageRow, names: Sequence[str], answers: Sequence[str] | None
) -> list[str]:
    """Release what the reply answers. Returns a warning for each question in the thread that it leaves open."""
    warnings = []
    for asker in act.tx.select(DeliveryRow, _ASKING, names=[*names], thread=parent.thread):
        question = get_message(act, asker.block_note) if asker.block_note else None
        if question is None or _answers(asker, question, parent, answers):
            transitions.unblock(act, asker, f"{reply.sender} replied: see {reply.id}.")
        else:
            warnings.append(
                f"{asker.message} is still blocked: this does not answer {asker.recipient}'s present question. "
                f"Read it with `postbell show {question.id}`, and reply to that."
            )
    return warnings


def _answers(asker: DeliveryRow, question: MessageRow, parent: MessageRow, answers: Sequence[str] | None) -> bool:
    if answers is not None:
        return question.id in map(fold_id, answers)
    if parent.id in (question.id, asker.message):
        return True
    return parent.seq > question.seq and parent.kind == "note" and parent.reply_to in (question.id, asker.message)
