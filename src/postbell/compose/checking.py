"""Verifying a team's audit and attachments, and rebuilding a backup in a scratch file in order to do so."""

import hashlib
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from postbell.compose import archive
from postbell.compose.home import Home
from postbell.compose.progress import Meter, Tally
from postbell.hub.audit.verification import Check
from postbell.hub.core.capabilities import THE_HUB
from postbell.hub.core.operation import Act
from postbell.store import schema, transfer
from postbell.store.sqlite import SQLite
from postbell.store.transaction import Transaction
from postbell.wire.audit import Verification
from postbell.wire.errors import Conflict

log = logging.getLogger("postbell")


@dataclass(frozen=True)
class Checker:
    home: Home
    key: bytes
    meter: Meter
    accept_flaws: bool
    remedy: str = "Nothing was changed. Use an earlier backup"

    def act(self, tx: Transaction) -> Act:
        return Act(tx, round(time.time(), 6), THE_HUB, self.home.settings, self.key)

    def verify(self, store: transfer.Tables, anchor: str | None = None) -> Verification:
        check = Check(anchor)
        with self.meter("Verifying the audit") as advance:
            while not (state := check.state()).finished:
                advance(state.done, state.total or None)
                with store.step() as tx:
                    check.step(self.act(tx))
        if state.flaws:
            self.object_to(f"The audit does not verify. {state.flaws[0].reason}", "audit_flawed")
        for name in self._damaged_attachments(store):
            self.object_to(f"The attachment {name!r} does not match its checksum.", "damaged_attachment")
        return state

    def _damaged_attachments(self, store: transfer.Tables) -> list[str]:
        blobs = schema.tables_at(schema.revisions()[-1])["blobs"]
        with self.meter("Verifying attachments") as advance:
            rows = Tally(advance, store.count(blobs)).of(store.rows(blobs))
            damaged = [digest for digest, content in rows if hashlib.sha256(content).hexdigest() != digest]
        holding = "SELECT name FROM attachments WHERE coalesce(pieces, sha256) LIKE :digest"
        with store.step() as tx:
            return [*dict.fromkeys(name for digest in damaged for name in tx.column(holding, digest=f"%{digest}%"))]

    def object_to(self, flaw: str, code: str) -> None:
        if not self.accept_flaws:
            raise Conflict(f"{flaw} {self.remedy}, or add --accept-flaws to go on regardless.", code)
        log.warning("%s", flaw)


def rebuild(backup: archive.Reader, path: Path, meter: Meter) -> SQLite:
    path.touch(0o600)
    draft, manifest = SQLite(path), backup.manifest
    schema.upgrade(draft, to=manifest.schema)
    with transfer.drafting(draft) as store, meter("Reading the backup") as advance:
        tally = Tally(advance, sum(contents.rows for contents in manifest.tables.values()))
        for table in schema.tables_at(manifest.schema).values():
            store.load(table, tally.of(backup.rows(table)))
    schema.upgrade(draft)
    return draft
