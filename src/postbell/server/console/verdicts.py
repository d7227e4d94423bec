"""Two separate verdicts on an agent: whether it is alive, and whether it gets work done."""

from typing import Literal, NamedTuple

from postbell.hub.overview_team import Card


class Verdict(NamedTuple):
    word: str
    tone: Literal["bad", "warn", "busy", "good", "plain"]


def alive(card: Card) -> Verdict:
    agent = card.agent
    if agent.breaker:
        return Verdict("Paused", "warn") if agent.breaker == "paused" else Verdict("Breaker open", "bad")
    if agent.problem:
        return Verdict("Cannot start", "bad")
    if agent.seat:
        return Verdict("Running" if agent.seat.startswith("run-") else "Connected", "good")
    if agent.reachable:
        return Verdict("Ready", "good")
    return Verdict("Unreachable", "bad" if agent.backlog else "plain")


def work(card: Card) -> Verdict:
    agent = card.agent
    if card.stuck:
        return Verdict("Stuck", "bad")
    if card.claims:
        return Verdict("Working", "busy")
    if not agent.backlog:
        return Verdict("Idle", "plain")
    rung, answered = agent.last_ring_at, agent.last_answer_at
    if rung and not agent.seat and (answered is None or answered < rung):
        return Verdict("No answer", "warn")
    return Verdict("Waiting", "plain")


def worst_first(cards: list[Card]) -> list[Card]:
    """Trouble leads. The rest stay in order of name, so that cards do not jump about as work comes and goes."""
    return sorted(cards, key=lambda card: "bad" not in (alive(card).tone, work(card).tone))
