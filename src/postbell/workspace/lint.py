"""Checks on a workspace's files, and the changes that mend what they find. No hub is needed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from postbell.wire.errors import Invalid, NotFound
from postbell.workspace import blocks, edits, phrasing, rewording
from postbell.workspace.config import VENDOR_RUNTIMES, AgentConfig, config_file, load_agent
from postbell.workspace.injection import CAPS, OPENCLAW_FILES, guess_runtime, injected
from postbell.workspace.prose import Sentence, sentences
from postbell.workspace.quoting import REMOVED, TOKEN

_INSTRUCTIONS = re.compile(
    r"(agents?|claude|gemini|soul|identity|user|tools|rules|instructions|current|session.*|.*heartbeat.*|boot.*|start.*)"
    r"(\.local|\.override)?\.md",
    re.IGNORECASE,
)
_STARTUP_FILE = re.compile(r"(boot|boot.sequence|start.?up|session.start)\.md", re.IGNORECASE)
_NOT_WRITTEN_BY_HAND = {".git", ".hg", ".venv", "venv", "node_modules", "__pycache__"}
_CHARS_PER_TOKEN = 4
_TOKENS_PER_CALL = 40


class Finding(Struct, frozen=True):
    """`file` is relative to the folder that was checked, and `line` counts from 1."""

    file: str
    line: int
    rule: str
    message: str


class Flaw(NamedTuple):
    """A finding within one text. Putting `mend` in place of the text from `start` to `end` removes it."""

    rule: str
    message: str
    start: int
    end: int = 0
    mend: str | None = None


class Linter:
    """`folder` is a workspace, or an agent's folder. A runtime that is not given is worked out from the files."""

    def __init__(self, folder: Path, runtime: str | None = None, named_from: Path | None = None) -> None:
        if not folder.is_dir():
            raise NotFound(f"{folder} is not a folder. Name a workspace: the folder that holds AGENTS.md.")
        self._named_from = (named_from or folder).resolve()
        self._agent = _agent_at(folder.resolve())
        self._workspace = (self._agent.workspace if self._agent else folder).resolve()
        runtime = runtime or (self._agent.main.runtime if self._agent else None)
        # A command may wrap any runtime, so its name says nothing about what is injected.
        self.runtime = runtime if runtime in VENDOR_RUNTIMES else guess_runtime(self._workspace)
        self._injected = injected(self._workspace, self.runtime)
        names = OPENCLAW_FILES if self.runtime == "openclaw" else self._injected
        self._names = {Path(name).stem.lower(): name for name in names if name not in ("BOOTSTRAP.md", "CURRENT.md")}
        self._texts = {name: edits.text_or_empty(self._workspace / name) for name in self._injected}
        self._mention = phrasing.file_pattern(self._names.values())

    def findings(self) -> list[Finding]:
        found = [*self._oversized(), *self._goal()]
        for path in self.files():
            try:
                text = edits.read(path).text
            except Invalid as error:
                if self._instructs(path):
                    found.append(Finding(self.name(path), 1, "unreadable", error.detail))
                continue
            line, counted = 1, 0
            for flaw in self._flaws(path, text):
                line, counted = line + _line_ends(text[counted : flaw.start]), flaw.start
                found.append(Finding(self.name(path), line, flaw.rule, flaw.message))
        return found

    def has_instructions(self) -> bool:
        return any(map(self._instructs, self.files()))

    def mended(self, path: Path, text: str) -> str:
        pieces, kept = [], 0
        for flaw in self._flaws(path, text):
            if flaw.mend is not None and flaw.start >= kept:
                pieces += [text[kept : flaw.start], flaw.mend]
                kept = flaw.end
        return TOKEN.sub(REMOVED, "".join(pieces) + text[kept:])

    def files(self) -> Iterator[Path]:
        """Each file once, however many links lead to it. Only instructions are followed through a link."""
        seen = set()
        for parent, folders, names in os.walk(self._workspace):
            folders[:] = sorted(set(folders) - _NOT_WRITTEN_BY_HAND)
            for path in (Path(parent, name) for name in sorted(names)):
                real = os.path.realpath(path)
                if real not in seen and (self._instructs(path) or not path.is_symlink()):
                    seen.add(real)
                    yield path

    def name(self, path: Path) -> str:
        return os.fsencode(os.path.relpath(path, self._named_from)).decode(errors="replace")

    def _instructs(self, path: Path) -> bool:
        name = str(path.relative_to(self._workspace))
        at_top = path.parent == self._workspace and _INSTRUCTIONS.fullmatch(name)
        return bool(at_top) or name in self._injected or path.name.lower() == "heartbeat.md"

    def _flaws(self, path: Path, text: str) -> list[Flaw]:
        advice = "A Postbell token is in this file. Remove it, and end its session with `postbell session revoke`."
        flaws = [Flaw("token", advice, token.start()) for token in TOKEN.finditer(text)] if "pb_" in text else []
        if self._instructs(path):
            advice = "This marker is not part of Postbell's block, so nothing near it is refreshed. Delete it."
            flaws += [Flaw("stray-marker", advice, start) for start in blocks.stray_markers(text)]
            start, end = blocks.find_block(text) or (0, 0)
            for sentence in sentences(text):
                if not start <= sentence.start < end:
                    flaws += self._rereads(path, sentence)
                    flaws += _heartbeat_acts(sentence, heartbeat="heartbeat" in path.name.lower())
        return sorted(flaws, key=lambda flaw: flaw.start)

    def _rereads(self, path: Path, sentence: Sentence) -> Iterator[Flaw]:
        if not self._names:
            return
        for found in phrasing.rereads(sentence, self._mention, startup=bool(_STARTUP_FILE.fullmatch(path.name))):
            names = list(dict.fromkeys(self._names[Path(name).stem.lower()] for name in found.files))
            tokens = sum(len(self._texts.get(name, "")) // _CHARS_PER_TOKEN + _TOKENS_PER_CALL for name in names)
            listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
            message = (
                f"Startup re-reads {listed}, which {self.runtime} already injects: "
                f"about {tokens} tokens wasted per start. Remove this step."
            )
            mend = rewording.without_reread(sentence, found.start, self._mention, listed)
            yield Flaw("startup-reread", message, found.start, *(mend or ()))

    def _oversized(self) -> Iterator[Finding]:
        if (caps := CAPS.get(self.runtime)) is None:
            return
        total = 0
        for name, text in self._texts.items():
            if caps.unit == "bytes":
                text = text.encode(errors="replace").decode("latin-1")
            cap = caps.special.get(name, caps.each)
            room = min(cap, max(caps.total - total, 0))
            total += min(len(text), cap)
            if len(text) > room:
                limit = f"{cap:,} of it" if room == cap else f"{caps.total:,} in all, which leaves {room:,} for it"
                message = (
                    f"{name} has {len(text):,} {caps.unit}, and {self.runtime} injects at most {limit}. "
                    "Move the detail to a file that is read when needed."
                )
                yield Finding(self.name(self._workspace / name), 1 + _line_ends(text[:room]), "size-cap", message)

    def _goal(self) -> Iterator[Finding]:
        if not (self._agent and self._agent.heartbeat and (path := config_file(self._agent.folder))):
            return
        text = edits.read(path).text
        key = re.search(r"(?im)^[ \t]*goal\b", text)
        for sentence in sentences(self._agent.heartbeat.goal or ""):
            for flaw in _heartbeat_acts(sentence, heartbeat=True):
                yield Finding(self.name(path), 1 + _line_ends(text[: key.start() if key else 0]), *flaw[:2])


def linters(folder: Path, runtime: str | None = None) -> list[Linter]:
    """One for the folder, and one for each agent's folder in it."""
    agents = [entry for entry in sorted(folder.glob("[!.]*")) if config_file(entry)]
    return [Linter(place, runtime, named_from=folder) for place in (folder, *agents)]


def lint(folder: Path, runtime: str | None = None) -> list[Finding]:
    found = dict.fromkeys(finding for linter in linters(folder, runtime) for finding in linter.findings())
    return sorted(found, key=lambda finding: (finding.file, finding.line))


def _agent_at(folder: Path) -> AgentConfig | None:
    for place in (folder, folder.parent):
        try:
            config = load_agent(place)
        except Invalid:
            continue
        if place == folder or config.workspace.resolve() == folder:
            return config if config.workspace.is_dir() else None
    return None


def _heartbeat_acts(sentence: Sentence, *, heartbeat: bool) -> Iterator[Flaw]:
    if (start := phrasing.acts_on_mail(sentence, heartbeat=heartbeat)) is None:
        return
    message = (
        "This tells a heartbeat to act on mail or mark it done, which only a main session can do. "
        "Tell it to look and report."
    )
    yield Flaw("heartbeat-acts", message, start, *(rewording.without_act(sentence, start) or ()))


def _line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
