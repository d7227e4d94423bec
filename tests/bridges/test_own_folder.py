"""A person works through their own folder alone: they ask, are asked, and decide."""

import pytest

from postbell.bridges import replies
from postbell.wire.errors import Invalid


@pytest.fixture
def hers(make_rig, disk):
    return own_folder(make_rig, disk)


def own_folder(make_rig, place):
    rig = make_rig(place)
    rig.owner.members.add("maria", kind="human")
    return rig.add(person="maria")


def drop(rig, path, text):
    rig.place.write(path, text)
    rig.settle()


def state(rig, id):
    return rig.owner.show(id).deliveries[0].state


def files(rig, member):
    folder = f"{member}/postbell/files"
    return [rig.place.read(f"{folder}/{name}") for name in rig.place.names(folder)]


def approval(rig):
    draft = rig.owner.send("li", "Draft the post").id
    publish = rig.owner.send("li", "Publish the post", after=[draft], approve="maria").id
    rig.li.done(draft, "Drafted.", attachments=[rig.li.attach("draft.md", b"Dear all").id])
    rig.poll()
    return publish, rig.mail("maria")[0].id


def test_she_asks_is_asked_answers_and_gets_the_result_with_its_file(make_rig, place):
    rig = own_folder(make_rig, place)
    rig.owner.send("li", "Somebody else's secret")
    drop(rig, "li/Poster.txt", "Make a poster.")
    task = rig.mail("li")[1]
    (event,) = rig.events("folder")
    assert (task.sender, event.member, event.detail["file"]) == ("maria", "maria", "li/Poster.txt")

    question = rig.li.block(task.id, "Which colour?").question
    rig.poll()
    assert "Which colour?" in place.read(f"maria/postbell/{question}.md")
    drop(rig, "maria/reply.txt", f"Blue. Re: {question}")
    assert (state(rig, task.id), state(rig, question)) == ("pending", "cancelled")

    rig.li.done(task.id, "It is blue.", attachments=[rig.li.attach("poster.txt", b"BLUE").id])
    rig.settle()
    rig.settle()
    assert ("It is blue." in place.read(f"li/postbell/{task.id}.md"), files(rig, "li")) == (True, ["BLUE"])
    assert ("secret" in place.read("li/POSTBELL.md"), len(rig.mail("li"))) == (False, 3)


@pytest.mark.parametrize(
    ("words", "request_is", "starts"),
    [("Approved.", "done", True), ("No: too long.", "failed", False), ("Approved, but shorten it.", "pending", False)],
)
def test_she_opens_the_draft_and_only_a_plain_yes_starts_the_work(hers, words, request_is, starts):
    publish, request = approval(hers)
    assert (files(hers, "maria"), "Drafted." in hers.place.read(f"maria/postbell/{request}.md")) == (["Dear all"], True)
    drop(hers, "maria/reply.txt", f"{words} Re: {request}")
    assert (state(hers, request), state(hers, publish) == "pending") == (request_is, starts)
    told = [f"About your reply to {request}"] if request_is == "pending" else []
    assert hers.subjects("maria")[1:] == told


def test_an_old_yes_does_not_grant_what_is_asked_again(hers):
    request = hers.li.send("maria", "May I?").id
    drop(hers, "maria/yes.txt", f"Yes. Re: {request}")
    assert state(hers, request) == "done"
    hers.place.write("maria/late.txt", f"Approved. Re: {request}")
    hers.poll()
    hers.hub.advance(1)
    hers.li.reopen(request, reason="It has changed.")
    hers.place.rename("maria/yes.txt", "maria/old.txt")
    hers.settle()
    assert (state(hers, request), "asked again" in hers.mail("maria")[-1].body) == ("pending", True)


@pytest.mark.parametrize(("words", "becomes"), [("Accepted.", "done"), ("Send back: add a title.", "pending")])
def test_she_reviews(hers, words, becomes):
    task = hers.owner.send("li", "Draft the post", review=["maria"]).id
    hers.li.done(task, "Drafted.")
    drop(hers, "maria/review.txt", f"Re: {hers.mail('maria')[0].id}\n\n{words}")
    assert state(hers, task) == becomes


def test_she_cannot_decide_for_another_and_hears_of_a_wrong_id(hers):
    request = hers.li.send("owner", "May I?").id
    drop(hers, "owner/a.txt", f"Approved. Re: {request}")
    drop(hers, "maria/b.txt", "Approved. Re: abcd2345")
    drop(hers, "li/Payments.txt", "Re: payments\nPlease check them.")
    assert (state(hers, request), hers.subjects("li")) == ("pending", ["Payments"])
    assert hers.subjects("maria") == ["Not sent: owner/a.txt", "Not sent: maria/b.txt"]


def test_removing_her_removes_her_folders_bridge(hers):
    hers.owner.members.remove("maria")
    assert hers.owner.bridges.list().items == []


def test_a_folder_that_is_nobodys_decides_nothing_and_cannot_be_an_agents(make_rig, disk):
    rig = make_rig(disk)
    with pytest.raises(Invalid, match="only to a person"):
        rig.add(person="li")
    request = rig.add().li.send("owner", "May I?").id
    drop(rig, "owner/yes.txt", f"Approved. Re: {request}")
    assert state(rig, request) == "pending"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("Hi Li,\n\n**Approved.** The second part is great.\nMaria\nRe: abcd2345", "yes"),
        ("Subject: Re: ABCD2345\nyes, go ahead. Thanks!\n> If you do not", "yes"),
        ("Not approved. Re: abcd2345", "no"),
        ("Re: abcd2345\nAnswer: the blue one", "answer"),
        ("Re: abcd2345 Approve: Publish the post\nLet me think.", None),
        ("Yes, I will look tomorrow. Re: abcd2345", None),
        ("Approved. Only after Monday. Re: abcd2345", None),
        ("Approved? Re: abcd2345", None),
        ("No problem. Re: abcd2345", None),
    ],
)
def test_only_plain_words_decide(text, says):
    assert (replies.named_ids("reply.txt", text), replies.says(text, "abcd2345")) == (["abcd2345"], says)


def test_an_erased_files_copy_is_removed_and_other_files_stay(make_rig, place):
    rig = own_folder(make_rig, place)
    erased, _ = (
        rig.owner.send("maria", "Read", attachments=[rig.owner.attach("keys.tar.gz", content).id]).id
        for content in (b"hunter2", b"harmless")
    )
    rig.settle()
    place.write("maria/postbell/files/mine-abcdefgh.txt", "Her own")
    assert len(files(rig, "maria")) == 3
    rig.owner.erase(erased, "A password")
    rig.settle()
    assert sorted(files(rig, "maria")) == ["Her own", "harmless"]
