"""Identities, moved results, dismissals, API tokens, and the id that pairs a data folder."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table, column in (
        ("studies", sa.Column("identities", sa.JSON())),
        ("documents", sa.Column("identity", sa.JSON())),
        ("documents", sa.Column("slices", sa.JSON())),
        ("predictions", sa.Column("moved_to", sa.Integer())),
        ("predictions", sa.Column("moved_at", sa.DateTime())),
        (
            "reviews",
            sa.Column("dismissal", sa.Boolean(), nullable=False, server_default=sa.false()),
        ),
        ("deliveries", sa.Column("misses", sa.Integer(), nullable=False, server_default="0")),
    ):
        op.add_column(table, column)
    op.create_index("ix_predictions_moved_to", "predictions", ["moved_to"])
    op.create_index("ix_instances_sha256", "instances", ["sha256"])
    op.create_table(
        "api_tokens",
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["user"], ["users.name"], name=op.f("fk_api_tokens_user")),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_api_tokens")),
    )
    installation = op.create_table(
        "installation",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("data_dir", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_installation")),
    )
    op.bulk_insert(installation, [{"id": secrets.token_hex(16)}])
