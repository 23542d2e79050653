"""A reviewer's own impression, and their score of each segment's motion."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("reviews", sa.Column("impression", sa.Text()))
    op.add_column("reviews", sa.Column("wall_motion", sa.JSON()))
