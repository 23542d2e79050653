"""Agreement, corrections, refusals and turnaround, by month, scanner or model."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import mean, median
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.results.standing import NO_CINE
from db.states import ReviewState
from db.tables import MeasuredValue, Prediction, Review

GROUPINGS = ("month", "scanner", "model")


@dataclass
class _Tally:
    turnaround_s: list[float] = field(default_factory=list)
    refused: int = 0
    agreements: list[bool] = field(default_factory=list)
    corrected: int = 0
    ef_changes: list[float] = field(default_factory=list)

    def row(self) -> dict[str, Any]:
        studies = len(self.turnaround_s)
        return {
            "studies": studies,
            "refused_percent": round(100 * self.refused / studies, 1),
            "reviewed": len(self.agreements),
            "agreement_percent": round(100 * mean(self.agreements), 1) if self.agreements else None,
            "corrected": self.corrected,
            "mean_ef_correction": round(mean(self.ef_changes), 1) if self.ef_changes else None,
            "median_turnaround_s": round(median(self.turnaround_s), 1),
        }


def statistics(session: Session, by: str) -> list[dict[str, Any]]:
    """Each cardiac study counts once, under the machine's own result behind its current one.

    A reviewer agrees if the label they accepted is the one the machine gave before any correction.
    """
    ef = select(MeasuredValue.value).where(
        MeasuredValue.prediction_id == Prediction.id, MeasuredValue.key == "lv_ef_percent"
    )
    columns = [c for c in Prediction.__table__.columns if c.key not in ("selection", "software")]
    rows = {
        row.id: row for row in session.execute(select(*columns, ef.scalar_subquery().label("ef")))
    }
    chosen = select(Review.prediction_id, Review.label).order_by(Review.id)
    labels = {number: label for number, label in session.execute(chosen)}  # noqa: C416
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for final in rows.values():
        if not final.is_current or final.moved_to or final.refusal_code == NO_CINE:
            continue
        first = final
        while first.corrects:
            first = rows[first.corrects]
        keys = {
            "month": f"{first.created_at:%Y-%m}",
            "scanner": first.scanner,
            "model": first.model[:12],
        }
        tally = tallies[keys[by]]
        tally.turnaround_s.append(first.turnaround_s)
        tally.refused += first.refusal_code is not None
        if final.review_state != ReviewState.UNREVIEWED and first.label:
            accepted = final.review_state == ReviewState.ACCEPTED
            tally.agreements.append(accepted and (labels[final.id] or final.label) == first.label)
        if final is not first:
            tally.corrected += 1
            if final.ef is not None and first.ef is not None:
                tally.ef_changes.append(abs(final.ef - first.ef))
    return [{by: key, **tally.row()} for key, tally in sorted(tallies.items())]
