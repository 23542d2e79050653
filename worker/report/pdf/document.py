"""Puts the report, or its withdrawal, together."""

from dataclasses import dataclass
from typing import Any

from dicom_io.writing.edition import Edition
from pipeline.measurements import MEASUREMENTS, SCOPE, SCORING, segment_notes
from pipeline.types import Analysed
from worker.report import wording
from worker.report.change import Previous
from worker.report.charts.bullseyes import bullseye
from worker.report.charts.curves import curve_charts
from worker.report.charts.shapes import Chart
from worker.report.colours import MUTED, ON_PAPER, Colour
from worker.report.particulars import Particulars
from worker.report.pdf import sections
from worker.report.pdf.frame import UNKNOWN, amendment, frame, signature
from worker.report.pdf.typeset import typeset
from worker.report.slices import Slices

MOMENTS = {"ED": "End-diastole", "ES": "End-systole"}
LEGEND = (
    "From base to apex. Orange is the LV cavity, green the LV's outer wall, and blue the RV "
    "cavity. A structure that failed its checks has no contour."
)
SALIENCY_NOTE = (
    "Bright is where the motion differs most from that around it. Dispersion is the saliency's "
    "coefficient of variation. It is a research measure, with no reference range."
)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a PDF says that is not in the result."""

    about: Particulars
    edition: Edition
    organisation: str = ""
    previous: Previous | None = None
    stamp: str | None = None
    """Why the report no longer stands, for the top of every page."""


def _shapes(chart: Chart, palette: dict[Colour, Colour]) -> dict[str, Any]:
    shapes = {
        kind: [
            vars(shape) | {"colour": palette.get(shape.colour, shape.colour)}
            for shape in getattr(chart, kind)
        ]
        for kind in ("areas", "lines", "texts")
    }
    return vars(chart) | shapes


def _charts(result: Analysed) -> list[dict[str, Any]]:
    """A bullseye keeps its fills, and the text that stands on them."""
    volume = curve_charts(result, width=310, height=310).get("volume")
    walls = [key for key in ("thickening_percent", "thickness_mm") if any(result.segments[key])]
    return [
        *(_shapes(bullseye(result, key), {MUTED: ON_PAPER[MUTED]}) for key in walls),
        *([_shapes(volume, ON_PAPER)] if volume else []),
    ]


def _frame(result: Analysed, context: Context) -> dict[str, Any]:
    made = frame(context.about, context.edition, context.organisation, stamp=context.stamp)
    patient, study = made["particulars"]
    cine = [f"{result.cine.slices} slices", f"{result.cine.phases} phases"]
    if rate := result.values.get("body_heart_rate_bpm"):
        cine.append(f"heart rate {MEASUREMENTS['body_heart_rate_bpm'].quantity(rate)}")
    study.append(["Cine", ", ".join(cine)])
    if surface := result.values.get("body_surface_m2"):
        if patient[-1][1] == UNKNOWN:  # A result of the first release kept only the surface.
            patient.pop()
        patient.append(["BSA", MEASUREMENTS["body_surface_m2"].quantity(surface)])
    return made


def report(result: Analysed, slices: Slices, context: Context) -> bytes:
    edition, previous = context.edition, context.previous
    review = edition.review if not edition.withdrawn else None
    scores = review.wall_motion if review else None
    phases = dict(zip(MOMENTS, result.extremes("lv"), strict=True))
    pictures = {
        moment: slices.picture(phase).crop((0, 0, *slices.size)) for moment, phase in phases.items()
    }
    middle = slices.thirds()["mid"]
    maps = dict(zip(MOMENTS, slices.saliency(middle), strict=False))
    pictures |= {f"saliency {moment}": picture for moment, picture in maps.items()}
    saliency = {
        "pictures": [[f"saliency {moment}", f"Slice {middle + 1} at {moment}"] for moment in maps],
        "rows": sections.dispersion(result),
        "note": SALIENCY_NOTE,
    }
    content = {
        "frame": _frame(result, context),
        "impression": wording.impression(result, review.impression if review else None),
        "beside-impression": sections.wall_motion(scores)
        + sections.change_in_brief(result, previous),
        "pattern": f"{wording.headline(result.diagnosis, review.label if review else None)}.",
        "scope": SCOPE if result.diagnosis.label and not (review and review.label) else "",
        "comment": edition.review.comment if edition.review else "",
        "signature": signature(edition),
        "amendment": "" if context.stamp else amendment(edition),
        "cautions": [flag.message for flag in result.flags],
        "values": sections.values(result),
        "thickest": sections.thickest(result),
        "findings": [finding.message for finding in result.findings],
        "basis": sections.basis(result, context.about.subject),
        "change": sections.change(result, previous),
        "segments": sections.segments(result, scores),
        "segment-note": " ".join(segment_notes(result)),
        "charts": _charts(result),
        "method": sections.method(result, corrected=edition.corrected),
        "pictures": [
            [moment, f"{MOMENTS[moment]} (phase {phase + 1} of {result.cine.phases})"]
            for moment, phase in phases.items()
        ],
        "legend": LEGEND,
        "suggested": f"{wording.headline(result.diagnosis)}. {SCOPE}",
        "scoring": SCORING,
        "steps": sections.steps(result),
        "saliency": saliency if maps else None,
    }
    return typeset("report.typ", content, pictures)


def withdrawal(advice: str, context: Context) -> bytes:
    """Shows no image and no number: the result may be another patient's."""
    edition = context.edition
    content = {
        "frame": frame(context.about, edition, context.organisation, body=False),
        "advice": advice,
        "signature": signature(edition),
        "comment": edition.review.comment if edition.review else "",
    }
    return typeset("withdrawal.typ", content, {})
