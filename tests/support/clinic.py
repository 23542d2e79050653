"""Studies with made-up numbers, filed by the real bookkeeping on whichever day a test says."""

from datetime import datetime, timedelta

from sqlalchemy import DateTime, bindparam, select

from db import database
from db.queue import jobs
from db.queue.requests import Batch
from db.results import moves, predictions
from db.results.history import Input
from db.results.standing import Method
from db.tables import Prediction
from pipeline.measurements import tabled
from pipeline.types import Analysed, Diagnosis, Refusal
from tests.support.bench import LAYOUT
from worker.report.result import refused, to_json

OLD, NEW = "a" * 64, "b" * 64
EF_MARGIN = 4


class Clinic:
    """Each result's LV EF has an interval of `EF_MARGIN` either way. Methods return its id."""

    def __init__(self, bench, scan, monkeypatch):
        self.bench, self._scan, self._patch = bench, scan, monkeypatch
        self._scanners, self._images, self._patients = {}, {}, 0

    def today(self, day):
        """The database's clock starts at noon, and moves a millisecond at each reading."""
        self._moment = datetime.fromisoformat(f"{day}T12:00")
        clock = select(bindparam("now", type_=DateTime, callable_=self._tick))
        self._patch.setattr(database, "_NOW", dict.fromkeys(database._NOW, clock))

    def _tick(self):
        self._moment += timedelta(milliseconds=1)
        return self._moment

    def study(self, ef=55, *, scanner="Alpha", name="Doe^Jo", **outcome):
        self._patients += 1
        image = self._scan.copy(slice(1)).as_study(PatientID=f"P{self._patients}", PatientName=name)
        return self._measure(image, ef, scanner, **outcome)

    def _measure(self, image, ef, scanner, **outcome):
        self.bench.receive(image.files()[:1])
        self.bench.wait(minutes=0)  # later images are stamped by SQL, past the day that is set
        job = self.bench.enqueue()[-1]
        self._images[job] = image
        return self._commit(job, ef, scanner, **outcome)

    def reanalyse(self, number, ef, model=NEW, **outcome):
        with self.bench.write() as session:
            study_id = session.get_one(Prediction, number).study_id
            job = jobs.reanalyse(session, study_id, Batch(), "administrator")
        return self._commit(job, ef, self._scanners[number], model=model, **outcome)

    def more_images(self, number, ef, **outcome):
        """Other images arrive under the same study."""
        image = self._images[number].copy().as_series(len(self._images) + 1)
        return self._measure(image, ef, self._scanners[number], **outcome)

    def move(self, number, to):
        with self.bench.write() as session:
            claim = moves.Claim(database.now(session), session.get_one(Prediction, to).study_id)
            moves.move(session, session.get_one(Prediction, number), claim)

    def correct(self, number, ef, changes=None, **outcome):
        job = self.bench.correct(number, **changes or {"es_phase": 4})
        return self._commit(job, ef, self._scanners[number], **outcome)

    def sign(self, number, **decision):
        self.bench.decide(number, **decision)
        self.bench.sql("UPDATE jobs SET status = 'done' WHERE kind = 'review'")
        return number

    def _commit(self, job, ef, scanner, *, model=OLD, label="NOR", refusal=None, **values):
        provenance = {"model": model, "software": "0", "device": "cpu", "precision": "float32"}
        if refusal:
            result = refused(Refusal(refusal, "It cannot be measured."), provenance)
        else:
            numbers = {"lv_edv_ml": 150} | values | ({} if ef is None else {"lv_ef_percent": ef})
            result = Analysed(
                **tabled(numbers, {}, {}, Diagnosis(label=label)),
                intervals={} if ef is None else {"lv_ef_percent": (ef - EF_MARGIN, ef + EF_MARGIN)},
                cine=LAYOUT,
                provenance=provenance,
            )
        lease = self.bench.claim(job)
        ((arrived,),) = self.bench.sql(f"SELECT generation FROM jobs WHERE id = {job}")
        evidence = predictions.Evidence(
            read=Input(fingerprint=f"{lease.study_id}, {arrived}"),
            inputs=[],
            method=Method(model=model, software="0", settings={}),
            refusal_code=refusal,
        )
        store = self.bench.site.store
        with store.stage(f"report {job}".encode()) as file, self.bench.write() as session:
            outcome = predictions.Outcome(
                result=to_json(result),
                values={key: value for key, value in result.values.items() if value is not None},
                urgency=0,
                label=result.diagnosis.label,
                scanner=scanner,
                revision=predictions.next_revision(session, lease.study_id),
                series=[],
                files=[{"kind": "sr", "name": "report.dcm", "sha256": file.sha256}],
            )
            store.admit(file)
            predictions.commit(session, lease, evidence, outcome, {}, hold=False)
        self._scanners[job] = scanner
        return job
