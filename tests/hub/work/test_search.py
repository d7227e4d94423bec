import itertools
import random

from postbell.hub.core.paging import LAST_SEQ
from postbell.hub.mail import listing
from postbell.hub.upkeep import recovery
from postbell.store import fts5, tsvector


def found(client, text):
    return [item.id for item in client.search(text).items if item.kind == "task"]


def test_mail_is_found_by_a_prefix_a_number_its_id_a_file_or_its_summary(hub):
    li, bob = hub.agent("li"), hub.agent("bob")
    ledger = hub.owner.attach("march_ledger.xlsx", b"1").id
    task = hub.owner.send("li", "Reconciliation of INV2027040", "For Q3, at 9fe2c01ab.", attachments=[ledger]).id
    hub.owner.send("li", "Inventory for Q4", "3 shelves")
    li.done(task, "Two duplicates.", attachments=[li.attach("findings.csv", b"2").id])
    queries = ("reconcil", "2027040", "inv2027", "INV-2027040", "q3", "9fe2c", task.upper(), "march_ledger.xlsx")
    for text in (*queries, "duplic", "findings"):
        assert found(hub.owner, text) == found(li, text) == [task], text
        assert found(bob, text) == [], text
    assert found(hub.owner, "conciliation") == found(hub.owner, "inv2028") == []


def test_an_index_of_an_earlier_format_is_renewed_step_by_step(hub, monkeypatch):
    tasks = [hub.owner.send("owner", f"Pay INV202704{number}").id for number in range(3)]

    def age(act):
        act.tx.execute("DELETE FROM facts WHERE name LIKE :name", name="indexed%")
        for seq in act.tx.column("SELECT seq FROM messages"):
            act.tx.index(seq, "pay inv2027040")

    hub.do(age)
    monkeypatch.setattr(recovery, "_MESSAGES_PER_STEP", 2)
    hub.advance(1)
    assert found(hub.owner, "20270") == tasks[::-1]
    assert not hub.do(recovery.renew_index)


def test_every_way_of_searching_finds_the_same_newest_matches(hub, monkeypatch):
    for module, limits in (
        (fts5, {"_FEW_SPELLINGS": 3, "_MOST_SPELLINGS": 8, "_MOST_READ": 15, "_MORE_PER_MATCH": 1}),
        (
            tsvector,
            {"_FIRST_READ": 20, "_MOST_READ": 60, "_MORE_PER_MATCH": 1, "_MOST_COUNTED": 2, "_POSTINGS_PER_ROW": 2},
        ),
    ):
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)
    chance = random.Random(3)
    kinds = {"all": (1, 30), "half": (0.5, 6), "some": (0.2, 2), "rare": (0.05, 30), "été": (0.3, 12)}
    mail = {
        seq: [
            f"{start}{chance.randrange(spellings)}"
            for start, (share, spellings) in kinds.items()
            if chance.random() < share
        ]
        + [f"old{seq}"] * (seq < 50)
        + ["install"]
        for seq in range(1, 150)
    }
    terms = [*(f"{start}*" for start in (*kinds, "old", "none")), "half1", "install"]
    queries = [query for size in (1, 2) for query in itertools.combinations(terms, size)] + [
        ("all*", "install", "rare*")
    ]

    def has(words, term):
        return any(word.startswith(term[:-1]) if term.endswith("*") else word == term for word in words)

    def compare(act):
        for seq, words in mail.items():
            act.tx.index(seq, " ".join(words))
        for query, (before, limit) in itertools.product(queries, ((LAST_SEQ, 5), (120, 30), (21, 5))):
            matches = [seq for seq in reversed(mail) if seq < before and all(has(mail[seq], term) for term in query)]
            assert act.tx.search(query, before, limit) == matches[:limit], (query, before)
            assert sorted(act.tx.search_among(query, range(before if before in mail else 150))) == matches[::-1]

    hub.do(compare)


def test_a_search_within_a_state_follows_either_the_words_or_the_state_and_misses_nothing(hub, monkeypatch):
    for name, size in (("_FIRST_MATCHES", 2), ("_MATCHES_PER_STEP", 3), ("_CANDIDATES_PER_STEP", 2)):
        monkeypatch.setattr(listing, name, size)
    history = "SsSdddDDDsDDDSDDDDDSDDsssSsssDsssSss"  # Sweep or dust; a capital is cancelled.
    tasks = [hub.owner.send("owner", "Sweep" if letter in "sS" else "Dust").id for letter in history]
    for task, letter in zip(tasks, history, strict=True):
        if letter.isupper():
            hub.owner.cancel(task)
    for word, state, kind in (("sweep", "cancelled", "S"), ("sweep", "open", "s"), ("dust", "open", "d")):
        expected = [task for task, letter in zip(tasks, history, strict=True) if letter == kind][::-1]
        for limit in (2, 50):
            page = hub.http("GET", f"/v1/messages?q={word}&state={state}&limit={limit}").json
            assert [item["id"] for item in page["items"]] == expected[:limit]
            assert bool(page["next"]) == (len(expected) > limit)
