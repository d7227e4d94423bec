from postbell.hub.upkeep import recovery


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
