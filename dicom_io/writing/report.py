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
from dicom_io.selection.loops import grouped
from dicom_io.writing import content
from dicom_io.writing.datasets import filled
from dicom_io.writing.edition import Edition, Written, patient_and_study, save
from dicom_io.writing.encoded import encode, with_items
from pipeline.measurements import PRIVATE_SCHEME
from pipeline.types import Analysis, Refusal

CARDIAC_MRI = Code("241620005", "SCT", "Cardiac MRI")
FLAG = content.private("FLAG", "Quality flag")
ATTENTION = content.private("ATTENTION", "Measurement past a threshold")
SERIES_USED = content.private("SERIES_USED", "Series measured")
NOT_MEASURED = content.private("NOT_MEASURED", "Not measured")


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
        *((ATTENTION, f"{f.message}. Source: {f.source}.") for f in analysis.result.findings),
        *((FLAG, f"{flag.code}: {flag.message}") for flag in analysis.result.flags),
    ]
    segs = {o.phase: o for o in objects if o.kind == "seg" and o.phase is not None}
    groups = [
        content.status_group(edition, notes),
        *content.segment_groups(exam, analysis, segs),
        *content.function_groups(analysis),
        *content.pattern_groups(analysis),
    ]
    return _write("report", groups, instances, objects, edition, folder)


def write_notice(source: SourceFile, why: Refusal, edition: Edition, folder: Path) -> Written:
    """A report with no numbers: the study was refused, or its result is withdrawn."""
    groups = [content.status_group(edition, [(NOT_MEASURED, str(why))])]
    return _write("not measured", groups, [source], [], edition, folder)


def _by_series(study_uid: str, references: Iterable[tuple[str, str, str]]) -> list[bytes]:
    """The Hierarchical SOP Instance Reference macro, from series, class and instance UIDs."""
    study, series, item, all_series = Dataset(), Dataset(), Dataset(), []
    for members in grouped(references, lambda uids: uids[0]):
        series.SeriesInstanceUID, items = members[0][0], []
        for _, sop_class, sop_uid in members:
            item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, sop_uid
            items.append(encode(item))
        all_series.append(encode(with_items(series, ReferencedSOPSequence=items)))
    study.StudyInstanceUID = study_uid
    return [encode(with_items(study, ReferencedSeriesSequence=all_series))]


def _uids(written: Written) -> tuple[str, str, str]:
    return written.series_uid, written.sop_class, written.sop_uid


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
    groups: list[bytes],
    instances: list[SourceFile],
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
) -> Written:
    review = edition.review
    patient = patient_and_study(instances[0])
    filled(
        patient,
        {"SOPClassUID": MRImageStorage, "SOPInstanceUID": "1.1", "SeriesInstanceUID": "1.1"},
    )
    stand_in = hd.sr.TrackingIdentifier(uid_from(title), "replaced by the encoded groups")
    tree = hd.sr.MeasurementReport(
        observation_context=_observers(edition),
        procedure_reported=CARDIAC_MRI,
        imaging_measurements=[hd.sr.MeasurementsAndQualitativeEvaluations(stand_in)],
        title=codes.DCM.ImagingMeasurementReport,
    )
    report = hd.sr.Comprehensive3DSR(
        evidence=[patient],
        content=tree[0],
        record_evidence=False,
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
    *context, measurements = report.ContentSequence
    sources = [(i.series.uid, i.sop_class or MRImageStorage, i.sop_uid) for i in instances]
    study_uid = patient.StudyInstanceUID
    sequences: dict[str, Iterable[bytes]] = {
        "ContentSequence": map(
            encode, [*context, with_items(measurements, ContentSequence=groups)]
        ),
        "CurrentRequestedProcedureEvidenceSequence": _by_series(
            study_uid, [*sources, *map(_uids, objects)]
        ),
    }
    if edition.replaces:
        sequences["PredecessorDocumentsSequence"] = _by_series(
            study_uid, map(_uids, edition.replaces)
        )
    whole = with_items(report, **sequences)
    whole.file_meta = report.file_meta
    return save(whole, folder, "sr", "report.dcm")
