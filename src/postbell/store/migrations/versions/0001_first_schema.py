"""Members, mail, the audit, runs, jobs and alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE search USING fts5(words, tokenize=ascii, detail=none, columnsize=0)")
        for verb in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{verb.lower()} BEFORE {verb} ON audit_events "
                "BEGIN SELECT RAISE(ABORT, 'The audit is append-only'); END"
            )
        # Fixed statistics, so that a question about open mail never walks a member's whole history.
        op.execute("ANALYZE sqlite_master")
        op.execute(
            "INSERT INTO sqlite_stat1 VALUES ('deliveries', 'deliveries_received', '1000000 100 1'), "
            "('deliveries', 'deliveries_inbox', '10000 10 5 1')"
        )
    else:
        op.execute("CREATE TABLE search (seq bigint PRIMARY KEY, words tsvector NOT NULL)")
        op.execute("CREATE INDEX search_words ON search USING gin (words)")
        op.execute(
            "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE EXCEPTION ''The audit is append-only''; END'"
        )
        op.execute(
            "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_events "
            "EXECUTE FUNCTION audit_refuse()"
        )


def _index(name: str, table: str, columns: list[str], *, where: str | None = None, unique: bool = False) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _create_tables() -> None:
    op.create_table(
        "agents",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("runner", sa.String(), nullable=True),
        sa.Column("spec", sa.String(), nullable=True),
        sa.Column("startable", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.String(), nullable=True),
        sa.Column("breaker", sa.String(), nullable=True),
        sa.Column("breaker_reason", sa.String(), nullable=True),
        sa.Column("counted_from", sa.Float(), nullable=False),
        sa.Column("idle_runs", sa.Integer(), nullable=False),
        sa.Column("last_ring_at", sa.Float(), nullable=True),
        sa.Column("last_answer_at", sa.Float(), nullable=True),
        sa.Column("tick_at", sa.Float(), nullable=True),
        sa.Column("tick_planned_at", sa.Float(), nullable=True),
        sa.Column("ticks", sa.Integer(), nullable=False),
        sa.Column("failed_ticks", sa.Integer(), nullable=False),
        sa.Column("heartbeat_stopped", sa.String(), nullable=True),
        sa.Column("heartbeat_state", sa.String(), nullable=True),
        sa.Column("last_tick_at", sa.Float(), nullable=True),
        sa.Column("last_tick", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    _index("agents_runner", "agents", ["runner"])
    op.create_table(
        "alerts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("remedy", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=True),
        sa.Column("message", sa.String(), nullable=True),
        sa.Column("person", sa.String(), nullable=True),
        sa.Column("raised_at", sa.Float(), nullable=False),
        sa.Column("notices", sa.Integer(), nullable=False),
        sa.Column("remind_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("alerts_newest", "alerts", ["raised_at", "id"])
    _index("alerts_open", "alerts", ["cause"], where="ended_at IS NULL", unique=True)
    _index("alerts_remind", "alerts", ["remind_at"], where="remind_at IS NOT NULL")
    op.create_table(
        "attachment_uses",
        sa.Column("attachment", sa.String(), nullable=False),
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("attachment", "seq"),
    )
    op.create_table(
        "attachments",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "audit_events",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("session", sa.String(), nullable=True),
        sa.Column("session_kind", sa.String(), nullable=True),
        sa.Column("opened_by", sa.String(), nullable=True),
        sa.Column("message", sa.String(), nullable=True),
        sa.Column("message_seq", BIG, autoincrement=False, nullable=True),
        sa.Column("recipient", sa.String(), nullable=True),
        sa.Column("detail", sa.String(), nullable=False),
        sa.Column("seals", sa.String(), nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    _index("audit_action", "audit_events", ["action", "seq"])
    _index("audit_kind", "audit_events", ["session_kind", "action", "seq"])
    _index("audit_member", "audit_events", ["member", "action", "seq"])
    _index("audit_message", "audit_events", ["message_seq", "seq"], where="message_seq IS NOT NULL")
    _index("audit_time", "audit_events", ["at"])
    op.create_table(
        "blobs",
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "claims",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("session", sa.String(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("seq", "session"),
    )
    op.create_table(
        "deliveries",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("recipient", sa.String(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.Column("sender", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("starts_at", sa.Float(), nullable=False),
        sa.Column("due", sa.Float(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.Float(), nullable=False),
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("progress", sa.String(), nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("waiting_on", sa.String(), nullable=False),
        sa.Column("summary", sa.String(), nullable=True),
        sa.Column("attachments", sa.String(), nullable=False),
        sa.Column("closed_at", sa.Float(), nullable=True),
        sa.Column("closed_by", sa.String(), nullable=True),
        sa.Column("closed_session", sa.String(), nullable=True),
        sa.Column("closed_session_kind", sa.String(), nullable=True),
        sa.Column("closed_opened_by", sa.String(), nullable=True),
        sa.Column("reassigned_to", sa.String(), nullable=True),
        sa.Column("lease_secs", sa.Float(), nullable=True),
        sa.Column("lease_until", sa.Float(), nullable=True),
        sa.Column("estimate_at", sa.Float(), nullable=True),
        sa.Column("claimed_at", sa.Float(), nullable=True),
        sa.Column("ring_at", sa.Float(), nullable=True),
        sa.Column("rings", sa.Integer(), nullable=False),
        sa.Column("rung_at", sa.Float(), nullable=True),
        sa.Column("nudged", sa.Boolean(), nullable=False),
        sa.Column("escalate_at", sa.Float(), nullable=True),
        sa.Column("escalation", sa.Integer(), nullable=False),
        sa.Column("warning", sa.String(), nullable=True),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("seq", "recipient"),
    )
    _index("deliveries_claimed", "deliveries", ["recipient", "lease_until"], where="lease_until IS NOT NULL")
    _index("deliveries_closed", "deliveries", ["closed_at"], where="closed_at IS NOT NULL")
    _index("deliveries_delegated", "deliveries", ["sender", "seq"], where="closed_at IS NULL")
    _index("deliveries_escalate", "deliveries", ["escalate_at"], where="escalate_at IS NOT NULL")
    _index("deliveries_inbox", "deliveries", ["recipient", "rank", "seq"], where="closed_at IS NULL")
    _index("deliveries_received", "deliveries", ["recipient", "seq"])
    _index("deliveries_ring", "deliveries", ["recipient", "ring_at"], where="ring_at IS NOT NULL")
    _index("deliveries_state", "deliveries", ["state", "seq"])
    op.create_table(
        "dependencies",
        sa.Column("target", sa.String(), nullable=False),
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("recipient", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("target", "seq", "recipient"),
    )
    _index("dependencies_waiter", "dependencies", ["seq", "recipient"])
    op.create_table(
        "facts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "hubs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("started_at", sa.Float(), nullable=False),
        sa.Column("seen_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("session", sa.String(), nullable=False),
        sa.Column("job_session", sa.String(), nullable=False),
        sa.Column("summary", sa.String(), nullable=False),
        sa.Column("command", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=True),
        sa.Column("host", sa.String(), nullable=True),
        sa.Column("message", sa.String(), nullable=True),
        sa.Column("channel", sa.String(), nullable=True),
        sa.Column("target", sa.String(), nullable=True),
        sa.Column("retry_of", sa.String(), nullable=True),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("presumed_dead", sa.Boolean(), nullable=False),
        sa.Column("stalled", sa.Boolean(), nullable=False),
        sa.Column("stall_announced", sa.Boolean(), nullable=False),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("progress", sa.String(), nullable=True),
        sa.Column("started_at", sa.Float(), nullable=False),
        sa.Column("seen_at", sa.Float(), nullable=False),
        sa.Column("lease_until", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.Column("duration_secs", sa.Float(), nullable=True),
        sa.Column("pid", sa.Integer(), nullable=True),
        sa.Column("exit_code", sa.Integer(), nullable=True),
        sa.Column("note", sa.String(), nullable=True),
        sa.Column("output_at", sa.Float(), nullable=True),
        sa.Column("rss_bytes", BIG, autoincrement=False, nullable=True),
        sa.Column("memory_available_bytes", BIG, autoincrement=False, nullable=True),
        sa.Column("input_tokens", BIG, autoincrement=False, nullable=False),
        sa.Column("output_tokens", BIG, autoincrement=False, nullable=False),
        sa.Column("cost_usd", sa.Float(), nullable=True),
        sa.Column("result", sa.String(), nullable=True),
        sa.Column("summary_state", sa.String(), nullable=True),
        sa.Column("summary_text", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("jobs_member", "jobs", ["member", "started_at"])
    _index("jobs_newest", "jobs", ["started_at", "id"])
    _index("jobs_running", "jobs", ["member", "lease_until"], where="lease_until IS NOT NULL")
    op.create_table(
        "logins",
        sa.Column("code_hash", sa.String(), nullable=False),
        sa.Column("session", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("code_hash"),
    )
    op.create_table(
        "members",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("steward", sa.String(), nullable=True),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("depth_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "messages",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("sender", sa.String(), nullable=False),
        sa.Column("origin", sa.String(), nullable=True),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("preview", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("starts_at", sa.Float(), nullable=False),
        sa.Column("due", sa.Float(), nullable=False),
        sa.Column("thread", sa.String(), nullable=False),
        sa.Column("reply_to", sa.String(), nullable=True),
        sa.Column("after", sa.String(), nullable=False),
        sa.Column("expect", sa.String(), nullable=False),
        sa.Column("attachments", sa.String(), nullable=False),
        sa.Column("notify", sa.Boolean(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    _index("messages_id", "messages", ["id"], unique=True)
    _index("messages_replies", "messages", ["thread", "seq"], where="reply_to IS NOT NULL")
    _index("messages_sender", "messages", ["sender", "seq"])
    _index("messages_source", "messages", ["source"], where="source IS NOT NULL", unique=True)
    op.create_table(
        "outbox",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("channel", sa.String(), nullable=False),
        sa.Column("target", sa.String(), nullable=True),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("about", sa.String(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("next_at", sa.Float(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("outbox_next", "outbox", ["next_at"])
    op.create_table(
        "outputs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("updated_at", sa.Float(), nullable=False),
        sa.Column("last_text", sa.String(), nullable=True),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("outputs_age", "outputs", ["updated_at"])
    op.create_table(
        "refusals",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("count", BIG, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    _index("refusals_event", "refusals", ["seq"])
    op.create_table(
        "replays",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("request", sa.String(), nullable=False),
        sa.Column("answer", sa.String(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    _index("replays_age", "replays", ["created_at"])
    op.create_table(
        "reports",
        sa.Column("seq", BIG, autoincrement=False, nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.Float(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    _index("reports_key", "reports", ["member", "key", "seq"])
    op.create_table(
        "runners",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("present_until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("messages", sa.String(), nullable=False),
        sa.Column("queued_at", sa.Float(), nullable=False),
        sa.Column("started_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.Column("runner", sa.String(), nullable=True),
        sa.Column("session", sa.String(), nullable=True),
        sa.Column("lease_until", sa.Float(), nullable=True),
        sa.Column("deadline", sa.Float(), nullable=True),
        sa.Column("pid", sa.Integer(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("exit_code", sa.Integer(), nullable=True),
        sa.Column("note", sa.String(), nullable=True),
        sa.Column("input_tokens", BIG, autoincrement=False, nullable=False),
        sa.Column("output_tokens", BIG, autoincrement=False, nullable=False),
        sa.Column("cost_usd", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("runs_agent", "runs", ["agent", "queued_at"])
    _index("runs_budget", "runs", ["agent", "started_at"])
    _index("runs_newest", "runs", ["queued_at", "id"])
    _index("runs_open", "runs", ["agent", "kind", "state"], where="ended_at IS NULL", unique=True)
    _index("runs_started", "runs", ["started_at"])
    op.create_table(
        "schedules",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("sender", sa.String(), nullable=False),
        sa.Column("cron", sa.String(), nullable=False),
        sa.Column("timezone", sa.String(), nullable=False),
        sa.Column("recipients", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("priority", sa.String(), nullable=False),
        sa.Column("next_at", sa.Float(), nullable=False),
        sa.Column("last_message", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("schedules_next", "schedules", ["next_at"])
    op.create_table(
        "sessions",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("token_hash", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("opened_by", sa.String(), nullable=False),
        sa.Column("run", sa.String(), nullable=True),
        sa.Column("scope", sa.String(), nullable=True),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("expires_at", sa.Float(), nullable=True),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("sessions_live", "sessions", ["expires_at"], where="ended_at IS NULL")
    _index("sessions_member", "sessions", ["member", "created_at"])
    _index("sessions_newest", "sessions", ["created_at", "id"])
    _index("sessions_token", "sessions", ["token_hash"], unique=True)
    op.create_table(
        "waits",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("session", sa.String(), nullable=False),
        sa.Column("hub", sa.String(), nullable=False),
        sa.Column("until", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    _index("waits_member", "waits", ["member"])
