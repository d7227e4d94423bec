"""bob's main turn: delegate the parts of a report and block on them. Woken again, join their results."""

from turn import CannotDo, Refused, asks_for, fetch, hand_in, postbell, take_turn

PARTS = {"li": "Summarise orders.csv", "harvey": "Proofread announcement.md"}


def work(task):
    if not asks_for(task, r"\bweekly\b.{0,20}\breport\b"):
        raise CannotDo('I am a script that can only write one thing. Try "Write the weekly report".')
    parts = [delegate(task, agent, subject) for agent, subject in PARTS.items()]
    for part in parts:
        if part["state"] in ("failed", "cancelled"):
            raise CannotDo(f"{part['to']}'s part, {part['message']}, is {part['state']}: {part['reason']}")
    if awaited := [part["message"] for part in parts if part["state"] != "done"]:
        postbell("block", task["id"], "--reason", "Waiting for the parts of the report.", "--on", ",".join(awaited))
        return
    sections = ["#" + fetch(part["message"], "part.md") for part in parts]
    summary = f"Wrote the weekly report from parts by {' and '.join(part['to'] for part in parts)}."
    hand_in(task, summary, "report.md", "\n".join(["# Weekly report\n", *sections]))


def delegate(task, agent, subject):
    """How one part stands. The key makes this the same message on every turn, so bob needs no memory."""
    key = f"{task['id']}-{agent}"
    try:
        sent = postbell("send", agent, subject, "--expect", "part.md", "--no-notify", "--idempotency-key", key)
    except Refused as refusal:
        raise CannotDo(f"I could not ask {agent} for a part. {refusal}") from None
    deliveries = postbell("show", sent["id"])["deliveries"]
    return next((delivery for delivery in deliveries if not delivery["reassigned_to"]), deliveries[-1])


if __name__ == "__main__":
    take_turn(work)
