"""Erasing mail that commit 514fa2b stored, and backing up and restoring what is left."""

import gzip
import sqlite3
import zipfile
from contextlib import closing

from postbell.compose.backups import back_up
from postbell.compose.home import Home
from postbell.wire.erasure import ERASED
from tests.compose.populate import MADE_AT
from tests.compose.test_upgraded_gates import KEPT, OLD, lay_out
from tests.harness import files_holding

WORDS = ("Row 17 is a duplicate", "You missed the cellar", "41 boxes")


def test_mail_of_the_first_release_is_erased_and_its_store_still_verifies_and_restores(
    make_hub, new_store, command, tmp_path
):
    store = lay_out(tmp_path / "old", OLD.home) / "postbell.db"
    store.write_bytes(gzip.decompress((KEPT / "postbell.db.gz").read_bytes()))
    with closing(sqlite3.connect(store)) as written, written:
        written.execute("UPDATE bridges SET location = ?", [str(lay_out(tmp_path / "shared", OLD.shared))])
        ((anchor,),) = written.execute("SELECT seq || ':' || hash FROM audit_events ORDER BY seq DESC LIMIT 1")
    assert all(files_holding(store, words) for words in WORDS)

    old = make_hub(home=store.parent, now=MADE_AT + 60)
    erased = old.owner.erase(OLD.reopened, "It was private")
    assert old.owner.audit.verify(anchor).ok
    assert [path for words in WORDS for path in files_holding(old.home, words) if path not in erased.backups] == []
    assert erased.backups == [str(path) for path in (old.home / "backups").iterdir()] != []

    old.stop()
    home = Home.open(old.home)
    back_up(home, home.database(), tmp_path / "after.zip")
    with zipfile.ZipFile(tmp_path / "after.zip") as backup:
        assert not any(words.encode() in backup.read(name) for name in backup.namelist() for words in WORDS)
    url = new_store()
    assert command("restore", tmp_path / "after.zip", database=url).code == 0
    owner = make_hub(database=url, now=MADE_AT + 120).owner
    assert owner.show(OLD.reopened).subject == ERASED
    assert owner.erase(OLD.review, "And this").purged and owner.audit.verify(anchor).ok
