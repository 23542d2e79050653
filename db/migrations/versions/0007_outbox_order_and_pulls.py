"""The order of the outbox, and studies that are fetched from a source."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "deliveries", sa.Column("priority", sa.Integer(), nullable=False, server_default="1")
    )
    op.execute(
        """
        UPDATE deliveries SET priority = (
            SELECT j.priority FROM outputs o JOIN jobs j ON j.id = o.job_id
            WHERE o.id = deliveries.output_id
        ) WHERE state = 'pending'
        """
    )
    leased = sa.text("leased_until IS NOT NULL")
    op.create_index(
        "ix_deliveries_leased",
        "deliveries",
        ["leased_until"],
        sqlite_where=leased,
        postgresql_where=leased,
    )
    op.create_table(
        "pulls",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text()),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("contents", sa.Text()),
        sa.Column("touched_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_pulls")),
    )
    op.create_index("ix_pulls_study_uid", "pulls", ["study_uid"])
