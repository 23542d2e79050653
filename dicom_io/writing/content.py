"""The measurement groups of the structured report (TID 1411 and TID 1501)."""

from collections.abc import Iterable, Mapping

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.images import STRUCTURES, segment_number
from dicom_io.writing.sources import reference
from pipeline import measurements as table
from pipeline.measurements import MEASUREMENTS, PATTERNS, Measurement
from pipeline.types import LV, MYOCARDIUM, RV, Analysis, Interval, Step

Concept = table.Code
Item = hd.sr.ContentItem
Group = hd.sr.MeasurementsAndQualitativeEvaluations
SegmentGroup = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations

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
CUT_DISCS = table.private("CUT_DISCS", "Sum of discs, cut at the valve plane")
"""Such a volume differs from that of its segment's voxels, by up to half the basal slice."""
LIMITS = (
    table.private("INTERVAL_LOW", "Lower limit of the 90% interval"),
    table.private("INTERVAL_HIGH", "Upper limit of the 90% interval"),
)
GROUPS = {
    "lv": ("LV function", STRUCTURES[LV][1]),
    "rv": ("RV function", STRUCTURES[RV][1]),
    "saliency": ("Motion saliency", STRUCTURES[MYOCARDIUM][1]),
    "body": ("Patient", None),
}


def private(value: str, meaning: str) -> Code:
    return Code(*table.private(value, meaning))


def text(name: Code, value: str) -> Item:
    return hd.sr.TextContentItem(name, value, relationship_type="CONTAINS")


def number(name: Concept, value: float, unit: str, *modifiers: tuple[Concept, Concept]) -> Item:
    units = Code(unit, "UCUM", "no units" if unit == "1" else unit)
    item = hd.sr.NumContentItem(Code(*name), float(value), units, relationship_type="CONTAINS")
    if modifiers:
        item.ContentSequence = hd.sr.ContentSequence(
            [
                hd.sr.CodeContentItem(
                    Code(*kind), Code(*value), relationship_type="HAS CONCEPT MOD"
                )
                for kind, value in modifiers
            ]
        )
    return item


def _measured(measurement: Measurement, value: float, interval: Interval | None = None) -> Item:
    modifiers = [(CYCLE_POINT, PHASES[measurement.phase])] if measurement.phase else []
    if measurement.indexes:
        modifiers.append((INDEX, MEASUREMENTS["body_surface_m2"].code))
    item = number(measurement.code, value, measurement.unit, *modifiers)
    if interval:
        units = item.MeasuredValueSequence[0].MeasurementUnitsCodeSequence[0]
        limits = [
            hd.sr.NumContentItem(Code(*name), end, units, relationship_type="HAS PROPERTIES")
            for name, end in zip(LIMITS, interval, strict=True)
        ]
        item.ContentSequence = hd.sr.ContentSequence([*item.get("ContentSequence", []), *limits])
    return item


def _tracking(name: str) -> hd.sr.TrackingIdentifier:
    return hd.sr.TrackingIdentifier(generate_uid(None), name)


def group(name: str, items: Iterable[Item], site: Code | None = None) -> Group:
    made = Group(_tracking(name), finding_sites=[hd.sr.FindingSite(site)] if site else None)
    made[0].ContentSequence.extend(items)
    return made


def _numbers(analysis: Analysis, keys: Iterable[str]) -> list[Item]:
    values, intervals = analysis.result.values, analysis.result.intervals
    known = ((key, value) for key in keys if (value := values.get(key)) is not None)
    return [_measured(MEASUREMENTS[key], value, intervals.get(key)) for key, value in known]


def _family(key: str) -> list[str]:
    return [m.key for m in MEASUREMENTS.values() if key in (m.key, m.indexes)]


def segment_groups(
    exam: DicomExam, analysis: Analysis, segs: Mapping[int, Written]
) -> list[SegmentGroup]:
    groups = []
    for (phase_name, label), key in SEGMENTED.items():
        side = MEASUREMENTS[key].group
        phase, base = (
            analysis.result.extremes(side)[phase_name == "ES"],
            analysis.result.bases.get(side),
        )
        cut = base is not None and any(curve[phase] for curve in base.cut_ml.values())
        if label not in analysis.trusted_labels:
            continue
        name, site = STRUCTURES[label]
        made = SegmentGroup(
            tracking_identifier=_tracking(f"{name} {phase_name}"),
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
            method=Code(*CUT_DISCS) if cut else codes.DCM.SumOfSegmentedVoxelMethodForVolume,
            finding_sites=[hd.sr.FindingSite(site)],
        )
        made[0].ContentSequence.extend(_numbers(analysis, _family(key)))
        groups.append(made)
    return groups


def function_groups(analysis: Analysis) -> list[Group]:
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


def _pattern(name: Code, label: str) -> Item:
    """Private codes, because a standard one would state a disease, or health, as a finding."""
    value = private(f"PATTERN_{label}", PATTERNS[label])
    return hd.sr.CodeContentItem(name, value, relationship_type="CONTAINS")


def _step_group(position: int, step: Step, *, indexed: bool) -> Group:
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


def pattern_groups(analysis: Analysis) -> list[Group]:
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


def status_group(edition: Edition, notes: Iterable[tuple[Code, str]]) -> Group:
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
