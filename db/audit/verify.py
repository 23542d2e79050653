"""Checks the audit chain, and every row and file that it vouches for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from db import chain
from db.results.reviews import reading_digest
from db.results.verdicts import current_status
from db.states import JobStatus, ReviewState
from db.tables import (
    ChainHead,
    Document,
    Event,
    Instance,
    Job,
    MeasuredValue,
    Mention,
    Output,
    Prediction,
    Review,
    Study,
)

BATCH = 500


@dataclass
class _Logged:
    """What the chain says of the rows, gathered on one walk."""

    identities: dict[int, str] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)
    current: dict[int, int] = field(default_factory=dict)
    proposed: set[int] = field(default_factory=set)
    moved: dict[int, int | None] = field(default_factory=dict)
    predictions: dict[int, Event] = field(default_factory=dict)
    decisions: dict[int, str] = field(default_factory=dict)
    reviews: dict[int, Event] = field(default_factory=dict)
    outputs: dict[int, str] = field(default_factory=dict)
    expired: set[str] = field(default_factory=set)
    shown: dict[int, tuple[int, int]] = field(default_factory=dict)
    """By event: how many ids it names, and their sum."""

    def note(self, event: Event) -> None:
        details, study = event.details, event.study_id or 0
        if "shown" in details and (shown := set(details["shown"])):
            self.shown[event.id] = len(shown), sum(shown)
        if event.kind == "identified":
            self.identities[study] = details["identity"]
        elif event.kind == "erased":
            self.erased.add(study)
        elif event.kind == "expired":
            self.expired.update(details["used"])
        elif event.kind == "reported":
            self.outputs[details["job"]] = details["outputs"]
        elif event.kind in ("analysed", "refused", "corrected", "reviewed", "retired", "moved"):
            self._note_prediction(event, study, details["prediction"])

    def _note_prediction(self, event: Event, study: int, prediction: int) -> None:
        details = event.details
        if event.kind == "moved":
            self.moved[prediction] = details["to"]
            return
        if event.kind == "reviewed":
            self.reviews[details["review"]] = event
            self.decisions[prediction] = details["decision"]
        elif event.kind != "retired":
            self.predictions[prediction] = event
            self.outputs[prediction] = details["outputs"]
        if details.get("current"):
            self.current[study] = prediction
        (self.proposed.add if details.get("proposed") else self.proposed.discard)(prediction)

    def standing(self, prediction: Prediction) -> tuple[bool, JobStatus, str, int | None]:
        number = prediction.id
        is_current = self.current.get(prediction.study_id) == number
        aside = JobStatus.PROPOSED if number in self.proposed else JobStatus.SUPERSEDED
        status = current_status(prediction) if is_current else aside
        decision = self.decisions.get(number, ReviewState.UNREVIEWED)
        return is_current, status, decision, self.moved.get(number)


def problems(
    session: Session, file_problem: Callable[[str], str | None], saved_head: str | None = None
) -> Iterator[str]:
    """Each names its place. `file_problem` says what is wrong with the file that has this hash."""
    logged = _Logged()
    yield from _walk_chain(session, logged, saved_head)
    yield from _check_studies(session, logged)
    yield from _check_predictions(session, logged)
    yield from _check_reviews(session, logged)
    yield from _check_outputs(session, logged, file_problem)
    yield from _check_mentions(session, logged)
    kept = select(Instance.id, Instance.study_id, Instance.sha256).where(
        Instance.deleted_at.is_(None)
    )
    for number, study_id, sha256 in session.execute(kept.execution_options(yield_per=BATCH)):
        if problem := file_problem(sha256):
            yield f"instance {number} of study {study_id}: its file {sha256} {problem}"


def _walk_chain(session: Session, logged: _Logged, saved_head: str | None) -> Iterator[str]:
    length, previous = 0, ""
    saved_seen = saved_head in (None, "0:")
    for event in session.scalars(
        select(Event).order_by(Event.id).execution_options(yield_per=BATCH)
    ):
        if event.id != length + 1:
            last = f" to {event.id - 1}" if event.id - 1 > length + 1 else ""
            yield f"event {length + 1}{last}: removed"
        elif event.hash != chain.event_hash(previous, event):
            yield f"event {event.id}: altered"
        try:
            logged.note(event)
        except KeyError, TypeError:
            yield f"event {event.id}: its details are not those of a {event.kind} event"
        length, previous = event.id, event.hash
        saved_seen = saved_seen or saved_head == f"{length}:{previous}"
    head = session.scalar(select(ChainHead))
    if head is None or (head.length, head.hash) != (length, previous):
        yield f"event {length + 1}: removed, or the chain's head was altered"
    if not saved_seen:
        yield f"head {saved_head}: not in this chain, which has been cut short or rewritten"


def _check_studies(session: Session, logged: _Logged) -> Iterator[str]:
    unseen = set(logged.identities)
    for study in session.scalars(select(Study).execution_options(yield_per=BATCH)):
        unseen.discard(study.id)
        if study.erased != (study.id in logged.erased):
            yield f"study {study.id}: its erasure does not match the log"
        elif not study.erased and logged.identities.get(study.id) != chain.identity_digest(study):
            yield f"study {study.id}: its identity was altered"
    yield from (f"study {number}: removed" for number in sorted(unseen))


def _check_predictions(session: Session, logged: _Logged) -> Iterator[str]:
    unseen = dict(logged.predictions)
    query = (
        select(Prediction, Document, Job, Study)
        .join(Document)
        .join(Job, Job.id == Prediction.id)
        .join(Study, Study.id == Prediction.study_id)
    )
    for prediction, document, job, study in session.execute(
        query.execution_options(yield_per=BATCH)
    ):
        place = f"prediction {prediction.id}"
        if (event := unseen.pop(prediction.id, None)) is None:
            yield f"{place}: no event records it"
            continue
        query_values = select(MeasuredValue.__table__).where(MeasuredValue.prediction_id == job.id)
        rows = session.execute(query_values).all()
        try:
            intact = event.details["digest"] == chain.prediction_digest(
                job, prediction, document, {row.key: row.value for row in rows}
            ) and all(
                [row.low, row.high] == document.result.get("intervals", {}).get(row.key, [None] * 2)
                for row in rows
            )
        except KeyError, ValueError:
            intact = False
        if not intact:
            yield f"{place}: altered since event {event.id}"
        state = prediction.is_current, job.status, prediction.review_state, prediction.moved_to
        if state != logged.standing(prediction):
            yield f"{place}: its status or review state does not match the log"
        if study.id not in logged.erased:
            if event.details.get("series") != chain.erasable_digest(study, document.series):
                yield f"{place}: its notes on the series were altered"
            if event.details.get("identity") != chain.source_digest(study, document):
                yield f"{place}: its identity was altered"
            yield from _check_inputs(session, place, study, document, logged)
    yield from (f"prediction {n}: removed since event {e.id}" for n, e in sorted(unseen.items()))


def _check_inputs(
    session: Session, place: str, study: Study, document: Document, logged: _Logged
) -> Iterator[str]:
    kept = select(Instance.sha256).where(
        Instance.study_id == study.id, Instance.deleted_at.is_(None)
    )
    if lost := set(document.inputs) - set(session.scalars(kept)) - logged.expired:
        yield f"{place}: {len(lost)} of its input images were removed"


def _check_reviews(session: Session, logged: _Logged) -> Iterator[str]:
    unseen = dict(logged.reviews)
    query = (
        select(Review, Study)
        .join(Prediction, Prediction.id == Review.prediction_id)
        .join(Study, Study.id == Prediction.study_id)
    )
    for review, study in session.execute(query.execution_options(yield_per=BATCH)):
        place = f"review {review.id} of prediction {review.prediction_id}"
        if (event := unseen.pop(review.id, None)) is None:
            yield f"{place}: no event records it"
        elif (event.details.get("digest"), not event.details.get("current", True)) != (
            chain.review_digest(review),
            review.dismissal,
        ) or (
            study.id not in logged.erased
            and (event.details.get("comment"), event.details.get("reading"))
            != (chain.erasable_digest(study, review.comment), reading_digest(study, review))
        ):
            yield f"{place}: altered since event {event.id}"
    yield from (f"review {n}: removed since event {e.id}" for n, e in sorted(unseen.items()))


def _check_outputs(
    session: Session, logged: _Logged, file_problem: Callable[[str], str | None]
) -> Iterator[str]:
    for job_id in sorted({*logged.outputs, *session.scalars(select(Output.job_id).distinct())}):
        outputs = session.scalars(select(Output).where(Output.job_id == job_id)).all()
        if logged.outputs.get(job_id) != chain.outputs_digest(outputs):
            yield f"job {job_id}: the list of its outputs was altered"
        job = session.get(Job, job_id)
        for output in outputs if job and job.study_id not in logged.erased else ():
            if problem := file_problem(output.sha256):
                yield f"prediction {output.prediction_id}: its file {output.name} {problem}"


def _check_mentions(session: Session, logged: _Logged) -> Iterator[str]:
    query = select(Mention.event_id, func.count(), func.sum(Mention.job_id))
    indexed = {n: (count, sum_) for n, count, sum_ in session.execute(query.group_by("event_id"))}
    for number in sorted({number for number, _ in indexed.items() ^ logged.shown.items()}):
        yield f"event {number}: the index of the results that it showed was altered"
