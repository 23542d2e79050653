"""What tells the images of a C-MOVE from those that are pushed meanwhile."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("patient", "mover", "first_sender"):
        op.add_column("pulls", sa.Column(name, sa.Text()))
