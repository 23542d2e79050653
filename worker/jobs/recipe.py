"""Everything that determines a prediction, gathered from SQL. Jobs and replays both follow it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from db.queue import outbox, studies
from db.queue.requests import Correct, request_of
from db.tables import Document, Job, Prediction
from dicom_io.exam import Reading
from pipeline.correct import Correction
from pipeline.stopwatch import Stopwatch
from pipeline.types import Exam, Result
from worker import steps
from worker.jobs.changes import Changes
from worker.jobs.lineage import Lineage, lineage_of
from worker.report import overlays
from worker.report.result import from_json
from worker.store import Store


@dataclass(frozen=True, kw_only=True)
class Recipe:
    inputs: list[str]
    only_series: list[str] | None = None
    lineage: Lineage = field(default_factory=Lineage)
    changes: Changes | None = None
    base: Result | None = None
    """The result whose contours `changes` apply to."""
    base_overlays: str | None = None
    base_series: list[Any] | None = None
    """Its notes on the whole study, of which `inputs` are only the stack."""

    model: str | None = None
    """The model that drew those contours, which therefore measures them again."""

    def read(self, store: Store) -> Reading:
        watch = Stopwatch()
        with watch.stage("verify"):
            paths = [store.intact_path(sha256) for sha256 in self.inputs]
        reading = steps.read(paths, self.only_series)
        exam = reading.exam
        if self.lineage.body and isinstance(exam, Exam):
            subject = replace(exam.subject, **self.lineage.body)  # type: ignore[arg-type]
            exam = replace(exam, subject=subject)
        reading = replace(reading, exam=exam, timings_s={**watch.seconds, **reading.timings_s})
        return steps.measured(reading, self.base) if self.base else reading

    def correction(self, reading: Reading, store: Store) -> Correction | None:
        if not (self.changes and self.base and self.base_overlays):
            return None
        stored = overlays.Overlays(store.intact_path(self.base_overlays))
        base, exam = stored.analysis(self.base), reading.exam
        if not stored.has_maps:
            base = replace(base, saliency=None, wall_paths={})
        if isinstance(exam, Exam) and base.labels.shape != exam.short_axis.pixels.shape:
            raise FileNotFoundError("the images of the result to correct are no longer whole")
        images = {}
        for edit in self.changes.images:
            image = images[edit.phase, edit.slice] = np.zeros(stored.shape[2:], np.uint8)
            image[stored.box] = edit.decoded(stored.box_shape)
        ed, es = self.changes.phases(base.ed_phase, base.es_phase)
        planes: dict[str, dict[int, float]] = {}
        for plane in self.changes.planes:
            planes.setdefault(plane.side, {})[int(plane.moment == "es")] = plane.slices_above
        return Correction(
            base=base,
            ed_phase=ed,
            es_phase=es,
            rv_phases=(self.changes.rv_ed_phase, self.changes.rv_es_phase),
            planes=planes,
            images=images,
            redrawn_before=self.lineage.redrawn,
            mended=self.lineage.mended,
            overruled=self.lineage.overruled,
            machine_phases=self.lineage.machine_phases,
        )


def overlays_hash(session: Session, prediction_id: int) -> str | None:
    outputs = outbox.latest_outputs(session, prediction_id)
    return next((output.sha256 for output in outputs if output.name == overlays.NAME), None)


def recipe_of(session: Session, job: Job) -> Recipe:
    """Of a job that is to run, or of one that has made its prediction."""
    own = session.get(Document, job.id)
    if not isinstance(request := request_of(job), Correct):
        return Recipe(inputs=own.inputs if own else studies.instance_hashes(session, job.study_id))
    changes = Changes.model_validate(request.changes)
    base = session.get_one(Document, changes.restore or request.base)
    lineage = lineage_of(session, job.id)
    if changes.series is not None:
        return Recipe(
            inputs=own.inputs if own else studies.instance_hashes(session, job.study_id),
            only_series=[base.series[index]["uid"] for index in changes.series],
            lineage=lineage,
        )
    drawn = session.get_one(Job, lineage.origin)
    return Recipe(
        inputs=base.inputs,
        only_series=recipe_of(session, drawn).only_series,
        lineage=lineage,
        changes=changes,
        base=from_json(base.result),
        base_series=base.series,
        model=session.get_one(Prediction, drawn.id).model,
        base_overlays=overlays_hash(session, base.prediction_id),
    )
