"""The backup file, which is a stored format: a ZIP that holds

manifest.json       format, schema revision, the audit's anchor, and each table's columns and row count
tables/NAME.jsonl   a JSON array per row; bytes are base64, and a boolean may be 0 or 1
home/…              audit.key, postbell.toml and agents/NAME/agent.toml
"""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import LargeBinary, Table

from postbell import __version__
from postbell.compose import drafts
from postbell.files import replacing, sync_folder
from postbell.store import schema
from postbell.store.transfer import Row
from postbell.wire.errors import Conflict, Invalid, NotFound

FORMAT = 1

_MANIFEST = "manifest.json"
_HOME_FILE = re.compile(r"home/(audit\.key|postbell\.toml|agents/[^./\0][^/\0]*/agent\.toml)")
_CHUNK_BYTES = 1 << 20
_MAX_ITEM_BYTES = 64 << 20
"""Of one row or file. The largest, a 25 MiB attachment in base64, is half of this."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, msgspec.MsgspecError, EOFError, LookupError, RuntimeError, ValueError)


class Contents(Struct):
    columns: list[str]
    rows: int


class Manifest(Struct):
    format: int
    version: str
    schema: str
    taken_at: datetime
    anchor: str
    tables: dict[str, Contents]


class _Heading(Struct):
    """What every format's manifest has."""

    format: int
    version: str


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._tables: dict[str, Contents] = {}

    def add_table(self, table: Table, rows: Iterable[Row]) -> None:
        encode, count = msgspec.json.Encoder().encode, 0
        entry: Any = self._archive.open(f"tables/{table.name}.jsonl", "w", force_zip64=True)
        with io.BufferedWriter(entry, _CHUNK_BYTES) as lines:
            for row in rows:
                lines.write(encode(row) + b"\n")
                count += 1
        self._tables[str(table.name)] = Contents([str(column.name) for column in table.columns], count)

    def add_home_file(self, name: str, content: bytes) -> None:
        self._archive.writestr(f"home/{name}", content)

    def finish(self, revision: str, taken_at: datetime, anchor: str) -> Manifest:
        manifest = Manifest(FORMAT, __version__, revision, taken_at, anchor, self._tables)
        self._archive.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        return manifest


@contextmanager
def creating(path: Path, check: Callable[[Path], None]) -> Iterator[Writer]:
    """The file appears whole and checked or not at all, and is 0600 from its first byte."""
    try:
        with drafts.folder_in(path.parent) as folder:
            with (
                replacing(draft := folder / "backup.zip", private=True) as file,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                yield Writer(archive)
            check(draft)
            draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise Invalid(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that you can write to and that has room.",
            "backup_failed",
        ) from None


def anchor_of(path: Path) -> str | None:
    """Where a backup's audit ends. None for any other file."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(_MANIFEST) as entry:
            anchor = msgspec.json.decode(entry.read(_MAX_ITEM_BYTES), type=Manifest).anchor
    except (OSError, *_DAMAGE):
        return None
    return anchor if re.fullmatch(r"[0-9]{1,18}:\w+", anchor) else None


class Reader:
    """Whatever is wrong with the file comes out as a refusal. Damage to a table shows once its rows are read."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise NotFound(f"There is no file {path}. Name one that `postbell backup` wrote.", "no_backup")
        self._path, self._file = path, path.open("rb")
        try:
            with self._checked():
                self._archive = zipfile.ZipFile(self._file)
                self.manifest = self._read_manifest()
                found = filter(None, map(_HOME_FILE.fullmatch, self._archive.namelist()))
                self.home_files = {name[1]: self._read(name[0]) for name in found}
                self.audit_key = self.home_files.pop("audit.key").strip()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def rows(self, table: Table) -> Iterator[Row]:
        kinds = tuple(bytes | None if isinstance(column.type, LargeBinary) else Any for column in table.columns)
        decode, count = msgspec.json.Decoder(tuple.__class_getitem__(kinds)).decode, 0
        with self._checked(), self._archive.open(f"tables/{table.name}.jsonl") as entry:
            lines = io.BufferedReader(entry, _CHUNK_BYTES)  # type: ignore[type-var]
            while line := lines.readline(_MAX_ITEM_BYTES):
                yield decode(line)
                count += 1
            if count != self.manifest.tables[table.name].rows:
                raise ValueError(f"{table.name} has lost or gained rows")

    def _read_manifest(self) -> Manifest:
        heading = msgspec.json.decode(text := self._read(_MANIFEST), type=_Heading)
        manifest = msgspec.json.decode(text, type=Manifest) if heading.format <= FORMAT else None
        if manifest is None or manifest.schema not in schema.revisions():
            raise Conflict(
                f"{self._path} is from Postbell {heading.version}, whose format is newer than this one's "
                f"({__version__}). Upgrade Postbell, then restore it. Nothing was changed.",
                "backup_too_new",
            )
        expected = {name: table.columns.keys() for name, table in schema.tables_at(manifest.schema).items()}
        if {name: contents.columns for name, contents in manifest.tables.items()} != expected:
            raise ValueError(f"its tables are not those of schema {manifest.schema}")
        return manifest

    def _read(self, name: str) -> bytes:
        if self._archive.getinfo(name).file_size > _MAX_ITEM_BYTES:
            raise ValueError(f"{name} is too large")
        return self._archive.read(name)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (OSError, *_DAMAGE) as error:
            raise Invalid(
                f"{self._path} is damaged, cut short, or not a Postbell backup ({error}). Nothing was changed. "
                "Copy it again, or use another.",
                "bad_backup",
            ) from None
