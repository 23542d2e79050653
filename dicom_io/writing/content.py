"""The measurement groups of the structured report (TID 1411 and TID 1501)."""

from collections.abc import Iterable, Mapping
from functools import cache

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.encoded import encode, with_items
from dicom_io.writing.images import STRUCTURES, segment_number
from dicom_io.writing.sources import reference
from pipeline import measurements as table
from pipeline.measurements import MEASUREMENTS, PATTERNS, Measurement
from pipeline.types import LV, MYOCARDIUM, RV, Analysis, Step

Concept = table.Code

BLANK_NUMBER = "0.00000000000001"
BLANK_UID = "2.25." + "1" * 39
"""Of full width, so that a value can take their place in an item that is already encoded."""
INDEX = Concept("121425", "DCM", "Index")
CYCLE_POINT = Concept("272518008", "SCT", "Cardiac Cycle Point")
PHASES = {
    "ED": Concept("416190007", "SCT", "End diastole"),
    "ES": Concept("416430001", "SCT", "End systole"),
}
SEGMENTED = {
    ("ED", LV): "lv_edv_ml",
    ("ES", LV): "lv_esv_ml",
    ("ED", MYOCARDIUM): "lv_mass_g",
    ("ED", RV): "rv_edv_ml",
    ("ES", RV): "rv_esv_ml",
}
"""The measurements that are of one segment of one SEG."""
GROUPS = {
    "lv": ("LV function", STRUCTURES[LV][1]),
    "rv": ("RV function", STRUCTURES[RV][1]),
    "saliency": ("Motion saliency", STRUCTURES[MYOCARDIUM][1]),
    "body": ("Patient", None),
}


def private(value: str, meaning: str) -> Code:
    return Code(*table.private(value, meaning))


def text(name: Code, value: str) -> bytes:
    return encode(hd.sr.TextContentItem(name, value, relationship_type="CONTAINS"))


@cache
def _blank_number(
    name: Concept, unit: str, modifiers: tuple[tuple[Concept, Concept], ...]
) -> bytes:
    units = Code(unit, "UCUM", "no units" if unit == "1" else unit)
    item = hd.sr.NumContentItem(Code(*name), 0.0, units, relationship_type="CONTAINS")
    item.MeasuredValueSequence[0].NumericValue = BLANK_NUMBER
    del item.MeasuredValueSequence[0].FloatingPointValue
    if modifiers:
        item.ContentSequence = hd.sr.ContentSequence(
            [
                hd.sr.CodeContentItem(
                    Code(*kind), Code(*value), relationship_type="HAS CONCEPT MOD"
                )
                for kind, value in modifiers
            ]
        )
    return encode(item)


def number(name: Concept, value: float, unit: str, *modifiers: tuple[Concept, Concept]) -> bytes:
    digits = f"{value:.10g}".ljust(len(BLANK_NUMBER))
    return _blank_number(name, unit, modifiers).replace(BLANK_NUMBER.encode(), digits.encode())


def _measured(measurement: Measurement, value: float) -> bytes:
    modifiers = [(CYCLE_POINT, PHASES[measurement.phase])] if measurement.phase else []
    if measurement.indexes:
        modifiers.append((INDEX, MEASUREMENTS["body_surface_m2"].code))
    return number(measurement.code, value, measurement.unit, *modifiers)


def _filled(head: Dataset, first: bytes, items: Iterable[bytes]) -> bytes:
    """A group's container, its identifying items with a new tracking UID, then its content."""
    while len(uid := generate_uid(None)) != len(BLANK_UID):
        pass
    identity = first.replace(BLANK_UID.encode(), uid.encode())
    return encode(with_items(head, ContentSequence=[identity, *items]))


@cache
def _blank_group(name: str, site: Code | None) -> tuple[Dataset, bytes]:
    head = hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(BLANK_UID, name),
        finding_sites=[hd.sr.FindingSite(site)] if site else None,
    )[0]
    return head, b"".join(map(encode, head.ContentSequence))


def group(name: str, items: Iterable[bytes], site: Code | None = None) -> bytes:
    return _filled(*_blank_group(name, site), items)


def _numbers(analysis: Analysis, keys: Iterable[str]) -> list[bytes]:
    values = ((MEASUREMENTS[key], analysis.result.values[key]) for key in keys)
    return [_measured(measurement, value) for measurement, value in values if value is not None]


def _family(key: str) -> list[str]:
    return [m.key for m in MEASUREMENTS.values() if key in (m.key, m.indexes)]


def segment_groups(exam: DicomExam, analysis: Analysis, segs: Mapping[int, Written]) -> list[bytes]:
    groups = []
    for (phase_name, label), key in SEGMENTED.items():
        phase = analysis.ed_phase if phase_name == "ED" else analysis.es_phase
        if label not in analysis.trusted_labels:
            continue
        name, site = STRUCTURES[label]
        made = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=hd.sr.TrackingIdentifier(BLANK_UID, f"{name} {phase_name}"),
            referenced_segment=hd.sr.ReferencedSegment(
                sop_class_uid=segs[phase].sop_class,
                sop_instance_uid=segs[phase].sop_uid,
                segment_number=segment_number(analysis, label),
                source_images=[
                    hd.sr.SourceImageForSegmentation(
                        reference(frame.instance).ReferencedSOPClassUID,
                        frame.instance.sop_uid,
                        None if frame.number is None else [frame.number],
                    )
                    for frame in exam.frames[phase]
                ],
            ),
            method=codes.DCM.SumOfSegmentedVoxelMethodForVolume,
            finding_sites=[hd.sr.FindingSite(site)],
        )
        first = b"".join(map(encode, made[0].ContentSequence))
        groups.append(_filled(made[0], first, _numbers(analysis, _family(key))))
    return groups


def function_groups(analysis: Analysis) -> list[bytes]:
    elsewhere = {member for key in SEGMENTED.values() for member in _family(key)}
    groups = []
    for prefix, (name, site) in GROUPS.items():
        keys = [
            m.key for m in MEASUREMENTS.values() if m.group == prefix and m.key not in elsewhere
        ]
        if items := _numbers(analysis, keys):
            groups.append(group(name, items, site))
    for index, segment in enumerate(table.AHA_SEGMENTS):
        values = ((m, analysis.result.segments[key][index]) for key, m in table.SEGMENTAL.items())
        if items := [_measured(m, value) for m, value in values if value is not None]:
            groups.append(group(f"AHA segment {index + 1}", items, Code(*segment)))
    return groups


def _pattern(name: Code, label: str) -> bytes:
    """Private codes, because a standard one would state a disease, or health, as a finding."""
    value = private(f"PATTERN_{label}", PATTERNS[label])
    return encode(hd.sr.CodeContentItem(name, value, relationship_type="CONTAINS"))


def _step_group(position: int, step: Step, *, indexed: bool) -> bytes:
    items = [_pattern(private("TESTED", "Pattern tested"), step.label)]
    for term in step.terms:
        feature = table.private(f"F_{term.feature.upper()}"[:16], table.FEATURES[term.feature])
        unit = table.feature_unit(term.feature, indexed=indexed)
        share = table.private("CONTRIBUTION", "Contribution to the log-odds")
        of_feature = table.private("FEATURE", "Cascade feature"), feature
        items.append(number(feature, round(term.value, 3), unit))
        items.append(number(share, round(term.contribution, 3), "1", of_feature))
    items += [
        number(table.private("INTERCEPT", "Intercept"), round(step.intercept, 3), "1"),
        number(Concept("122157", "DCM", "Probability"), round(100 * step.probability, 1), "%"),
        text(private("OUTCOME", "Outcome"), "matched" if step.matched else "not matched"),
    ]
    return group(f"Cascade step {position}", items)


def pattern_groups(analysis: Analysis) -> list[bytes]:
    diagnosis = analysis.result.diagnosis
    items = [text(codes.DCM.Comment, table.SCOPE)]
    if diagnosis.label:
        items.append(_pattern(private("SUGGESTED", "Suggested pattern"), diagnosis.label))
    if diagnosis.runner_up:
        items.append(
            _pattern(private("RUNNER_UP", "Runner-up in a close call"), diagnosis.runner_up)
        )
    steps = enumerate(diagnosis.steps, 1)
    return [
        group("Suggested pattern", items),
        *(_step_group(position, step, indexed=diagnosis.indexed) for position, step in steps),
    ]


def status_group(edition: Edition, notes: Iterable[tuple[Code, str]]) -> bytes:
    items = [
        text(codes.DCM.Comment, edition.notice),
        text(codes.DCM.AlgorithmName, "cinebeat"),
        text(codes.DCM.AlgorithmVersion, f"{edition.software}, model {edition.model}"),
    ]
    if edition.review and edition.review.label:
        items.append(_pattern(private("CHOSEN", "Reviewer's choice"), edition.review.label))
    if edition.review and edition.review.comment:
        items.append(text(private("REVIEW", "Reviewer's comment"), edition.review.comment))
    return group("Status", [*items, *(text(*note) for note in notes)])
