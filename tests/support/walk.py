"""Random hospital events on one exam, with the rules of which result stands checked after each.

The checks use what people did and what the PACS got, never `db.results.standing`.
"""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import count

from sqlalchemy import select

from db.database import Conflict
from db.queue import jobs
from db.results import reports
from db.results.erasure import with_patient_id
from db.states import Attention
from db.tables import Document, Job, Output, Prediction, Review, Study
from tests.support import stand_ins
from tests.support.bench import Bench
from tests.support.stand_ins import said
from worker.upkeep import erasure

PATIENTS = [("PATIENT1", "ISSUER-X"), ("PATIENT2", "ISSUER-X"), ("PATIENT1", "ISSUER-Y")]
PLACEHOLDERS = {
    "PatientID": "PATIENT?",
    "IssuerOfPatientID": "ISSUER-?",
    "PatientName": "NAME^?????",
    "PatientWeight": "70.54321",
}
PHASES = stand_ins.TINY.phases
WEIGHTS = {
    "send": 3, "rename": 1, "weigh": 3, "part_of_a_slice": 1, "stray": 1, "deliver": 5, "outage": 1,
    "decide": 9, "correct": 3, "reanalyse": 3, "resend": 1, "expire": 1, "erase": 1, "wait": 1,
    "crash": 1, "restart": 1, "settle": 2, "revert": 2,
}  # fmt: skip
KEEPS_UP = 0.6
"""How often the worker runs a job before the next event."""
DURING_A_JOB = ("weigh", "send", "rename", "stray", "decide", "correct", "deliver", "erase")


@dataclass
class Sent:
    """What the scanner has sent under one patient."""

    name: str
    weight: str = "70.00000"
    slices: int = 5
    ragged: bool = False
    earlier: list[tuple[str, str]] = field(default_factory=list)
    """Each name and weight that it was sent with."""


@dataclass
class Known:
    """What people did to one study."""

    decision: Review | None = None
    signed_name: str = ""
    overridden: bool = False
    """An administrator has asked to replace reviewed results."""
    ever_moved: bool = False
    current: Prediction | None = None


class Walk:
    def __init__(self, seed, scan, pacs, folder, database_url):
        self.random, self.scan, self.pacs = random.Random(seed), scan.update(**PLACEHOLDERS), pacs
        self.files = self.scan.files()
        self.open = lambda: Bench(
            folder, destinations=[pacs.destination], database_url=database_url
        )
        self.bench, self.names, self.trace, self.seen = self.open(), count(), [], Counter()
        self.sent, self.known, self.held = {}, defaultdict(Known), defaultdict(list)
        self.owner, self.model, self.interrupts = None, "m", True
        self.silent, self.checked = False, len(pacs.received)

    def run(self, steps):
        try:
            for name in ("send", *self.random.choices(list(WEIGHTS), WEIGHTS.values(), k=steps)):
                self.step(name)
                while self.random.random() < KEEPS_UP and self.bench.enqueue():
                    self.step("work")
            self.step("settle")
        except Exception as error:
            error.add_note("\n".join(self.trace))
            raise
        finally:
            self.bench.__exit__()

    def step(self, name):
        self.trace.append(name)
        with suppress(Conflict):
            getattr(self, name)()
            self.seen[name] += 1
        self.check()

    def interrupt(self):
        """Called in the middle of an analysis."""
        if self.interrupts and self.random.random() < 0.3:
            self.trace.append("during the job:")
            self.step(self.random.choice(DURING_A_JOB))

    def note(self, *details):
        self.trace[-1] += f" {details}"

    def all(self, table, *where):
        with self.bench.read() as session:
            return session.scalars(select(table).where(*where)).all()

    def open_results(self):
        live = select(Study.id).where(~Study.erased)
        listed = select(Job.id).where(Job.status != "superseded", Job.study_id.in_(live))
        return sorted(self.all(Prediction, Prediction.id.in_(listed)), key=lambda p: p.id)

    def pick(self, options):
        if not options:
            raise Conflict("There is nothing to act on.")
        return self.random.choice(list(options))

    def filed(self, patient, files):
        """The placeholders are as long as the values, and encoding anew would take far longer."""
        values = (*patient, self.sent[patient].name, self.sent[patient].weight)
        for placeholder, value in zip(PLACEHOLDERS.values(), values, strict=True):
            files = [file.replace(placeholder.encode(), value.encode()) for file in files]
        return files

    def new_name(self):
        return f"NAME^{next(self.names):05}"

    # Events

    def send(self, patient=None):
        usual = self.owner if self.random.random() < 0.7 else None
        patient = patient or usual or self.pick(PATIENTS)
        sent = self.sent.setdefault(patient, Sent(self.new_name()))
        sent.slices = max(sent.slices, self.random.choice([5, 5, 6]))
        sent.ragged &= sent.slices < 6
        sent.earlier.append((sent.name, sent.weight))
        self.note(patient, sent.name, sent.weight, sent.slices)
        self.bench.receive(self.filed(patient, self.files[: sent.slices * PHASES]))
        self.owner = None if sent.ragged else patient

    def rename(self):
        patient = self.pick(self.sent)
        self.sent[patient].name = self.new_name()
        self.send(patient)

    def weigh(self):
        patient = self.pick(self.sent)
        self.sent[patient].weight = f"71.{next(self.names):05}"
        self.send(patient)

    def revert(self):
        patient = self.pick(self.sent)
        sent = self.sent[patient]
        sent.name, sent.weight = self.pick(sent.earlier)
        self.send(patient)

    def part_of_a_slice(self):
        patient = self.pick([p for p, sent in self.sent.items() if sent.slices < 6])
        self.note(patient)
        self.sent[patient].ragged, self.owner = True, None
        self.bench.receive(self.filed(patient, self.files[5 * PHASES :][:3]))

    def stray(self):
        patient = self.pick(self.sent)
        self.note(patient)
        make = self.pick([stand_ins.localiser, partial(stand_ins.capture, PatientName="JONES")])
        self.bench.receive(self.filed(patient, make(self.scan)))

    def work(self):
        job = self.pick(self.bench.enqueue())
        self.note(job)
        self.bench.runner.models = stand_ins.model(self.model)
        self.bench.runner.run(job)
        self.bench.dispatcher.patrol()

    def crash(self):
        self.bench.claim(self.pick(self.bench.enqueue()), duration=-timedelta(seconds=1))
        self.bench.dispatcher.patrol()

    def restart(self):
        self.bench.__exit__()
        self.bench = self.open()

    def deliver(self):
        self.bench.deliver()

    def outage(self):
        """It may take some kinds of object all the same."""
        taken = self.pick([(), (), ("seg",), ("sr",)])
        self.note(taken)
        self.pacs.answer = lambda _, d: 0 if d.SeriesDescription.startswith(taken) else 0xA700

    def wait(self):
        self.bench.wait(minutes=60)
        self.bench.dispatcher.patrol()

    def expire(self):
        """What arrives next has no stack to join."""
        self.bench.expire()
        self.pick([self.stray, self.part_of_a_slice])()

    def decide(self):
        options = self.open_results()
        proposed = [result for result in options if not result.is_current]
        result, accepted = self.pick(options + 3 * proposed), self.random.random() < 0.65
        label = self.pick([None, None, "HCM", "DCM"])
        self.note(result.id, accepted, label)
        shown = self.name_shown(result)
        number = self.bench.decide(result.id, accepted, label=label, confirm_missing_values=True)
        assert not (accepted and result.moved_to)
        if accepted or result.is_current:
            known, (review,) = self.known[result.study_id], self.all(Review, Review.id == number)
            if accepted:
                assert review.label == (label or (known.decision and known.decision.label))
            known.decision, known.signed_name = review, shown
            batches = self.all(Job, Job.priority == 2, Job.status.in_(["queued", "running"]))
            known.overridden &= bool(batches)
        self.seen["decided on a proposed revision"] += not result.is_current

    def name_shown(self, result):
        """In the lists for a current result, and on its own page for a proposed one."""
        if result.is_current:
            return self.all(Study, Study.id == result.study_id)[0].patient_name
        identity = self.all(Document, Document.prediction_id == result.id)[0].identity
        return identity and identity["patient_name"]

    def correct(self):
        result = self.pick([p for p in self.open_results() if not p.refusal_code])
        self.note(result.id)
        self.bench.correct(result.id, es_phase=2)

    def reanalyse(self):
        self.model, deliver = self.pick(["m", "m2"]), self.pick([False, True])
        replace = self.random.random() < 0.25
        self.note(self.model, deliver, replace)
        self.bench.runner.models = stand_ins.model(self.model)
        if self.bench.reanalyse(deliver=deliver, replace_reviewed=replace):
            self.silent |= not deliver
            for result in self.open_results():
                self.known[result.study_id].overridden |= replace

    def resend(self):
        result = self.pick(self.open_results())
        self.note(result.id)
        with self.bench.write() as session:
            reports.resend(session, result.id, self.bench.site.settings.routes, "test", hold=False)

    def erase(self):
        patient = self.pick(self.sent)
        with self.bench.read() as session:
            chosen = erasure.candidates(session, with_patient_id(session, *patient))
        self.note(patient)
        erasure.check(self.bench.site, chosen)
        erasure.erase(self.bench.site, chosen, [], "test")
        gone = {(c.identity["patient_id"], c.identity["issuer"]) for c in chosen}
        names = [self.sent.pop(each).name.encode() for each in gone]
        stored = b"".join(path.read_bytes() for path in self.bench.stored_files())
        assert not any(name in stored for name in names)
        self.owner = None if self.owner in gone else self.owner

    def finish_everything(self):
        self.interrupts, self.pacs.answer = False, lambda *_: 0
        for job in self.all(Job, Job.status == "failed"):
            assert "died" in job.error
            with self.bench.write() as session:
                jobs.retry(session, job.id, "test")
        while self.bench.enqueue():
            self.step("work")
        self.step("deliver")

    def settle(self):
        self.finish_everything()
        self.check_at_rest()
        before = self.checked, [p.id for p in self.open_results()]
        whole = not self.bench.sql("SELECT 1 FROM instances WHERE deleted_at IS NOT NULL")
        if whole and self.sent:
            self.step("stray")
            self.finish_everything()
            assert before == (self.checked, [p.id for p in self.open_results()]), "rule 5"
        self.interrupts = True

    # Rules

    def check(self):
        assert [j.error for j in self.all(Job) if j.error and "died" not in j.error] == []
        for result in self.open_results():
            if result.is_current:
                self.check_current(result, self.known[result.study_id])
        for dataset in self.pacs.received[self.checked :]:
            self.check_received(dataset)
        self.checked = len(self.pacs.received)

    def check_current(self, result, known):
        old, known.current = known.current, result
        known.ever_moved |= bool(result.moved_to)
        if old is None or old.id == result.id:
            return
        by_hand = result.corrects or result.review_state == "accepted" or known.overridden
        assert by_hand or not known.decision, "rule 2: a decision was displaced"
        assert by_hand or not old.corrects, "rule 6: a correction was displaced"
        if result.refusal_code and not old.refusal_code:
            (document,) = self.all(Document, Document.prediction_id == old.id)
            assert not any(map(self.bench.site.store.problem, document.inputs)), "rule 4"

    def check_received(self, dataset):
        (output,) = self.all(Output, Output.sop_uid == dataset.SOPInstanceUID)
        (result,) = self.all(Prediction, Prediction.id == output.prediction_id)
        (study,) = self.all(Study, Study.id == result.study_id)
        known, state = self.known[study.id], said(dataset)
        self.held[study.id].append((output, dataset))
        self.seen[f"received {state}"] += 1
        assert (dataset.PatientID, dataset.IssuerOfPatientID) == (study.patient_id, study.issuer)
        if state == "withdrawn":
            return
        assert not known.current.moved_to, "rule 3: it was sent under the old patient"
        if state == "reviewed":
            assert dataset.PatientName == known.signed_name, "rule 1"
        if known.decision and not known.overridden:
            signed = known.decision.accepted and known.decision.prediction_id == result.id
            assert signed, "rule 2: something other than the decision was sent"
            assert output.kind != "sr" or state == "reviewed", "rule 2"

    def check_at_rest(self):
        assert self.bench.problems() == []
        attention = {row["id"]: row["attention"] for row in self.bench.worklist()}
        for result in self.open_results():
            (study,) = self.all(Study, Study.id == result.study_id)
            if self.owner and not result.refusal_code:
                left = (study.patient_id, study.issuer) != self.owner
                assert bool(result.moved_to) == left, f"rule 3: result {result.id}"
            if result.is_current:
                self.check_pacs_has(result, study, attention[result.id])
            else:
                assert result.moved_to or attention[result.id] >= Attention.UNREVIEWED, "rule 2"

    def check_pacs_has(self, result, study, attention):
        known, held = self.known[study.id], self.held[study.id]
        output, report = next(((o, d) for o, d in reversed(held) if o.kind == "sr"), (None, None))
        decision = None if known.overridden else known.decision
        held_back = self.silent and (known.ever_moved or known.overridden)
        if result.moved_to:
            self.seen["moved"] += 1
            withdrawn = not held or said(held[-1][1]) == "withdrawn"
            assert withdrawn or attention == Attention.MISFILED, "rule 3: nobody was asked"
        elif decision and not decision.accepted:
            assert not held or said(held[-1][1]) == "withdrawn", "a withdrawal was lost"
        elif decision and not known.ever_moved:
            assert (output.prediction_id, said(report)) == (decision.prediction_id, "reviewed")
            assert report.ImageComments == (decision.label or ""), "rule 6"
        elif not (known.decision or result.corrects or result.refusal_code or held_back):
            slices = self.bench.result(result.id)["cine"]["slices"]
            assert (report.NumberOfSlices, report.PatientName) == (slices, study.patient_name)
            if (study.patient_id, study.issuer) == self.owner:
                assert report.PatientName == self.sent[self.owner].name, "a rename was missed"
