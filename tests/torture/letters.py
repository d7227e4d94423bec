"""The messages and plans that clients send."""

from datetime import UTC, datetime, timedelta

from tests.torture.cast import AGENTS, PEOPLE, POOL

_REVIEWERS = [*AGENTS * 2, *PEOPLE, POOL, "harvey"]


def letter(dice, gossip, member):
    """Only a task that starts a thread has gates or reviewers, so its thread says what a review or request is about."""

    def pick(topic):
        return gossip.pick(dice, (topic, member))

    to = [*dict.fromkeys(gossip.recipient(dice) for _ in range(dice.choice([1, 1, 1, 1, 2])))]
    extras = [
        {"kind": "note"},
        {"priority": "urgent"},
        {"reply_to": pick("to")},
        *[{"after": [pick("from")]}] * 3,
        {"after_end": [pick("from")]},
        {"approve": dice.choice(PEOPLE)},
        {"after": [pick("from")], "approve": dice.choice(PEOPLE)},
        *[{"review": dice.sample(_REVIEWERS, dice.choice([1, 1, 2]))}] * 2,
        {"after": [pick("from")], "review": [dice.choice(_REVIEWERS)]},
        {"part_of": pick("goal")},
        {"once": True},
        {"at": (datetime.now(UTC) + timedelta(seconds=1)).isoformat()},
        {"attachments": [pick("file")]},
    ]
    return {"to": to, "body": "Count the words."} | dice.choice([*extras, *[{}] * 8])


def plan(dice, gossip, mark):
    """Some are dry runs, and some have a last task that is refused when the others have been stored."""
    tasks = []
    for number in range(dice.randint(2, 4)):
        task = {"key": f"t{number}", "subject": f"{mark}t{number}", "to": gossip.recipient(dice)}
        earlier = [dice.choice(tasks)["key"]] if tasks else []
        extras = [{}, {"after": earlier}, {"after": earlier}, {"after_end": earlier}]
        tasks.append(task | dice.choice([*extras, {"review": [dice.choice(_REVIEWERS)]}, {"approve": PEOPLE[0]}]))
    if dice.random() < 0.3:
        tasks[-1] |= {"to": "nobody", "after": [tasks[0]["key"]], "after_end": []}
    return {"tasks": tasks, "dry_run": dice.random() < 0.15, "to": dice.choice([[], [gossip.recipient(dice)]])}


def verdict(dice):
    return {"verdict": dice.choice(["accept", "accept", "send_back"])}
