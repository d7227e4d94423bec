"""Wrote the store in 0002/. It runs on the code of commit 514fa2b, and on no later one:

mkdir old && git archive 514fa2b | tar -x -C old
(cd old && PYTHONPATH=src:. python ../tests/compose/earlier/write_0002.py)
"""

import gzip
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from postbell.store import schema
from postbell.wire.bridges import AddBridge
from tests.compose.populate import MADE_AT
from tests.harness import ThreadHub, eventually
from tests.server.console.visitor import Visitor

KEPT = Path(__file__).with_name("0002")
SHARED = Path("/tmp/postbell-shared")


def unfinished_work(hub):
    owner, li, bob, ann = hub.owner, hub.agent("li"), hub.agent("bob"), hub.human("ann")
    reopened = owner.send("li", "Count the stock").id
    li.progress(reopened, "Row 17 is a duplicate")
    li.done(reopened, "41 boxes", attachments=[li.attach("stock.csv", "boxes\n41\n").id])
    owner.reopen(reopened, reason="You missed the cellar")
    li.claim(reopened)

    review = owner.send("bob", "Review").id
    released = owner.send("li", "Deploy", after=[review]).id
    bob.fail(review, "The tests are red")

    blocked, part = owner.send("li", "Report").id, li.send("bob", "Figures").id
    li.block(blocked, "It is with bob", on=[part])
    li.block(question := owner.send("li", "Translate").id, "Into which language?")

    refused, request = owner.send("li", "Pay the invoice").id, li.send("ann", "May I pay?").id
    li.block(refused, "Waiting for ann", on=[request])
    ann.fail(request, "It is a fake")

    private = bob.send("ann", "Your salary").id
    owner.bridges.add(AddBridge(kind="folder", location=str(SHARED), poll_seconds=0.05, settle_seconds=0))
    eventually((SHARED / "ann/postbell" / f"{private}.md").exists)
    ids = {
        "reopened": reopened,
        "review": review,
        "released": released,
        "blocked": blocked,
        "part": part,
        "question": question,
    }
    return ids | {"refused": refused, "request": request, "private": private, "cookie": Visitor(hub).sign_in().token}


if __name__ == "__main__":
    assert schema.revisions()[-1] == "0002"
    SHARED.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        hub = ThreadHub(Path(scratch) / "home", now=MADE_AT).start()
        try:
            facts = {"format": 1, **unfinished_work(hub), "anchor": hub.owner.audit.verify().anchor}
        finally:
            hub.stop()
        KEPT.mkdir(exist_ok=True)
        with closing(sqlite3.connect(hub.home / "postbell.db")) as store:
            store.execute("VACUUM")
        (KEPT / "postbell.db.gz").write_bytes(gzip.compress((hub.home / "postbell.db").read_bytes(), mtime=0))
        facts["home"] = {
            path.name: path.read_text() for path in hub.home.glob("*") if path.suffix in (".key", ".token")
        }
    facts["shared"] = {str(path.relative_to(SHARED)): path.read_text() for path in SHARED.rglob("*") if path.is_file()}
    shutil.rmtree(SHARED)
    (KEPT / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
