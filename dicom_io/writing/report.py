"""The Comprehensive 3D SR on TID 1500."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code as Concept
from pydicom.uid import MRImageStorage

from dicom_io import MANUFACTURER
from dicom_io.reading.files import uid_from
from dicom_io.reading.frames import SourceFile
from dicom_io.selection.assemble import DicomExam
from dicom_io.selection.grouping import grouped
from dicom_io.tolerance import tolerant
from dicom_io.writing import content, items
from dicom_io.writing.datasets import as_encoded, filled, item
from dicom_io.writing.edition import Edition, Written, body_of, patient_and_study, save
from pipeline.measurements import PRIVATE_SCHEME, Code, basis_notes, private, segment_notes
from pipeline.types import Analysis, Refusal

CARDIAC_MRI = Concept("241620005", "SCT", "Cardiac MRI")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
FLAG = private("FLAG", "Quality flag")
ATTENTION = private("ATTENTION", "Measurement past a threshold")
CHANGE = private("CHANGE", "Change since the last study")
RANGE_SOURCE = Code("121407", "DCM", "Normal Range description")
SERIES_USED = private("SERIES_USED", "Series measured")
BASE = private("BASE", "Basis of the values")
NOT_MEASURED = private("NOT_MEASURED", "Not measured")


class Reference(NamedTuple):
    series_uid: str
    sop_class: str
    sop_uid: str


@tolerant()
def write_report(
    exam: DicomExam,
    analysis: Analysis,
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
    *,
    impression: str,
    changes: Sequence[str] = (),
) -> Written:
    """`objects` are the SEGs and maps that go with it. `changes` are those since the last study."""
    result, review = analysis.result, edition.review
    instances = list(dict.fromkeys(f.instance for phase in exam.frames for f in phase))
    leading = [
        (content.IMPRESSION, impression),
        *((ATTENTION, f"{f.message}. Source: {f.source}.") for f in result.findings),
        *((FLAG, f"{flag.code}: {flag.message}") for flag in result.flags),
        *((CHANGE, change) for change in changes),
    ]
    basis = [
        (SERIES_USED, ", ".join(dict.fromkeys(instance.series.name for instance in instances))),
        *((BASE, note) for note in basis_notes(result) + segment_notes(result)),
        *dict.fromkeys((RANGE_SOURCE, each.source) for each in result.ranges.values()),
    ]
    segs = {o.phase: o for o in objects if o.kind == "seg" and o.phase is not None}
    groups = [
        content.text_group("Impression", leading),
        *content.function_groups(result, "lv", "rv"),
        *content.segment_groups(exam, analysis, segs),
        content.status_group(edition, basis),
        *content.function_groups(result, "body"),
        *content.wall_groups(result, review.wall_motion if review else None),
        *content.pattern_groups(result),
        *content.function_groups(result, "saliency"),
    ]
    report = _document("report", groups, instances, objects, edition)
    return save(filled(report, body_of(exam.subject)), folder, "sr", "report.dcm")


@tolerant()
def write_notice(source: SourceFile, why: Refusal, edition: Edition, folder: Path) -> Written:
    """A report with no numbers: the study was refused, or its result is withdrawn."""
    groups = [content.status_group(edition, [(NOT_MEASURED, str(why))])]
    return save(
        _document("not measured", groups, [source], [], edition), folder, "sr", "report.dcm"
    )


def _references(objects: Iterable[Written]) -> list[Reference]:
    return [Reference(each.series_uid, each.sop_class, each.sop_uid) for each in objects]


def _by_series(study_uid: str, references: Sequence[Reference]) -> list[Dataset]:
    """The Hierarchical SOP Instance Reference Macro."""
    series = [
        item(
            SeriesInstanceUID=members[0].series_uid,
            ReferencedSOPSequence=[
                item(ReferencedSOPClassUID=each.sop_class, ReferencedSOPInstanceUID=each.sop_uid)
                for each in members
            ],
        )
        for members in grouped(list(dict.fromkeys(references)), lambda each: each.series_uid)
    ]
    return [item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)]


def _observers(edition: Edition) -> hd.sr.ObservationContext:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=uid_from(MANUFACTURER), name=MANUFACTURER, manufacturer_name=MANUFACTURER
    )
    person = (
        None
        if edition.review is None
        else hd.sr.ObserverContext(
            codes.DCM.Person, hd.sr.PersonObserverIdentifyingAttributes(edition.review.reviewer)
        )
    )
    return hd.sr.ObservationContext(
        observer_person_context=person,
        observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device),
    )


def _document(
    title: str,
    groups: Sequence[Dataset],
    instances: list[SourceFile],
    objects: Sequence[Written],
    edition: Edition,
) -> Dataset:
    """highdicom makes the document around one image and one empty group, which are replaced."""
    review, study_uid = edition.review, instances[0].identity.study_uid
    sources = [Reference(i.series.uid, i.sop_class or MRImageStorage, i.sop_uid) for i in instances]
    first = patient_and_study(instances[0])
    first.SeriesInstanceUID, first.SOPClassUID, first.SOPInstanceUID = sources[0]
    tree = hd.sr.MeasurementReport(
        observation_context=_observers(edition),
        procedure_reported=CARDIAC_MRI,
        imaging_measurements=[
            hd.sr.MeasurementsAndQualitativeEvaluations(hd.sr.TrackingIdentifier(identifier=title))
        ],
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = hd.sr.Comprehensive3DSR(
        evidence=[first],
        content=tree[0],
        is_complete=True,
        is_final=review is not None,
        is_verified=review is not None,
        verifying_observer_name=review.reviewer if review else None,
        verifying_organization=review.organisation if review else None,
        coding_schemes=[
            hd.coding_schemes.CodingSchemeIdentificationItem(
                PRIVATE_SCHEME, name="cinebeat", responsible_organization=MANUFACTURER
            )
        ],
        **edition.new_object(title, 1),
    )
    *context, _ = report.ContentSequence
    report.ContentSequence = [*context, items.container(MEASUREMENTS, groups)]
    evidence = [*sources, *_references(objects)]
    report.CurrentRequestedProcedureEvidenceSequence = _by_series(study_uid, evidence)
    if edition.replaces:
        report.PredecessorDocumentsSequence = _by_series(study_uid, _references(edition.replaces))
    if review:
        report.VerifyingObserverSequence[0].VerificationDateTime = f"{review.at:%Y%m%d%H%M%S%z}"
    return as_encoded(report)
