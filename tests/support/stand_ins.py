"""Cheap stand-ins for the networks and the image writers, for tests of the bookkeeping.

Intake, reading, jobs, the database, withdrawals, delivery and the page stay real.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from pydicom import uid
from pydicom.dataset import FileMetaDataset

from dicom_io import MANUFACTURER
from dicom_io.writing.edition import patient_and_study, save
from pipeline.data.phantom import Phantom
from pipeline.measurements import tabled
from pipeline.types import LV, Analysed, Analysis, Diagnosis, Flag
from tests.support.bench import LAYOUT
from tests.support.studies import SUBJECT, Scan
from worker.jobs.runner import Runner
from worker.store import Store

TINY = Phantom(phases=8, slices=6, size=64, pixel_mm=2.6, slice_spacing_mm=16)
DOUBT = Flag("doubt", "The apex may be missing.")


def tiny_scan():
    return Scan.of_exam(TINY.exam(SUBJECT))


def localiser(scan):
    image = Scan([scan.slices[0][:1]]).copy()
    return image.as_series(9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]).files()


def capture(scan, **values):
    image = Scan([scan.slices[0][:1]]).copy()
    image.as_series(8, SOPClassUID=uid.SecondaryCaptureImageStorage, **values)
    return image.files()


def model(name):
    return SimpleNamespace(folder=SimpleNamespace(id=name), provenance={"device": "cpu"})


def _analysis(exam, models, *_):
    """Its EF is 50, and one more for each slice."""
    shape = exam.short_axis.pixels.shape
    values = {"lv_ef_percent": 50.0 + shape[1], "lv_edv_ml": 150.0}
    result = Analysed(
        **tabled(values, {}, {}, Diagnosis(label="NOR")),
        cine=replace(LAYOUT, slices=shape[1], trusted_labels=(LV,)),
        flags=(DOUBT,),
        provenance=models.provenance,
    )
    labels = np.zeros(shape, np.uint8)
    labels[..., 28:36, 28:36] = LV
    return Analysis(result=result, labels=labels, wall_paths={}, saliency=None)


def _corrected(exam, correction, models, *_):
    """With ES at the last phase, it has no values."""
    made = _analysis(exam, models)
    empty = tabled({}, {}, {}, Diagnosis()) if correction.es_phase == TINY.phases - 1 else {}
    return replace(made, result=replace(made.result, flags=(), **empty))


def _object(exam, edition, folder, kind, sop_class):
    dataset = patient_and_study(exam.typical.instance)
    dataset.SOPClassUID, dataset.Manufacturer = sop_class, MANUFACTURER
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    dataset.SeriesDescription = f"{kind} ({edition.state})"
    dataset.NumberOfSlices = exam.short_axis.pixels.shape[1]
    dataset.ImageComments = (edition.review and edition.review.label) or ""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return [save(dataset, folder, kind, "report.dcm" if kind == "sr" else f"{kind}.dcm")]


def _images(exam, analysis, models, report, edition, folder, watch):
    return _object(exam, edition, folder, "seg", uid.SegmentationStorage)


def _reports(exam, analysis, slices, images, report, target, watch):
    return _object(exam, target.edition, target.folder, "sr", uid.Comprehensive3DSRStorage)


def install(monkeypatch):
    """The model is then called `m`. Setting `bench.runner.models = model("m2")` changes it."""
    monkeypatch.setattr("worker.jobs.runner.load_models", lambda _: model("m"))
    monkeypatch.setattr(Runner, "_load_kept", lambda _, name: model(name))
    monkeypatch.setattr(Store, "keep_model", lambda *_: None)
    monkeypatch.setattr("worker.steps.analyse_exam", _analysis)
    monkeypatch.setattr("worker.steps.correct", _corrected)
    monkeypatch.setattr("worker.report.objects.write_images", _images)
    monkeypatch.setattr("worker.report.objects.write_reports", _reports)
    monkeypatch.setattr("worker.report.objects.write_for_viewers", lambda *_: [])
    monkeypatch.setattr("worker.report.objects.write_withdrawn_pdf", lambda *_: [])


def said(dataset):
    """What an object in the PACS is: `not reviewed`, `reviewed` or `withdrawn`."""
    return dataset.SeriesDescription.rpartition("(")[2].rstrip(")")
