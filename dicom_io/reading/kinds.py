"""Tells from a frame's header whether it could be part of a plain cine, and how it was made."""

import math
import re
from dataclasses import dataclass

from dicom_io.reading.header import Header
from pipeline.types import MAX_PHASES

_BY_IMAGE_TYPE = {
    "a localiser": {"LOCALIZER", "SCOUT", "SURVEY"},
    "late enhancement": {"MYOCARD_EVAL", "PSIR", "LGE", "CR", "M_IR"},
    "perfusion": {"PERFUSION", "PERF", "ASL", "FMRI", "DIFFUSION"},
    "phase contrast": {"VELOCITY", "VELOCITY MAP", "FLOW_ENCODED", "PCA", "M_PCA", "FLOW"},
    "not a magnitude image": {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"},
    "tagging": {"TAG", "TAGGING", "TAGGED", "SPAMM"},
    "a reformat": {"MIP", "MPR", "PROJECTION IMAGE", "REFORMATTED", "SCREEN SAVE"},
}
_MAP = re.compile(r"(^|[ _])MAP$|^T[12].?MAP|^ADC$|^ECV$")
_VELOCITY_ENCODED = re.compile(r"_v\d+", re.IGNORECASE)
_NOT_AT_REST = re.compile(
    r"stress|dobut|adenos|regaden|exercise|(?<![a-z])tag|flow(?!.?(comp|art))", re.IGNORECASE
)
_AT_REST = re.compile(r"(?<![a-z])(rest|baseline|pre.?stress)", re.IGNORECASE)
_PROCESSING = {"DERIVED", "ND", "DIS2D", "DIS3D", "NORM", "FIL"}
BEAT_RANGE_MS = (270, 2500)
_REPEAT = re.compile(r"repeat|redo|again|rpt|[^a-z]")


def why_not_cine(header: Header) -> str | None:
    types = {t.upper() for t in (*header.texts("ImageType"), *header.texts("FrameType"))}
    types |= {header.text("ComplexImageComponent"), header.text("AcquisitionContrast")}
    for kind, words in _BY_IMAGE_TYPE.items():
        if types & words:
            return kind
    sequence, options = header.texts("ScanningSequence"), header.text("ScanOptions")
    inverted = "IR" in sequence or header.text("InversionRecovery") == "YES"
    has_phases = (header.number("CardiacNumberOfImages") or 0) > 1
    checks = {
        "a parameter map": any(map(_MAP.search, types)),
        "a colour image": (header.number("SamplesPerPixel") or 1) != 1
        or header.text("PhotometricInterpretation") == "PALETTE COLOR",
        "inversion recovery": inverted or (header.number("InversionTime") or 0) > 0,
        "perfusion": header.text("SaturationRecovery") == "YES",
        "echo planar or spin echo": "SE" in sequence or ("EP" in sequence and not has_phases),
        "phase contrast": header.text("PhaseContrast") == "YES"
        or "VASCPC" in options
        or bool(_VELOCITY_ENCODED.search(header.text("SequenceName"))),
        "tagging": header.text("Tagging") in ("GRID", "LINE") or "TAG" in options,
    }
    return next((kind for kind, holds in checks.items() if holds), None)


def _near(one: float | None, other: float | None, share: float) -> bool:
    return not one or not other or math.isclose(one, other, rel_tol=share)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    sequence: str
    """Without the count of segments that Siemens appends, which follows the heart rate."""
    flip_angle: float | None
    echo_ms: float | None
    thickness_mm: float | None
    contrast_agent: bool
    processing: frozenset[str]
    """What tells the copies of one acquisition apart."""
    name: str
    called_special: int
    """2 if the series is named for stress, tagging or flow; 1 if only its protocol is, whose name
    may be that of the whole examination. That can rank it lower, but never exclude it."""
    repetition_ms: float | None
    variant: str

    def acquires_like(self, other: Protocol) -> bool:
        """Scanners adjust the flip angle and the echo time from slice to slice."""
        return (
            (self.sequence, self.processing) == (other.sequence, other.processing)
            and self.called_special == other.called_special
            and self.contrast_agent == other.contrast_agent
            and _near(self.flip_angle, other.flip_angle, 0.25)
            and _near(self.echo_ms, other.echo_ms, 0.25)
            and _near(self.thickness_mm, other.thickness_mm, 0.05)
        )

    def repeats(self, other: Protocol) -> bool:
        return (
            self.acquires_like(other)
            and (self.name, self.variant) == (other.name, other.variant)
            and _near(self.repetition_ms, other.repetition_ms, 0.35)
        )

    @property
    def copy_rank(self) -> tuple[bool, ...]:
        """Lowest for a copy that is corrected for distortion, and then for an original."""
        corrected = bool(self.processing & {"DIS2D", "DIS3D"})
        return (
            "ND" in self.processing and not corrected,
            "DERIVED" in self.processing,
            not corrected,
        )


def _called_special(description: str, protocol_name: str) -> int:
    for words, rank in ((description, 2), (protocol_name, 1)):
        if _AT_REST.search(words):
            return 0
        if _NOT_AT_REST.search(words):
            return rank
    return 0


def read_protocol(header: Header) -> Protocol:
    name, agent = header.text("ProtocolName"), header.text("ContrastBolusAgent")
    sequence = header.text("SequenceName", "PulseSequenceName").partition("_")[0].lstrip("*")
    types = header.text("FrameType", "ImageType").split("\\")
    suffix = header.text("SeriesDescription").split("_")[1:][-1:]  # Siemens appends _ND
    return Protocol(
        sequence=f"{header.text('ScanningSequence')} {sequence}",
        flip_angle=header.number("FlipAngle"),
        echo_ms=header.number("EffectiveEchoTime", "EchoTime"),
        thickness_mm=header.number("SliceThickness"),
        contrast_agent=agent.upper() not in ("", "NO", "NONE"),
        processing=frozenset(_PROCESSING & {*types, *suffix}),
        name=_REPEAT.sub("", name.lower()),
        called_special=_called_special(header.text("SeriesDescription"), name),
        repetition_ms=header.number("RepetitionTime"),
        variant=header.text("SequenceVariant"),
    )


@dataclass(frozen=True, kw_only=True)
class Gating:
    phases: int
    """0 if the header does not say."""
    retrospective: bool
    prospective: bool
    """Neither, if the header does not say."""
    measured_ms: float | None
    stated_ms: float | None
    """The measured RR interval, or else the one that the scan was prescribed with."""


def read_gating(header: Header) -> Gating:
    def beat_ms(*intervals: float | None) -> float | None:
        return next((i for i in intervals if i and BEAT_RANGE_MS[0] <= i <= BEAT_RANGE_MS[1]), None)

    rate, count = header.number("HeartRate"), header.number("CardiacNumberOfImages") or 0
    measured_ms = beat_ms(*map(header.number, ("RRIntervalTimeNominal", "NominalInterval")))
    prescribed = header.number("CardiacRRIntervalSpecified"), 60_000 / rate if rate else None
    technique = header.text("CardiacSynchronizationTechnique") or " ".join(
        map(header.text, ("ImageType", "ScanOptions", "ProtocolName"))
    )
    return Gating(
        phases=int(count) if 1 < count <= MAX_PHASES else 0,
        retrospective="RETRO" in technique.upper(),
        prospective=technique == "PROSPECTIVE",
        measured_ms=measured_ms,
        stated_ms=beat_ms(measured_ms, *prescribed),
    )
