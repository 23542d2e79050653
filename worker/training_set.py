"""`cinebeat export-training`: the contours that reviewers signed, as a folder to train on."""

import hashlib
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from db import chain
from db.states import ReviewState
from db.tables import Document, Job, Prediction, Study
from dicom_io.selection.assemble import DicomExam
from pipeline.data.acdc import ACCEPTED, CORRECTED, write_patient
from pipeline.geometry.heart import reversed_stack
from pipeline.types import LV, MYOCARDIUM, RV, Analysed, Cine
from worker import steps
from worker.jobs.recipe import overlays_hash, recipe_of
from worker.report.overlays import Overlays
from worker.report.result import from_json
from worker.site import Site


class Unfit(Exception):
    """This study cannot be a training case. The message completes "left out, because"."""


@dataclass(frozen=True, kw_only=True)
class Case:
    pair: Cine
    """ED and ES, from base to apex, and seen from the apex."""
    labels: NDArray[np.uint8]
    contours: str


@dataclass(frozen=True)
class Tally:
    written: Counter[str]
    """By `Case.contours`."""
    left_out: Counter[str]
    """By reason."""


def _signed(session: Session) -> dict[int, tuple[object, ...]]:
    """The accepted revisions that stand, each with what tells its patient from the others."""
    query = select(Prediction.id, Study.id, Study.issuer, Study.patient_id)
    query = query.join(Study, Study.id == Prediction.study_id).where(
        Prediction.is_current,
        Prediction.review_state == ReviewState.ACCEPTED,
        Prediction.refusal_code.is_(None),
        Prediction.moved_to.is_(None),
        ~Study.erased,
    )
    return {
        number: (issuer, patient_id) if patient_id else (study_id,)
        for number, study_id, issuer, patient_id in session.execute(query.order_by(Prediction.id))
    }


def _first_drawn(session: Session, number: int) -> int:
    """The revision in which the machine drew the contours that this one started from."""
    changes = recipe_of(session, session.get_one(Job, number)).changes
    base = changes and (changes.restore or session.get_one(Prediction, number).corrects)
    return _first_drawn(session, base) if base else number


def _case(site: Site, number: int) -> Case:
    with site.database.read() as session:
        result = from_json(session.get_one(Document, number).result)
        recipe = recipe_of(session, session.get_one(Job, number))
        drawn = [overlays_hash(session, n) for n in (number, _first_drawn(session, number))]
    if not isinstance(result, Analysed) or {*result.cine.trusted_labels} != {RV, MYOCARDIUM, LV}:
        raise Unfit("a contour failed its checks, and so was not signed")
    if any(not sha256 or site.store.problem(sha256) for sha256 in (*recipe.inputs, *drawn)):
        raise Unfit("the images have expired, or are damaged")
    exam = steps.measured(recipe.read(site.store), result).exam
    signed, machine = (Overlays(site.store.path(str(sha))).whole_labels() for sha in drawn)
    if not isinstance(exam, DicomExam) or exam.short_axis.pixels.shape != signed.shape:
        raise Unfit("the images no longer read as they did")
    if any(f.header.text("BurnedInAnnotation").upper() == "YES" for f in exam.frames[0]):
        raise Unfit("text is burned into the images")
    phases = [result.cine.ed_phase, result.cine.es_phase]
    pair, labels = replace(exam.short_axis, pixels=exam.short_axis.pixels[phases]), signed[phases]
    contours = ACCEPTED if np.array_equal(labels, machine[phases]) else CORRECTED
    if not result.cine.base_first:
        pair, labels = reversed_stack(pair), labels[:, ::-1]
    if result.cine.clockwise is False:
        pair, labels = replace(pair, pixels=pair.pixels[..., ::-1]), labels[..., ::-1]
    return Case(pair=pair, labels=labels, contours=contours)


def _name(folder: Path, visits: Iterable[Sequence[str]]) -> None:
    """In the order of the images' hashes, so neither names nor file times say who came when.

    Training puts the cases whose names end in one number into one fold, so that none is scored by
    networks that learnt from the same patient's other visit.
    """
    for patient, digests in enumerate(sorted(map(sorted, visits)), 1):
        for visit, digest in enumerate(digests, 1):
            name = f"visit{visit}_patient{patient:04}"
            for file in list((folder / digest).iterdir()):
                os.utime(file.rename(file.with_name(file.name.replace(digest, name))))
            os.utime((folder / digest).rename(folder / name))


def export(
    site: Site, out: Path, actor: str, track: Callable[[list[int]], Iterable[int]] = iter
) -> Tally:
    """`out` appears whole, once the audit log has the export; and not at all if it has no case."""
    with site.database.read() as session:
        patients = _signed(session)
    tally, exported, visits = Tally(Counter(), Counter()), [], defaultdict(list)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        (folder := Path(scratch, "cases")).mkdir()
        for number in track(list(patients)):
            try:
                case = _case(site, number)
                digest = hashlib.sha256(case.pair.pixels.tobytes()).hexdigest()
                if (folder / digest).exists():
                    raise Unfit("another study has the same images")
            except Unfit as reason:
                tally.left_out[str(reason)] += 1
                continue
            write_patient(folder / digest, case.pair, case.labels, case.contours)
            visits[patients[number]].append(digest)
            tally.written[case.contours] += 1
            exported.append(number)
        if exported:
            _name(folder, visits.values())
            with site.database.write() as session:
                chain.append(session, "training_exported", actor, shown=exported)
            folder.replace(out)
    return tally
