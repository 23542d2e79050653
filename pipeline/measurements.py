"""The one definition of each reported number. The SR, JSON, SQL rows, figure and page read it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pipeline.types import LV, MYOCARDIUM, RV, Analysed, Diagnosis, Interval, Range

PRIVATE_SCHEME = "99CINEBEAT"
STRUCTURE_COLOURS = {RV: (86, 180, 233), MYOCARDIUM: (0, 200, 140), LV: (240, 120, 60)}


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str


def private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


@dataclass(frozen=True)
class Measurement:
    key: str
    """`<group>_<field>`: `lv_edv_ml` is `result["lv"]["edv_ml"]`."""
    name: str
    unit: str
    """In UCUM."""
    code: Code
    decimals: int = 1
    phase: str | None = None
    indexes: str | None = None
    """The key of the measurement that this is, divided by body surface area."""

    @property
    def group(self) -> str:
        return self.key.partition("_")[0]

    @property
    def field(self) -> str:
        return self.key.partition("_")[2]

    @property
    def shown_unit(self) -> str:
        special = {"1": "", "{H.B.}/min": "/min"}
        plain = self.unit.replace("ml", "mL").replace("l/min", "L/min").replace("m2", "m²")
        return special.get(self.unit, plain)

    @property
    def phrase(self) -> str:
        """Its name within a sentence."""
        return self.name if self.name[1].isupper() else self.name[0].lower() + self.name[1:]

    def rounded(self, value: float | None) -> float | None:
        if value is None or value != value:
            return None
        return round(float(value), self.decimals) + 0.0

    def text(self, value: float | None) -> str:
        return "–" if value is None else f"{value:.{self.decimals}f}"

    def quantity(self, value: float | None) -> str:
        """With its unit."""
        space = "" if self.shown_unit in ("", "%") else " "
        return f"{self.text(value)}{space}{self.shown_unit}"

    def range_text(self, reference: Range | None) -> str:
        return "" if reference is None else f"{reference.low:g} to {reference.high:g}"

    def rounded_out(self, interval: Interval) -> Interval:
        low, high = (round(end * 10**self.decimals, 6) for end in interval)
        return math.floor(low) / 10**self.decimals, math.ceil(high) / 10**self.decimals

    def interval_text(self, interval: Interval | None) -> str:
        return "" if interval is None else " to ".join(map(self.text, interval))


def _with_index(plain: Measurement, code: Code | None = None) -> tuple[Measurement, Measurement]:
    return plain, replace(
        plain,
        key=f"{plain.key}_m2",
        name=f"{plain.name} index",
        unit=f"{plain.unit}/m2",
        code=code or plain.code,
        indexes=plain.key,
    )


def _ventricle(side: str, codes: dict[str, tuple[str, str]]) -> list[Measurement]:
    name = side.upper()

    def code(key: str, meaning: str) -> Code:
        return Code(*codes[key], meaning)

    long_name = {"lv": "Left Ventricular", "rv": "Right Ventricular"}[side]
    prefix = "RV " if side == "rv" else ""
    edv, esv = code("edv", f"{long_name} ED Volume"), code("esv", f"{long_name} ES Volume")
    ef = code("ef", f"{long_name} Ejection Fraction by MR")
    stroke, output = code("sv", f"{prefix}Stroke Volume"), code("co", f"{prefix}Cardiac Output")
    return [
        *_with_index(Measurement(f"{side}_edv_ml", f"{name} EDV", "ml", edv, phase="ED")),
        *_with_index(Measurement(f"{side}_esv_ml", f"{name} ESV", "ml", esv, phase="ES")),
        *_with_index(
            Measurement(f"{side}_sv_ml", f"{name} stroke volume", "ml", stroke),
            code("si", f"{prefix}Stroke Index"),
        ),
        Measurement(f"{side}_ef_percent", f"{name} EF", "%", ef),
        *_with_index(
            Measurement(f"{side}_output_l_min", f"{name} output", "l/min", output, decimals=2),
            code("ci", f"{prefix}Cardiac Index"),
        ),
        Measurement(
            f"{side}_peak_ejection_ml_s",
            f"{name} peak ejection rate",
            "ml/s",
            Code("122616", "DCM", "Peak Ejection Rate"),
            decimals=0,
        ),
        Measurement(
            f"{side}_peak_filling_ml_s",
            f"{name} peak filling rate",
            "ml/s",
            Code("122618", "DCM", "Peak Filling Rate"),
            decimals=0,
        ),
    ]


_LV_CODES = {
    "edv": ("8821-1", "LN"),
    "esv": ("8823-7", "LN"),
    "ef": ("8811-2", "LN"),
    "sv": ("90096001", "SCT"),
    "si": ("277381004", "SCT"),
    "co": ("82799009", "SCT"),
    "ci": ("54993008", "SCT"),
}
_RV_CODES = {
    "edv": ("8822-9", "LN"),
    "esv": ("8824-5", "LN"),
    "ef": ("8818-7", "LN"),
    "sv": ("429483009", "SCT"),
    "si": ("429619008", "SCT"),
    "co": ("428628004", "SCT"),
    "ci": ("427990004", "SCT"),
}
_MASS = Code("18087-7", "LN", "Left Ventricle Mass")
_THICKNESS = Code("122445", "DCM", "Wall Thickness")
_THICKENING = Code("59092-7", "LN", "% Thickening")
_CIRCUMFERENTIAL = Code("130677", "DCM", "Circumferential Lagrangian strain")
_RADIAL = Code("130675", "DCM", "Radial Lagrangian strain")
_CIRCUMFERENTIAL_TIME = private("TTP_CIRC", "Time to peak circumferential strain")
_RADIAL_TIME = private("TTP_RADIAL", "Time to peak radial strain")
_DISPERSION = private("SAL_DISPERSION", "Motion saliency dispersion")
_MAX_THICKNESS = private("MAX_THICKNESS", "Maximal wall thickness")
_EDD = Code("29436-3", "LN", "Left Ventricle Internal End Diastolic Dimension")
_ESD = Code("29438-9", "LN", "Left Ventricle Internal Systolic Dimension")

_STRAIN = [
    Measurement("circumferential_strain_percent", "Circumferential strain", "%", _CIRCUMFERENTIAL),
    Measurement("radial_strain_percent", "Radial strain", "%", _RADIAL, decimals=0),
    Measurement(
        "circumferential_peak_ms", "Time to circumferential peak", "ms", _CIRCUMFERENTIAL_TIME, 0
    ),
    Measurement("radial_peak_ms", "Time to radial peak", "ms", _RADIAL_TIME, decimals=0),
]

REGIONS = ("septal", "anterior", "lateral", "inferior")

MEASUREMENTS = {
    m.key: m
    for m in [
        *_ventricle("lv", _LV_CODES),
        *_with_index(Measurement("lv_mass_g", "LV mass", "g", _MASS, phase="ED")),
        Measurement("lv_max_wall_mm", "Thickest wall", "mm", _MAX_THICKNESS, phase="ED"),
        Measurement("lv_edd_mm", "LV ED diameter", "mm", _EDD, decimals=0, phase="ED"),
        Measurement("lv_esd_mm", "LV ES diameter", "mm", _ESD, decimals=0, phase="ES"),
        *(replace(m, key=f"lv_{m.key}") for m in _STRAIN),
        *_ventricle("rv", _RV_CODES),
        Measurement(
            "body_surface_m2", "Body surface area", "m2", Code("8277-6", "LN", "BSA"), decimals=2
        ),
        Measurement(
            "body_heart_rate_bpm", "Heart rate", "{H.B.}/min", Code("8867-4", "LN", "Heart rate"), 0
        ),
        *(
            Measurement(
                f"saliency_{phase.lower()}_{region}",
                f"Saliency dispersion, {region}, {phase}",
                "1",
                private(f"SAL_{region.upper()}", f"Motion saliency dispersion, {region} wall"),
                decimals=2,
                phase=phase,
            )
            for phase in ("ED", "ES")
            for region in REGIONS
        ),
    ]
}

SEGMENTAL = {
    m.key: m
    for m in [
        Measurement("thickness_mm", "Wall thickness", "mm", _THICKNESS, phase="ED"),
        Measurement("thickening_percent", "Wall thickening", "%", _THICKENING, decimals=0),
        *_STRAIN,
        Measurement("saliency_ed", "Saliency dispersion, ED", "1", _DISPERSION, 2, phase="ED"),
        Measurement("saliency_es", "Saliency dispersion, ES", "1", _DISPERSION, 2, phase="ES"),
    ]
}

WITHHELD_SEGMENTS = dict.fromkeys(
    (m.key for m in _STRAIN),
    "Strain and its timing are given for the whole wall only, because a cine shows too little "
    "texture to place them in a segment.",
)
"""docs/model.md has their errors and their repeatability."""

AHA_SEGMENTS = tuple(
    Code(value, "SCT", f"left ventricle {name} segment")
    for name, value in [
        ("basal anterior", "264850008"),
        ("basal anteroseptal", "396482007"),
        ("basal inferoseptal", "396646008"),
        ("basal inferior", "264846001"),
        ("basal inferolateral", "396652009"),
        ("basal anterolateral", "396654005"),
        ("mid anterior", "264848000"),
        ("mid anteroseptal", "396647004"),
        ("mid inferoseptal", "396649001"),
        ("mid inferior", "264847005"),
        ("mid inferolateral", "396655006"),
        ("mid anterolateral", "396656007"),
        ("apical anterior", "264844003"),
        ("apical septal", "264845002"),
        ("apical inferior", "264849008"),
        ("apical lateral", "264853005"),
    ]
)
SEGMENT_NAMES = tuple(
    code.meaning.removeprefix("left ventricle ").removesuffix(" segment") for code in AHA_SEGMENTS
)
WALL_MOTION = ("normal", "hypokinetic", "akinetic", "dyskinetic")
"""What a reviewer can say of a segment."""

FEATURES = {
    "rv_edv": "RV end-diastolic volume",
    "lv_esv": "LV end-systolic volume",
    "rv_ef": "RV ejection fraction",
    "lv_ef": "LV ejection fraction",
    "rv_lv_ratio": "RV cavity to LV with its wall",
    "myocardium_cavity_ratio": "Myocardium to cavity ratio",
    "max_thickness": "Maximal wall thickness",
    "rmd": "Radius motion disparity",
    "tmd": "Thickness motion disparity",
    "es_thickness_spread": "Spread of ES wall thickness",
    "es_rv_lv_ratio": "RV cavity to LV with its wall, at ES",
}
"""Zheng 2019, Table 1, and two more."""
VOLUME_FEATURES = ("rv_edv", "lv_esv")

PATTERNS = {
    "RVA": "abnormal right ventricle pattern",
    "HCM": "hypertrophic pattern",
    "DCM": "dilated pattern",
    "MINF": "reduced EF, infarct-like pattern",
    "NOR": "none of the four patterns matched",
}
"""The only wording of the labels. None is a diagnosis, and NOR does not mean healthy."""

DISCLAIMER = "Research use, not a medical device"
INTERVAL_NOTE = (
    "Intervals are 90% intervals against the readers of {readers}. "
    "Readers elsewhere draw differently, and a corrected value has none."
)
SCOPE = "The cascade knows only five conditions. Its label is a suggested pattern, not a finding."
SCORING = (
    "Each step starts at the score of its average training patient, and each feature adds a share "
    "for how far this patient differs. The first step to reach the cut-off of 0 gives the pattern. "
    "Scores are log-odds."
)


def feature_unit(feature: str, *, indexed: bool) -> str:
    if feature in VOLUME_FEATURES:
        return "ml/m2" if indexed else "ml"
    return "mm" if "thickness" in feature else "1"


def _describe(diagnosis: Diagnosis) -> str:
    if diagnosis.label is None:
        return "no pattern suggested"
    text = f"{PATTERNS[diagnosis.label]} ({diagnosis.label})"
    if diagnosis.runner_up:
        return f"{text}; a close call, runner-up {PATTERNS[diagnosis.runner_up]}"
    return text


def basis_notes(result: Analysed) -> list[str]:
    """What a reader should know beside the volumes. Slices and phases count from 1."""
    notes = []
    for side, base in result.bases.items():
        if key := base.key_slice:
            notes.append(
                f"{side.upper()} EF rests most on slice {key.slice + 1} at {key.moment} "
                f"({key.chance:.0%} likely to count): "
                f"{key.ef_with_percent}% with it, {key.ef_without_percent}% without."
            )
    if own := [
        f"{n} is phase {p + 1}" for p, n in result.measured_phases.items() if n.startswith("RV")
    ]:
        notes.append(f"{', and '.join(own)}.")
    readers = result.provenance.get("readers", "the data that the model was calibrated on")
    return [*notes, INTERVAL_NOTE.format(readers=readers)] if result.intervals else notes


def segment_notes(result: Analysed) -> list[str]:
    """What a reader should know beside the segments."""
    margins = [
        f"{SEGMENTAL[key].text(margin)} {'points' if key.endswith('percent') else 'mm'} of "
        f"{SEGMENTAL[key].name.lower()}"
        for key, margin in result.segment_margins.items()
    ]
    within = f"Nine in ten segments lie within {' and '.join(margins)} of a reader's."
    return [*([within] if margins else []), *dict.fromkeys(result.withheld.values())]


def feature_quantity(feature: str, value: float, *, indexed: bool) -> tuple[float, str]:
    """Rounded, in the UCUM unit that the table of measurements uses: an EF is in percent."""
    if feature.endswith("_ef"):
        return round(100 * value, 1), "%"
    unit = feature_unit(feature, indexed=indexed)
    return round(value, 2 if unit == "1" else 1), unit


def feature_text(feature: str, value: float, *, indexed: bool) -> str:
    value, unit = feature_quantity(feature, value, indexed=indexed)
    shown = unit if unit == "%" else " " + unit.replace("ml", "mL").replace("m2", "m²")
    return f"{value:.2f}" if unit == "1" else f"{value:.1f}{shown}"


def tabled(
    values: Mapping[str, float],
    segments: Mapping[str, Iterable[float]],
    features: Mapping[str, float],
    diagnosis: Diagnosis,
) -> dict[str, Any]:
    """The fields of a result that these tables define: rounded once, and null where not given."""
    groups: dict[str, dict[str, float | None]] = {}
    for key, m in MEASUREMENTS.items():
        groups.setdefault(m.group, {})[m.field] = m.rounded(values.get(key))
    return {
        "notice": DISCLAIMER,
        **groups,
        "segments": {
            key: tuple(map(m.rounded, segments.get(key, [None] * len(AHA_SEGMENTS))))
            for key, m in SEGMENTAL.items()
        },
        "features": {name: features.get(name) for name in FEATURES},
        "diagnosis": replace(diagnosis, wording=_describe(diagnosis), scope=SCOPE),
    }
