"""One rank for each reason, a severity within it, and names that are searched by any part."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from db.queue.studies import search_form
from db.results.severity import severity

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("severity", sa.Integer(), nullable=False, server_default="0"))
    turn: list[str | sa.TextClause] = [
        sa.text("attention DESC"),
        sa.text("severity DESC"),
        "study_id",
    ]
    op.create_index("ix_jobs_turn", "jobs", turn)
    op.execute(
        "UPDATE jobs SET attention = CASE WHEN attention >= 24 THEN 26 ELSE 23 END "
        "WHERE attention BETWEEN 22 AND 27 AND status != 'failed'"
    )
    connection = op.get_bind()

    values: dict[int, dict[str, float]] = defaultdict(dict)
    waiting = (
        "SELECT id, key, value FROM measurements JOIN jobs ON id = prediction_id "
        "WHERE attention > 0"
    )
    for number, key, value in connection.execute(sa.text(waiting)):
        values[number][key] = value
    if jobs := [{"id": number, "new": severity(own)} for number, own in values.items()]:
        connection.execute(sa.text("UPDATE jobs SET severity = :new WHERE id = :id"), jobs)

    names = connection.execute(sa.text("SELECT id, patient_name FROM studies"))
    if studies := [{"id": number, "new": search_form(name)} for number, name in names]:
        connection.execute(sa.text("UPDATE studies SET search_name = :new WHERE id = :id"), studies)
