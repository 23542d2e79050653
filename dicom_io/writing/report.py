"""The Comprehensive 3D SR on TID 1500."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage

from dicom_io import MANUFACTURER
from dicom_io.reading.files import uid_from
from dicom_io.reading.frames import SourceFile
from dicom_io.selection.assemble import DicomExam
from dicom_io.tolerance import tolerant
from dicom_io.writing import content
from dicom_io.writing.datasets import filled
from dicom_io.writing.edition import Edition, Written, patient_and_study, save
from pipeline.measurements import PRIVATE_SCHEME, basis_notes, segment_notes
from pipeline.types import Analysis, Refusal

CARDIAC_MRI = Code("241620005", "SCT", "Cardiac MRI")
FLAG = content.private("FLAG", "Quality flag")
ATTENTION = content.private("ATTENTION", "Measurement past a threshold")
SERIES_USED = content.private("SERIES_USED", "Series measured")
BASE = content.private("BASE", "Basis of the values")
NOT_MEASURED = content.private("NOT_MEASURED", "Not measured")


@tolerant()
def write_report(
    exam: DicomExam,
    analysis: Analysis,
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
) -> Written:
    """`objects` are the SEGs and maps that go with it."""
    instances = list(dict.fromkeys(f.instance for phase in exam.frames for f in phase))
    used = ", ".join(dict.fromkeys(instance.series.name for instance in instances))
    notes = [
        (SERIES_USED, used),
        *((BASE, note) for note in basis_notes(analysis.result) + segment_notes(analysis.result)),
        *((ATTENTION, f"{f.message}. Source: {f.source}.") for f in analysis.result.findings),
        *((FLAG, f"{flag.code}: {flag.message}") for flag in analysis.result.flags),
    ]
    segs = {o.phase: o for o in objects if o.kind == "seg" and o.phase is not None}
    groups: list[content.Group | content.SegmentGroup] = [
        content.status_group(edition, notes),
        *content.segment_groups(exam, analysis, segs),
        *content.function_groups(analysis),
        *content.pattern_groups(analysis),
    ]
    return _write("report", groups, instances, objects, edition, folder)


@tolerant()
def write_notice(source: SourceFile, why: Refusal, edition: Edition, folder: Path) -> Written:
    """A report with no numbers: the study was refused, or its result is withdrawn."""
    groups = [content.status_group(edition, [(NOT_MEASURED, str(why))])]
    return _write("not measured", groups, [source], [], edition, folder)


def _stand_in(study_uid: str, series_uid: str, sop_class: str, sop_uid: str) -> Dataset:
    """As much of an object as highdicom needs to refer to it."""
    uids = {"SeriesInstanceUID": series_uid, "SOPClassUID": sop_class, "SOPInstanceUID": sop_uid}
    return filled(Dataset(), {"StudyInstanceUID": study_uid, **uids})


def _stand_ins(study_uid: str, objects: Iterable[Written]) -> list[Dataset]:
    return [_stand_in(study_uid, o.series_uid, o.sop_class, o.sop_uid) for o in objects]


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


def _write(
    title: str,
    groups: Sequence[content.Group | content.SegmentGroup],
    instances: list[SourceFile],
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
) -> Written:
    review = edition.review
    study_uid = instances[0].identity.study_uid
    sources = [
        _stand_in(study_uid, i.series.uid, i.sop_class or MRImageStorage, i.sop_uid)
        for i in instances
    ]
    sources[0].update(patient_and_study(instances[0]))
    tree = hd.sr.MeasurementReport(
        observation_context=_observers(edition),
        procedure_reported=CARDIAC_MRI,
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = hd.sr.Comprehensive3DSR(
        evidence=[*sources, *_stand_ins(study_uid, objects)],
        content=tree[0],
        previous_versions=_stand_ins(study_uid, edition.replaces) or None,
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
    if review:
        report.VerifyingObserverSequence[0].VerificationDateTime = f"{review.at:%Y%m%d%H%M%S%z}"
    return save(report, folder, "sr", "report.dcm")
