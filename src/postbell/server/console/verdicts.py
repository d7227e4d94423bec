"""Two separate verdicts on an agent: whether it is alive, and whether it gets work done."""

from typing import Literal, NamedTuple

from postbell.hub.overview.agent_pages import Card


class Verdict(NamedTuple):
    word: str
    tone: Literal["bad", "warn", "busy", "good", "plain"]


_ALIVE = {
    "paused": Verdict("Paused", "warn"),
    "breaker_open": Verdict("Breaker open", "bad"),
    "misconfigured": Verdict("Cannot start", "bad"),
    "resting": Verdict("Resting", "warn"),
    "signed_out": Verdict("Signed out", "bad"),
    "running": Verdict("Running", "good"),
    "connected": Verdict("Connected", "good"),
    "idle": Verdict("Ready", "good"),
}


def alive(card: Card) -> Verdict:
    if card.agent.condition == "unreachable":
        return Verdict("Unreachable", "bad" if card.agent.backlog else "plain")
    if card.agent.condition == "idle" and card.agent.heartbeat_stopped:
        return Verdict("Heartbeat stopped", "warn")
    return _ALIVE[card.agent.condition]


def work(card: Card) -> Verdict:
    agent = card.agent
    if card.stuck:
        return Verdict("Stuck", "bad")
    if card.claims:
        return Verdict("Working", "busy")
    if not agent.backlog:
        return Verdict("Idle", "plain")
    rung, answered = agent.last_ring_at, agent.last_answer_at
    if rung and not (agent.seat or agent.resting_until) and (answered is None or answered < rung):
        return Verdict("No answer", "warn")
    return Verdict("Waiting", "plain")


def worst_first(cards: list[Card]) -> list[Card]:
    """Trouble leads. The rest stay in order of name, so that cards do not jump about as work comes and goes."""
    return sorted(cards, key=lambda card: "bad" not in (alive(card).tone, work(card).tone))
