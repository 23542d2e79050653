"""Everything that determines a prediction, gathered from SQL. Jobs and replays both follow it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from db import outbox, studies
from db.tables import Document, Job
from pipeline.analyse import analyse
from pipeline.correct import Correction, correct
from pipeline.types import Analysis, Cine
from worker import overlays, result
from worker.jobs.changes import Changes
from worker.store import Store
from worker.study import Run


@dataclass(frozen=True, kw_only=True)
class Recipe:
    inputs: list[str]
    only_series: list[str] | None = None
    body: dict[str, float] | None = None
    """Height and weight that a reviewer entered, in this correction or an earlier one."""
    changes: Changes | None = None
    base: result.Result | None = None
    """The result whose contours `changes` apply to."""
    base_overlays: str | None = None
    base_series: list[Any] | None = None
    """Its notes on the whole study, of which `inputs` are only the stack."""

    def read(self, run: Run, store: Store) -> None:
        with run.stopwatch.stage("verify"):
            paths = [store.intact_path(sha256) for sha256 in self.inputs]
        run.read(paths, self.only_series)
        if run.assembled and self.body:
            cine = run.assembled.cine
            subject = replace(cine.subject, **self.body)  # type: ignore[arg-type]
            run.assembled = replace(run.assembled, cine=replace(cine, subject=subject))

    def measure(self, run: Run, store: Store) -> None:
        def measure(cine: Cine) -> Analysis:
            ranges = run.report.reference_ranges
            if not (self.changes and self.base and self.base_overlays):
                return analyse(cine, run.models, ranges)
            stored = overlays.Overlays(store.path(self.base_overlays))
            base = result.analysis_of(self.base, stored)
            if base.labels.shape != cine.pixels.shape:
                raise FileNotFoundError("the images of the result to correct are no longer whole")
            images = {}
            for edit in self.changes.images:
                image = images[edit.phase, edit.slice] = np.zeros(stored.shape[2:], np.uint8)
                image[stored.box] = edit.decoded(stored.box_shape)
            ed, es = self.changes.phases(base.ed_phase, base.es_phase)
            correction = Correction(ed_phase=ed, es_phase=es, images=images)
            return correct(cine, base, correction, run.models, ranges)

        run.measure(measure)


def overlays_hash(session: Session, prediction_id: int) -> str | None:
    outputs = outbox.latest_outputs(session, prediction_id)
    return next((output.sha256 for output in outputs if output.name == overlays.NAME), None)


def recipe_of(session: Session, job: Job) -> Recipe:
    """Of a job that is to run, or of one that has made its prediction."""
    own = session.get(Document, job.id)
    if job.kind != "correct":
        return Recipe(inputs=own.inputs if own else studies.instance_hashes(session, job.study_id))
    changes = Changes.model_validate(job.request["changes"])
    base = session.get_one(Document, job.request["base"])
    earlier = recipe_of(session, session.get_one(Job, base.prediction_id))
    entered: dict[str, Any] = changes.model_dump(
        include={"height_cm", "weight_kg"}, exclude_none=True
    )
    body = entered or earlier.body
    if changes.series is not None:
        return Recipe(
            inputs=own.inputs if own else studies.instance_hashes(session, job.study_id),
            only_series=[base.series[index]["uid"] for index in changes.series],
            body=body,
        )
    return Recipe(
        inputs=base.inputs,
        only_series=earlier.only_series,
        body=body,
        changes=changes,
        base=base.result,
        base_series=base.series,
        base_overlays=overlays_hash(session, base.prediction_id),
    )
