"""The Comprehensive 3D SR on TID 1500."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage

from dicom_io import MANUFACTURER
from dicom_io.reading.assemble import Assembled
from dicom_io.reading.files import uid_from
from dicom_io.reading.frames import Instance
from dicom_io.reading.loops import grouped
from dicom_io.writing import content
from dicom_io.writing.edition import Edition, Written, patient_and_study, save
from dicom_io.writing.sources import reference
from pipeline.measurements import PRIVATE_SCHEME
from pipeline.types import Analysis, Refusal

CARDIAC_MRI = Code("241620005", "SCT", "Cardiac MRI")
FLAG = content.private("FLAG", "Quality flag")
ATTENTION = content.private("ATTENTION", "Measurement past a threshold")
SERIES_USED = content.private("SERIES_USED", "Series measured")
NOT_MEASURED = content.private("NOT_MEASURED", "Not measured")


def write_report(
    assembled: Assembled,
    analysis: Analysis,
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
) -> Written:
    """`objects` are the SEGs and maps that go with it."""
    instances = list(dict.fromkeys(f.instance for phase in assembled.frames for f in phase))
    used = ", ".join(dict.fromkeys(instance.series.name for instance in instances))
    notes = [
        (SERIES_USED, used),
        *((ATTENTION, f"{f.message}. Source: {f.source}.") for f in analysis.findings),
        *((FLAG, f"{flag.code}: {flag.message}") for flag in analysis.flags),
    ]
    segs = {o.phase: o for o in objects if o.kind == "seg" and o.phase is not None}
    groups = [
        content.status_group(edition, notes),
        *content.segment_groups(assembled, analysis, segs),
        *content.function_groups(analysis),
        *content.pattern_groups(analysis),
    ]
    return _write("report", groups, instances, objects, edition, folder)


def write_notice(source: Instance, why: Refusal, edition: Edition, folder: Path) -> Written:
    """A report with no numbers: the study was refused, or its result is withdrawn."""
    groups = [content.status_group(edition, [(NOT_MEASURED, str(why))])]
    return _write("not measured", groups, [source], [], edition, folder)


def _by_series(study_uid: str, references: Iterable[tuple[str, Dataset]]) -> list[Dataset]:
    """The Hierarchical SOP Instance Reference macro, from series UIDs and their instances."""
    study = Dataset()
    study.StudyInstanceUID = study_uid
    study.ReferencedSeriesSequence = []
    for members in grouped(references, lambda pair: pair[0]):
        series = Dataset()
        series.SeriesInstanceUID = members[0][0]
        series.ReferencedSOPSequence = [item for _, item in members]
        study.ReferencedSeriesSequence.append(series)
    return [study]


def _own_reference(written: Written) -> tuple[str, Dataset]:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = written.sop_class, written.sop_uid
    return written.series_uid, item


def _observers(edition: Edition) -> hd.sr.ObservationContext:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=uid_from(MANUFACTURER), name=MANUFACTURER, manufacturer_name=MANUFACTURER
    )
    person = edition.review and hd.sr.ObserverContext(
        codes.DCM.Person, hd.sr.PersonObserverIdentifyingAttributes(edition.review.reviewer)
    )
    return hd.sr.ObservationContext(
        observer_person_context=person,
        observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device),
    )


def _write(
    title: str,
    groups: list[Any],
    instances: list[Instance],
    objects: Sequence[Written],
    edition: Edition,
    folder: Path,
) -> Written:
    review = edition.review
    patient = patient_and_study(instances[0])
    patient.update(
        {"SOPClassUID": MRImageStorage, "SOPInstanceUID": "1.1", "SeriesInstanceUID": "1.1"}
    )
    # The constructor copies and searches the whole tree, so the other groups join afterwards.
    tree = hd.sr.MeasurementReport(
        observation_context=_observers(edition),
        procedure_reported=CARDIAC_MRI,
        imaging_measurements=groups[:1],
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
    report.ContentSequence[-1].ContentSequence.extend(group[0] for group in groups[1:])
    sources = [(instance.series.uid, reference(instance)) for instance in instances]
    report.CurrentRequestedProcedureEvidenceSequence = _by_series(
        patient.StudyInstanceUID, [*sources, *map(_own_reference, objects)]
    )
    if review:
        report.VerifyingObserverSequence[0].VerificationDateTime = f"{review.at:%Y%m%d%H%M%S%z}"
    if edition.replaces:
        report.PredecessorDocumentsSequence = _by_series(
            patient.StudyInstanceUID, [_own_reference(edition.replaces)]
        )
    return save(report, folder, "sr", "report.dcm")
