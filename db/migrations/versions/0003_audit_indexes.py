"""Intervals beside their values and in the views, and indexes for searching the log."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

VIEWED = "lv_edv_ml lv_esv_ml lv_ef_percent lv_mass_g rv_edv_ml rv_esv_ml rv_ef_percent"
BATCH = 1000


def upgrade() -> None:
    _add_intervals()
    _add_mentions()
    op.create_index("ix_events_kind", "events", ["kind", "id"])
    op.create_index("ix_events_actor", "events", ["actor", "id"])
    op.create_index("ix_events_at", "events", ["at"])
    _widen_views()


def _add_intervals() -> None:
    for name in ("low", "high"):
        op.add_column("measurements", sa.Column(name, sa.Double()))
    documents = sa.table("documents", sa.column("prediction_id"), sa.column("result", sa.JSON()))
    stored = sa.select(documents.c.prediction_id, documents.c.result["intervals"])
    update = sa.text(
        "UPDATE measurements SET low = :low, high = :high WHERE prediction_id = :id AND key = :key"
    )
    for batch in op.get_bind().execute(stored).partitions(BATCH):
        if ends := [
            {"id": number, "key": key, "low": low, "high": high}
            for number, intervals in batch
            for key, (low, high) in (intervals or {}).items()
        ]:
            op.get_bind().execute(update, ends)


def _add_mentions() -> None:
    mentions = op.create_table(
        "mentions",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("event_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "event_id", name=op.f("pk_mentions")),
    )
    events = sa.table("events", *map(sa.column, ("id", "study_id")), sa.column("details", sa.JSON))
    lists = sa.select(events.c.id, events.c.details).where(events.c.study_id.is_(None))
    for batch in op.get_bind().execute(lists).partitions(BATCH):
        if rows := [
            {"job_id": job_id, "event_id": number}
            for number, details in batch
            for job_id in set(details.get("shown", ()))
        ]:
            op.get_bind().execute(sa.insert(mentions), rows)


def _widen_views() -> None:
    """Columns are added at the end, so PostgreSQL keeps the grants and the views that use these."""

    def value(key: str, column: str, name: str) -> str:
        own = f"prediction_id = p.id AND key = '{key}'"
        return f"(SELECT {column} FROM measurements WHERE {own}) AS {name}"

    values = [value(key, "value", key) for key in VIEWED.split()]
    values += [value(key, end, f"{key}_{end}") for key in VIEWED.split() for end in ("low", "high")]
    views = {
        "v_predictions": f"""
            SELECT p.id, p.study_id, s.study_uid, s.patient_id, s.accession, s.study_date, j.status,
                p.revision, p.corrects, p.label, p.refusal_code, p.review_state, p.model,
                p.software, p.scanner, p.turnaround_s, p.created_at, {", ".join(values)},
                (SELECT min(created_at) FROM jobs WHERE study_id = s.id) AS received_at, s.erased
            FROM predictions p JOIN jobs j ON j.id = p.id JOIN studies s ON s.id = p.study_id
        """,
        "v_measurements": """
            SELECT m.prediction_id, p.study_id, p.is_current, m.key, m.value, m.low, m.high
            FROM measurements m JOIN predictions p ON p.id = m.prediction_id
        """,
    }
    for name, query in views.items():
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
        else:
            op.execute(f"DROP VIEW {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
