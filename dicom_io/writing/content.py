"""The measurement groups of the structured report (TID 1411 and TID 1501)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from dicom_io.selection.assemble import DicomExam
from dicom_io.writing import items
from dicom_io.writing.datasets import item
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.images import STRUCTURES, segment_number
from dicom_io.writing.items import CONTEXT, MODIFIES, PROPERTY
from dicom_io.writing.sources import frame_reference
from pipeline import measurements as table
from pipeline.measurements import MEASUREMENTS, PATTERNS, Code, Measurement, private
from pipeline.types import LV, MYOCARDIUM, RV, Analysed, Analysis, Step

Note = tuple[Code, str]

GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
SITE = Code("363698007", "SCT", "Finding Site")
METHOD = Code("370129005", "SCT", "Measurement Method")
SEGMENT = Code("121191", "DCM", "Referenced Segment")
SOURCE_IMAGE = Code("121233", "DCM", "Source image for segmentation")
COMMENT = Code("121106", "DCM", "Comment")
IMPRESSION = Code("121073", "DCM", "Impression")
INDEX = Code("121425", "DCM", "Index")
CYCLE_POINT = Code("272518008", "SCT", "Cardiac Cycle Point")
PHASES = {
    "ED": Code("416190007", "SCT", "End diastole"),
    "ES": Code("416430001", "SCT", "End systole"),
}
PAPILLARY = Code("122670", "DCM", "Papillary Muscle Included/Excluded")
INCLUDED = Code("122621", "DCM", "Papillary Muscle Included")
EXCLUDED = Code("122620", "DCM", "Papillary Muscle Excluded")
SEGMENTED = {
    ("ED", LV): "lv_edv_ml",
    ("ES", LV): "lv_esv_ml",
    ("ED", MYOCARDIUM): "lv_mass_g",
    ("ED", RV): "rv_edv_ml",
    ("ES", RV): "rv_esv_ml",
}
"""The measurements that are of one segment of one SEG."""
VOXEL_SUM = Code("126030", "DCM", "Sum of segmented voxel method for volume")
CUT_DISCS = private("CUT_DISCS", "Sum of discs, cut at the valve plane")
"""Such a volume differs from that of its segment's voxels, by up to half the basal slice."""
INTERVAL = (
    private("INTERVAL_LOW", "Lower limit of the 90% interval"),
    private("INTERVAL_HIGH", "Upper limit of the 90% interval"),
)
RANGE = (
    Code("385524004", "SCT", "Normal Range Lower Limit"),
    Code("371933006", "SCT", "Normal Range Upper Limit"),
)
NORMALITY = Code("121402", "DCM", "Normality")
MARKS = {
    "low": Code("371880002", "SCT", "Abnormally Low"),
    "high": Code("371879000", "SCT", "Abnormally High"),
    "borderline": Code("371934000", "SCT", "Normality Undetermined"),
}
WALL_MOTION = private("WALL_MOTION", "Wall motion, as the reviewer scored it")
SCORES = {
    "normal": Code("373122000", "SCT", "Normal wall motion"),
    "hypokinetic": Code("37706002", "SCT", "Hypokinesis"),
    "akinetic": Code("195675009", "SCT", "Akinesis"),
    "dyskinetic": Code("25437005", "SCT", "Dyskinesis"),
}
GROUPS = {
    "lv": ("LV function", LV),
    "rv": ("RV function", RV),
    "body": ("Patient", None),
    "saliency": ("Motion saliency", MYOCARDIUM),
}


@cache
def _modifier(name: Code, value: Code) -> Dataset:
    return items.code(name, value, MODIFIES)


def _site(label: int) -> Dataset:
    return _modifier(SITE, Code(*STRUCTURES[label][1][:3]))


def _measured(m: Measurement, value: float, *properties: Dataset) -> Dataset:
    modifiers = [_modifier(CYCLE_POINT, PHASES[m.phase])] if m.phase else []
    if m.indexes:
        modifiers.append(_modifier(INDEX, MEASUREMENTS["body_surface_m2"].code))
    return items.number(m.code, value, m.unit, *modifiers, *properties)


def _properties(result: Analysed, key: str) -> list[Dataset]:
    """Its mark, range and interval."""
    limits: list[tuple[Code, float]] = []
    if reference := result.ranges.get(key):
        limits += zip(RANGE, (reference.low, reference.high), strict=True)
    if interval := result.intervals.get(key):
        limits += zip(INTERVAL, interval, strict=True)
    unit, mark = MEASUREMENTS[key].unit, result.mark(key)
    return [
        *([items.code(NORMALITY, MARKS[mark], PROPERTY)] if mark else []),
        *(items.number(name, end, unit, relationship=PROPERTY) for name, end in limits),
    ]


def _numbers(result: Analysed, keys: Iterable[str]) -> list[Dataset]:
    known = ((key, value) for key in keys if (value := result.values.get(key)) is not None)
    return [_measured(MEASUREMENTS[key], value, *_properties(result, key)) for key, value in known]


def group(name: str, content: Iterable[Dataset], template: str = "1501") -> Dataset:
    tracking = (
        items.text(TRACKING_ID, name, CONTEXT),
        items.uid(TRACKING_UID, generate_uid(None), CONTEXT),
    )
    return items.container(GROUP, [*tracking, *content], template)


def text_group(name: str, notes: Iterable[Note]) -> Dataset:
    return group(name, [items.text(*note) for note in notes])


def _family(key: str) -> list[str]:
    return [m.key for m in MEASUREMENTS.values() if key in (m.key, m.indexes)]


def segment_groups(
    exam: DicomExam, analysis: Analysis, segs: Mapping[int, Written]
) -> list[Dataset]:
    result, groups = analysis.result, []
    sources = {
        phase: [items.image(SOURCE_IMAGE, frame_reference(frame)) for frame in exam.frames[phase]]
        for phase in result.measured_phases
    }
    for (phase_name, label), key in SEGMENTED.items():
        side = MEASUREMENTS[key].group
        phase, base = result.extremes(side)[phase_name == "ES"], result.bases.get(side)
        if label not in analysis.trusted_labels:
            continue
        cut = base is not None and any(curve[phase] for curve in base.cut_ml.values())
        segment = item(
            ReferencedSOPClassUID=segs[phase].sop_class,
            ReferencedSOPInstanceUID=segs[phase].sop_uid,
            ReferencedSegmentNumber=segment_number(analysis, label),
        )
        content = [
            items.image(SEGMENT, segment),
            *sources[phase],
            _modifier(METHOD, CUT_DISCS if cut else VOXEL_SUM),
            _site(label),
            _modifier(PAPILLARY, EXCLUDED if label == MYOCARDIUM else INCLUDED),
            *_numbers(result, _family(key)),
        ]
        groups.append(group(f"{STRUCTURES[label][0]} {phase_name}", content, "1411"))
    return groups


def function_groups(result: Analysed, *prefixes: str) -> list[Dataset]:
    """The values of these groups that are not of one segment, with the EF first."""
    elsewhere = {member for key in SEGMENTED.values() for member in _family(key)}
    groups = []
    for prefix in prefixes:
        name, label = GROUPS[prefix]
        keys = [k for k, m in MEASUREMENTS.items() if m.group == prefix and k not in elsewhere]
        if numbers := _numbers(result, sorted(keys, key=lambda key: "_ef_" not in key)):
            groups.append(group(name, [*([_site(label)] if label else []), *numbers]))
    return groups


def wall_groups(result: Analysed, scores: Sequence[str | None] | None) -> list[Dataset]:
    groups = []
    for index, segment in enumerate(table.AHA_SEGMENTS):
        values = ((m, result.segments[key][index]) for key, m in table.SEGMENTAL.items())
        content = [_measured(m, value) for m, value in values if value is not None]
        if scores and (score := scores[index]):
            content.append(items.code(WALL_MOTION, SCORES[score]))
        if content:
            groups.append(group(f"AHA segment {index + 1}", [_modifier(SITE, segment), *content]))
    return groups


def _pattern(name: Code, label: str) -> Dataset:
    """Private codes, because a standard one would state a disease, or health, as a finding."""
    return items.code(name, private(f"PATTERN_{label}", PATTERNS[label]))


def _step_group(position: int, step: Step, *, indexed: bool) -> Dataset:
    content = [
        _pattern(private("TESTED", "Pattern tested"), step.label),
        items.number(private("START", "Score of the average patient"), step.start, "1"),
    ]
    for term in step.terms:
        feature = private(f"F_{term.feature.upper()}"[:16], table.FEATURES[term.feature])
        value, unit = table.feature_quantity(term.feature, term.value, indexed=indexed)
        of_feature = _modifier(private("FEATURE", "Cascade feature"), feature)
        content += [
            items.number(feature, value, unit),
            items.number(private("SHARE", "Share of the score"), term.share, "1", of_feature),
        ]
    content += [
        items.number(private("SCORE", "Score, which matches from 0"), step.score, "1"),
        items.number(Code("122157", "DCM", "Probability"), step.percent, "%"),
        items.text(private("OUTCOME", "Outcome"), "matched" if step.matched else "not matched"),
    ]
    return group(f"Cascade step {position}", content)


def pattern_groups(result: Analysed) -> list[Dataset]:
    diagnosis = result.diagnosis
    content = [items.text(COMMENT, table.SCOPE)]
    if diagnosis.label:
        content.append(_pattern(private("SUGGESTED", "Suggested pattern"), diagnosis.label))
    if diagnosis.runner_up:
        name = private("RUNNER_UP", "Runner-up in a close call")
        content.append(_pattern(name, diagnosis.runner_up))
    if diagnosis.steps:
        content.append(items.text(COMMENT, table.SCORING))
    steps = enumerate(diagnosis.steps, 1)
    return [
        group("Suggested pattern", content),
        *(_step_group(position, step, indexed=diagnosis.indexed) for position, step in steps),
    ]


def status_group(edition: Edition, notes: Iterable[Note]) -> Dataset:
    version = f"{edition.software}, model {edition.model}"
    content = [
        items.text(COMMENT, edition.notice),
        items.text(Code("111001", "DCM", "Algorithm Name"), "cinebeat"),
        items.text(Code("111003", "DCM", "Algorithm Version"), version),
    ]
    if edition.review and edition.review.label:
        content.append(_pattern(private("CHOSEN", "Reviewer's choice"), edition.review.label))
    if edition.review and edition.review.comment:
        content.append(items.text(private("REVIEW", "Reviewer's comment"), edition.review.comment))
    return group("Status", [*content, *(items.text(*note) for note in notes)])
