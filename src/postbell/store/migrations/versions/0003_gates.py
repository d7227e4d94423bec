"""Gates, and what the hub needs in order to tell a person."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _gate_columns()
    _gates()
    _reviews()
    _notifications()
    _keep_watch()
    _end_sign_ins()
    op.add_column("attachments", sa.Column("pieces", sa.String()))
    _rests()
    _stops()
    _pools_and_schedules()
    _chats()
    _dismissals()
    _people()
    _erasing()
    op.add_column("members", sa.Column("public", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("messages", sa.Column("context", sa.String()))
    _index_around_history()


def _index_around_history() -> None:
    for name, columns, condition in (
        ("deliveries_failed", ["state", "seq"], "state = 'failed' AND NOT dismissed"),
        ("runs_cost", ["lead"], "cost_usd > 0"),
        ("jobs_cost", ["message"], "cost_usd > 0"),
        ("sessions_open", ["created_at", "id"], "ended_at IS NULL"),
    ):
        where = sa.text(condition)
        op.create_index(name, name.partition("_")[0], columns, sqlite_where=where, postgresql_where=where)


def _stops() -> None:
    op.add_column("runs", sa.Column("stopping", sa.String()))
    op.add_column("runs", sa.Column("shown", sa.String(), nullable=False, server_default="[]"))
    _strikes()


def _gate_columns() -> None:
    op.add_column("deliveries", sa.Column("started", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("deliveries", sa.Column("due_given", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("deliveries", sa.Column("held_by", sa.String(), nullable=False, server_default="[]"))
    op.add_column("deliveries", sa.Column("block_note", sa.String()))
    op.add_column("deliveries", sa.Column("about", sa.String()))
    op.add_column("deliveries", sa.Column("redirects", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("claims", sa.Column("since", BIG, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("since", BIG, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("for_a_person", sa.Boolean(), nullable=False, server_default=sa.false()))
    where = sa.text("about IS NOT NULL")
    op.create_index("deliveries_about", "deliveries", ["about"], sqlite_where=where, postgresql_where=where)
    op.create_index("attachment_uses_message", "attachment_uses", ["seq"])
    op.execute(
        "UPDATE deliveries SET started = TRUE WHERE kind = 'task' "
        "AND (claimed_at IS NOT NULL OR (state = 'blocked' AND waiting_on = '[]'))"
    )
    op.execute("UPDATE deliveries SET due_given = TRUE WHERE kind = 'task' AND abs(due - starts_at - 86400) > 1")
    op.execute("UPDATE deliveries SET lease_secs = 604800, lease_until = updated_at + 604800 WHERE lease_secs > 604800")
    op.execute(
        "UPDATE deliveries SET block_note = (SELECT n.id FROM messages task, messages n "
        "WHERE task.seq = deliveries.seq AND n.thread = task.thread AND n.reply_to = task.id "
        "AND n.sender = deliveries.recipient AND n.source LIKE 'block %' ORDER BY n.seq DESC LIMIT 1) "
        "WHERE state = 'blocked'"
    )
    # An unread note about a block that has ended must not come to trouble anyone.
    op.execute(
        "UPDATE deliveries SET escalation = 2, escalate_at = NULL WHERE closed_at IS NULL AND kind = 'note' "
        "AND seq IN (SELECT seq FROM messages WHERE source LIKE 'block %') "
        "AND message NOT IN (SELECT block_note FROM deliveries WHERE block_note IS NOT NULL)"
    )


def _gates() -> None:
    """The first sweep settles them, and so holds what a failure had released and nobody has started."""
    op.drop_table("dependencies")
    table = op.create_table(
        "gates",
        sa.Column("seq", BIG, primary_key=True, autoincrement=False),
        sa.Column("recipient", sa.String(), primary_key=True),
        sa.Column("target", sa.String(), primary_key=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("unsettled", sa.Boolean(), nullable=False),
        sa.Column("person", sa.String()),
        sa.Column("waived_by", sa.String()),
        sa.Column("waived_reason", sa.String()),
    )
    op.create_index("gates_target", "gates", ["target"])
    where = sa.text("unsettled")
    op.create_index("gates_unsettled", "gates", ["seq"], sqlite_where=where, postgresql_where=where)
    rows = []
    for task in _rows("SELECT seq, sender, after FROM messages WHERE after <> '[]'"):
        rows += [_gate(task.seq, "", target, task.sender, active=True) for target in json.loads(task.after)]
    unfinished = "SELECT d.*, m.after FROM deliveries d JOIN messages m USING (seq) WHERE d.closed_at IS NULL"
    for task in _rows(unfinished):
        blocks = "SELECT detail FROM audit_events WHERE message_seq = :seq AND action = 'block' AND recipient = :to"
        waiting = json.loads(task.waiting_on)
        events = _rows(blocks, seq=task.seq, to=task.recipient)
        earlier = [target for event in events for target in json.loads(event.detail).get("on", ())]
        for target in {*waiting, *earlier} - {*json.loads(task.after)}:
            rows.append(_gate(task.seq, task.recipient, target, task.recipient, active=target in waiting))
    op.bulk_insert(table, rows)
    op.execute("UPDATE gates SET unsettled = TRUE WHERE seq IN (SELECT seq FROM deliveries WHERE closed_at IS NULL)")


def _gate(seq: int, recipient: str, target: str, named_by: str, *, active: bool) -> dict[str, Any]:
    parts = _rows(
        "SELECT d.state, d.sender, d.recipient, d.reassigned_to FROM messages m JOIN deliveries d USING (seq) "
        "WHERE m.id = :id UNION ALL SELECT status, member, member, NULL FROM jobs WHERE id = :id",
        id=target,
    )
    states = {part.state for part in parts if part.reassigned_to is None}
    lost = states & {"failed", "cancelled", "died"}
    admin = _rows("SELECT 1 FROM members WHERE name = :name AND admin", name=named_by)
    return {
        "seq": seq,
        "recipient": recipient,
        "target": target,
        "kind": "on" if recipient else "after",
        "outcome": "broken" if lost else "open" if states - {"done", "completed"} else "met",
        "active": active,
        "shared": bool(admin) or any(named_by in (part.sender, part.recipient) for part in parts),
        "unsettled": False,
    }


def _rows(sql: str, **params: Any) -> list[Any]:
    return [*op.get_bind().execute(sa.text(sql), params)]


def _reviews() -> None:
    op.add_column("deliveries", sa.Column("in_review", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("deliveries", sa.Column("verdict", sa.String()))
    op.add_column("deliveries", sa.Column("change", sa.String()))
    op.create_table(
        "reviewers",
        sa.Column("seq", BIG, primary_key=True, autoincrement=False),
        sa.Column("names", sa.String(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("send_backs", "conflicts")),
    )
    op.create_table(
        "submissions",
        sa.Column("seq", BIG, primary_key=True, autoincrement=False),
        sa.Column("recipient", sa.String(), primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("session", "opened_by")),
        sa.Column("run", sa.String()),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("remaining", "accepted", "diff")),
    )
    where = sa.text("run IS NOT NULL")
    op.create_index("submissions_run", "submissions", ["run"], sqlite_where=where, postgresql_where=where)
    op.create_table(
        "reviews",
        sa.Column("seq", BIG, primary_key=True, autoincrement=False),
        sa.Column("task", BIG, nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        *(sa.Column(name, sa.String()) for name in ("change", "landing", "held")),
    )


def _keep_watch() -> None:
    op.add_column("reports", sa.Column("rearmed_at", sa.Float(), nullable=True))
    op.create_table(
        "scheduled",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("recipient", sa.String(), nullable=False),
        sa.Column("schedule", sa.String(), nullable=False),
        sa.Column("times", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("seq", "recipient"),
    )
    op.create_index("scheduled_newest", "scheduled", ["schedule", "recipient", "seq"])
    op.execute(
        "UPDATE agents SET heartbeat_stopped = NULL, tick_at = tick_planned_at "
        "WHERE heartbeat_stopped LIKE 'its last % ticks failed'"
    )
    # A token that a run opened ends with that run. Only the audit says which session opened which.
    opener = (
        "FROM audit_events e JOIN sessions opener ON opener.id = e.session WHERE e.at = sessions.created_at "
        "AND e.detail LIKE '%\"' || sessions.id || '\"%' AND opener.run LIKE 'run-%'"
    )
    op.execute(f"UPDATE sessions SET run = (SELECT max(opener.run) {opener}) WHERE run IS NULL AND ended_at IS NULL")
    op.execute(
        "UPDATE sessions SET expires_at = created_at "
        "WHERE ended_at IS NULL AND run IN (SELECT id FROM runs WHERE ended_at IS NOT NULL)"
    )


def _notifications() -> None:
    op.add_column("outbox", sa.Column("rank", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("outbox", sa.Column("unquoted", sa.String()))
    op.add_column("outbox", sa.Column("others", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("outbox", sa.Column("refusals", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("outbox", sa.Column("unsettled", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE outbox SET rank = 0 WHERE target IS NULL AND channel NOT LIKE 'chat %'")
    op.create_index("outbox_lane", "outbox", ["channel", "rank", "created_at"])
    op.create_table(
        "channels",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("person", sa.String()),
        sa.Column("scheme", sa.String(), nullable=False),
        sa.Column("sealed", sa.String(), nullable=False),
        sa.Column("added_at", sa.Float(), nullable=False),
    )
    op.create_table(
        "outages",
        sa.Column("channel", sa.String(), primary_key=True),
        sa.Column("target", sa.String(), primary_key=True),
        sa.Column("since", sa.Float(), nullable=False),
        sa.Column("error", sa.String(), nullable=False),
    )
    op.create_table(
        "bursts",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("told", sa.Integer(), nullable=False),
        sa.Column("told_at", sa.Float(), nullable=False),
    )


def _end_sign_ins() -> None:
    """Their cookies held a whole token, which any server on the same host may have received."""
    op.execute(
        "UPDATE sessions SET expires_at = created_at WHERE ended_at IS NULL AND EXISTS (SELECT 1 FROM audit_events e "
        "WHERE e.action = 'login' AND e.at = sessions.created_at AND e.detail LIKE '%' || sessions.id || '%')"
    )


def _rests() -> None:
    op.add_column("agents", sa.Column("rests", sa.String(), nullable=False, server_default="[]"))
    op.add_column("agents", sa.Column("resting_until", sa.Float()))
    op.add_column("runs", sa.Column("trouble", sa.String()))
    op.add_column("runs", sa.Column("fallback", sa.Integer(), nullable=False, server_default="0"))


def _strikes() -> None:
    op.add_column("agents", sa.Column("struck", sa.String(), nullable=False, server_default="[]"))
    op.add_column("deliveries", sa.Column("strikes", sa.Integer(), nullable=False, server_default="0"))
    for table, name in (("agents", "on_trial"), ("messages", "once")):
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for table, names in {"runs": "lead moved", "deliveries": "setback aside", "members": "description"}.items():
        for name in names.split():
            op.add_column(table, sa.Column(name, sa.String()))


def _pools_and_schedules() -> None:
    op.create_table(
        "pools",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("members", sa.String(), nullable=False),
        sa.Column("runner", sa.String()),
    )
    op.add_column("deliveries", sa.Column("pool", sa.String()))
    op.add_column("schedules", sa.Column("options", sa.String(), nullable=False, server_default="{}"))
    op.add_column("schedules", sa.Column("paused", sa.Boolean(), nullable=False, server_default=sa.false()))


def _dismissals() -> None:
    """A failure had been dismissed if the note that told of it was closed."""
    op.add_column("bridges", sa.Column("person", sa.String()))
    op.add_column("deliveries", sa.Column("dismissed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE deliveries SET dismissed = TRUE WHERE state = 'failed' AND message NOT IN (SELECT told.reply_to "
        "FROM deliveries n JOIN messages told ON told.seq = n.seq WHERE n.closed_at IS NULL "
        "AND told.reply_to IS NOT NULL AND told.subject LIKE 'Failed: %')"
    )


def _chats() -> None:
    for name in ("page", "post"):
        op.add_column("outbox", sa.Column(name, sa.String()))
    op.create_table(
        "bots",
        sa.Column("service", sa.String(), primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("name", "sealed")),
    )
    op.create_table(
        "chat_codes",
        sa.Column("code_hash", sa.String(), primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("person", "maker")),
        sa.Column("expires_at", sa.Float(), nullable=False),
    )
    op.create_table(
        "chat_links",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("service", "account")),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("person", "channel", "session", "maker")),
    )
    op.create_table(
        "chat_posts",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("channel", "ref")),
        sa.Column("thread", sa.String()),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("message", "person")),
        sa.Column("asked", sa.Boolean(), nullable=False),
        sa.Column("offers", sa.String(), nullable=False),
        sa.Column("awaits", sa.String()),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("shown", BIG, nullable=False),
    )
    asked = sa.text("asked")
    op.create_index("chat_posts_asked", "chat_posts", ["message"], sqlite_where=asked, postgresql_where=asked)
    op.create_index("chat_posts_thread", "chat_posts", ["thread"])


def _erasing() -> None:
    """An erasure may rewrite an event's detail, and nothing else of it."""
    op.create_index("attachments_blob", "attachments", ["sha256"])
    cut = sa.text("pieces IS NOT NULL")
    op.create_index("attachments_cut", "attachments", ["id"], sqlite_where=cut, postgresql_where=cut)
    kept = "seq at action member session session_kind opened_by message message_seq recipient seals hash"
    old, new = (", ".join(f"{row}.{column}" for column in kept.split()) for row in ("OLD", "NEW"))
    erases = """NEW.detail LIKE '%"erased"%'"""
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP TRIGGER IF EXISTS audit_no_update")
        op.execute(
            f"CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit_events WHEN NOT ({erases} AND ({old}) IS ({new})) "
            "BEGIN SELECT RAISE(ABORT, 'The audit is append-only'); END"
        )
        return
    op.execute(
        "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"IF TG_OP = 'UPDATE' THEN IF {erases} AND ({old}) IS NOT DISTINCT FROM ({new}) THEN RETURN NEW; END IF; "
        "END IF; RAISE EXCEPTION 'The audit is append-only'; END $$"
    )
    op.execute("DROP TRIGGER IF EXISTS audit_append_only ON audit_events")
    for name, when, each in (("append_only", "UPDATE OR DELETE", "ROW"), ("no_truncate", "TRUNCATE", "STATEMENT")):
        op.execute(
            f"CREATE TRIGGER audit_{name} BEFORE {when} ON audit_events FOR EACH {each} EXECUTE FUNCTION audit_refuse()"
        )


def _people() -> None:
    op.add_column("members", sa.Column("auditor", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("members", sa.Column("removed_at", sa.Float()))
    op.add_column("sessions", sa.Column("parent", sa.String()))
    where = sa.text("parent IS NOT NULL")
    op.create_index("sessions_parent", "sessions", ["parent"], sqlite_where=where, postgresql_where=where)
    op.add_column("runs", sa.Column("runtime", sa.String()))
    op.add_column("runs", sa.Column("model", sa.String()))
    op.add_column("agents", sa.Column("models", sa.String()))
