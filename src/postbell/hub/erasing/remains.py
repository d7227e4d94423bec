"""Erasing what the audit does not cover: alerts, notices, replays, output and the contents of files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from postbell.hub.core import chain, portions
from postbell.hub.core.operation import Act, to_json
from postbell.hub.core.views import names_in
from postbell.hub.erasing.quotes import Edit, blank, in_json
from postbell.hub.erasing.reach import Reach, mentioning
from postbell.hub.runs import heartbeats, outputs
from postbell.store.tables.alerts import AlertRow, NoticeRow
from postbell.store.tables.audit import FactRow
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import AttachmentRow, GateRow, ReportRow
from postbell.store.tables.members import ReplayRow
from postbell.store.tables.reviews import SubmissionRow
from postbell.store.tables.runs import AgentRow, OutputRow, RunRow
from postbell.wire.base import DAY

Change = tuple[Any, dict[str, Any]]
"""A row as it was read, and its new values."""

_UNPURGED = "unpurged"
_BLOB = "erased blob "
_OUTPUTS_PER_LOOK = 100
_CHARS_PER_UNIT = 5000


def edited(row: Any, columns: Iterable[str], edit: Edit) -> dict[str, str]:
    texts = {column: text for column in columns if (text := getattr(row, column))}
    return {column: new for column, text in texts.items() if (new := edit(text)) != text}


def steps(act: Act, reach: Reach) -> list[Callable[[Act], object]]:
    older = _replays(act, reach, reach.since - (DAY if reach.files else 0))
    return _in_steps(reach, (*_of_mail(act, reach), *_of_its_work(act, reach), *_of_other_work(act, reach), *older))


def steps_for_newcomers(act: Act, reach: Reach) -> list[Callable[[Act], object]]:
    """As `steps`, without the searches that grow with the store."""
    return _in_steps(reach, (*_of_mail(act, reach), *_of_its_work(act, reach), *_replays(act, reach, reach.since)))


def _in_steps(reach: Reach, changes: Iterable[Change]) -> list[Callable[[Act], object]]:
    found = [change for change in changes if change[1]]
    parts = portions.cut(found, lambda change: 2 + sum(map(len, change[1].values())) // _CHARS_PER_UNIT)
    silenced = portions.cut([*reach.jobs | reach.runs | reach.unheard], lambda _: portions.MOVE)
    return [
        *(partial(_store, changes=part) for part in parts if part),
        *(partial(_silence, ids=part) for part in silenced if part),
    ]


def _of_mail(act: Act, reach: Reach) -> Iterator[Change]:
    unquote, seqs = reach.quotes.without_quotes, [*reach.whole]
    ids = [*reach.whole.values(), *reach.quoting.values(), *reach.jobs]
    for alert in mentioning(act, AlertRow, "(text || cause)", ids, "raised_at >= :since", since=reach.since):
        yield alert, edited(alert, ("text", "remedy"), blank if alert.message in reach.whole.values() else unquote)
    gone = {*reach.whole.values(), *reach.jobs}
    for notice in act.tx.select(NoticeRow):
        named = {*re.findall(r"[\w-]+", f"{notice.about} {notice.title} {notice.post}")}
        # One that stands for a burst lists the others' subjects without their ids.
        tied = (notice.others and reach.root) or any(id in named or id in notice.body for id in ids)
        edit = blank if named & gone and not notice.others else unquote if tied else reach.quotes.without_secrets
        yield notice, edited(notice, ("title", "body", "unquoted"), edit) if tied or reach.root else {}
    for model, column in ((SubmissionRow, "diff"), (ReportRow, "text"), (GateRow, "waived_reason")):
        for row in act.tx.select(model, "WHERE seq IN :seqs", seqs=[*seqs, *reach.quoting]):
            yield row, edited(row, [column], blank if getattr(row, "seq", None) in reach.whole else unquote)


def _of_its_work(act: Act, reach: Reach) -> Iterator[Change]:
    for id in reach.jobs:
        job = act.tx.need(JobRow, id)
        yield job, edited(job, ("summary", "command", "progress", "note", "summary_text"), blank)
    for id in reach.runs:
        run = act.tx.need(RunRow, id)
        yield run, edited(run, ["note"], blank) | edited(run, ("cause", "stopping"), reach.quotes.without_quotes)


def _of_other_work(act: Act, reach: Reach) -> Iterator[Change]:
    quotes, ids = reach.quotes, [*reach.whole.values(), *reach.quoting.values()]

    def unquote(text: str) -> str:
        return quotes.without_quotes(text) if any(id in text for id in ids) else quotes.without_secrets(text)

    if reach.root is None:
        return
    # Any run may have printed an inbox, or what its conversation remembers.
    for run in act.tx.select(RunRow, "WHERE started_at >= :since AND note IS NOT NULL", since=reach.since - DAY):
        yield run, {} if run.id in reach.runs else edited(run, ["note"], unquote)
    for agent in act.tx.select(AgentRow):
        yield agent, edited(agent, ("breaker_reason", "heartbeat_stopped", "last_tick"), unquote)
        rests = msgspec.json.decode(agent.rests)
        kept = [rest | {"cause": unquote(rest["cause"])} for rest in rests]
        yield agent, {} if kept == rests else {"rests": to_json(kept)}
        yield agent, edited(agent, ["heartbeat_state"], lambda state: heartbeats.reworded(state, unquote) or "")
    recent = act.tx.column("SELECT id FROM outputs WHERE updated_at >= :since", since=reach.since)
    for start in range(0, len(recent), _OUTPUTS_PER_LOOK):
        for output in act.tx.select(OutputRow, "WHERE id IN :ids", ids=recent[start : start + _OUTPUTS_PER_LOOK]):
            yield output, edited(output, ("text", "last_text"), unquote)


def _replays(act: Act, reach: Reach, since: float) -> Iterator[Change]:
    """The rows stay, or a client that repeats its request would send the text again."""
    erased = {*reach.whole.values(), *reach.jobs, *reach.files}
    when = {"since": since, "until": reach.until}
    ids = [*erased, *reach.quoting.values()]
    for replay in mentioning(act, ReplayRow, "answer", ids, "created_at BETWEEN :since AND :until", **when):
        with suppress(msgspec.DecodeError):
            answer = msgspec.json.decode(replay.answer)
            if (new := in_json(answer, reach.quotes.without_quotes, erased)) != answer:
                yield replay, {"answer": to_json(new)}


def _store(act: Act, *, changes: Sequence[Change]) -> None:
    """A text that has changed since it was read is left for the second look."""
    for row, values in changes:
        shape = row.shape
        key = {name: getattr(row, name) for name in shape.keys}
        for column, new in values.items():
            sql = f"UPDATE {shape.table} SET {column} = :new {shape.by_key} AND {column} = :old"
            act.tx.execute(sql, new=new, old=getattr(row, column), **key)
    note_erasure(act)


def _silence(act: Act, *, ids: Sequence[str]) -> None:
    for id in ids:
        outputs.erase(act, id)
    note_erasure(act)


def drop_file(act: Act, file: AttachmentRow) -> None:
    """Its content is too much for this transaction, and is left to `drop_a_blob`."""
    act.tx.delete(file)
    for sha256 in names_in(file.pieces) if file.pieces else [file.sha256]:
        act.tx.put(FactRow, _BLOB + sha256, value="")


def drop_a_blob(act: Act) -> bool:
    """False if none was waiting. One that another file is made of stays."""
    if (fact := act.tx.first(FactRow, "WHERE name LIKE :any", any=f"{_BLOB}%")) is None:
        return False
    act.tx.delete(fact)
    sha256 = fact.name.removeprefix(_BLOB)
    act.tx.execute(
        "DELETE FROM blobs WHERE sha256 = :sha256 AND NOT EXISTS (SELECT 1 FROM attachments WHERE sha256 = :sha256) "
        "AND NOT EXISTS (SELECT 1 FROM attachments WHERE pieces IS NOT NULL AND pieces LIKE :within)",
        sha256=sha256,
        within=f"%{sha256}%",
    )
    return True


def note_erasure(act: Act) -> None:
    """The store's files need purging, even if this hub stops before it has done so."""
    act.tx.put(FactRow, _UNPURGED, value=f"{act.now} {chain.head(act.tx)[0]}")


def unpurged(act: Act) -> str | None:
    fact = act.tx.get(FactRow, _UNPURGED)
    return fact.value if fact else None


def note_purge(act: Act, covered: str) -> None:
    act.tx.execute("DELETE FROM facts WHERE name = :name AND value = :covered", name=_UNPURGED, covered=covered)
