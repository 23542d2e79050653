"""An index for searching by the day of receipt."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_index("ix_jobs_created", "jobs", ["created_at", "study_id"])
