"""Bridges, and what they remember of files and entries."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "bridges",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("location", sa.String(), nullable=False),
        sa.Column("place", sa.String(), nullable=False),
        sa.Column("members", sa.String()),
        sa.Column("poll_secs", sa.Float(), nullable=False),
        sa.Column("settle_secs", sa.Float(), nullable=False),
        sa.Column("dates", sa.String()),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("revision", sa.String(), nullable=False),
        sa.Column("cursor", sa.String()),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("problem", sa.String()),
        sa.Column("remedy", sa.String()),
    )
    op.create_table(
        "bridge_files",
        sa.Column("place", sa.String(), primary_key=True),
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("problems", sa.String()),
    )
    op.create_table(
        "bridge_entries",
        sa.Column("place", sa.String(), primary_key=True),
        sa.Column("file", sa.String(), primary_key=True),
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("traits", sa.String(), nullable=False),
        sa.Column("modified", sa.String(), nullable=False),
        sa.Column("marks", sa.Integer(), nullable=False),
        sa.Column("message", sa.String()),
        sa.Column("gone", sa.Boolean(), nullable=False),
    )
    op.create_index("bridge_entries_key", "bridge_entries", ["place", "key"])
    for name, table, columns, where in (
        ("bridge_files_problems", "bridge_files", ["place", "key"], "problems IS NOT NULL"),
        ("bridge_entries_message", "bridge_entries", ["message"], "message IS NOT NULL"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
