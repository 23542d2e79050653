"""Accounts that a directory vouches for."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for column in (
        sa.Column("in_directory", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("directory_id", sa.Text()),
        sa.Column("full_name", sa.Text()),
        sa.Column("confirmed_at", sa.DateTime()),
        sa.Column("asked_at", sa.DateTime()),
    ):
        op.add_column("users", column)
