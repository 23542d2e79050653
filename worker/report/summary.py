"""Lays out the page."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from dicom_io.writing.edition import Edition
from pipeline.interpret.findings import ReferenceRange
from pipeline.measurements import MEASUREMENTS, PATTERNS, SCOPE, SEGMENTAL, STRUCTURE_COLOURS
from pipeline.types import LV, RV, Analysis, Cine
from worker.report import charts
from worker.report.canvas import AMBER, MUTED, RED, RULE, TEXT, Box, Canvas, Colour, wrapped
from worker.report.tiles import tiles

WIDTH, MARGIN, LINE = 1700, 24, 27
SIXTHS = [
    (255, 110, 100),
    (255, 196, 80),
    (120, 220, 120),
    (80, 220, 220),
    (110, 150, 255),
    (225, 130, 240),
]
TABLE_ROWS = {
    "edv_ml": "EDV",
    "esv_ml": "ESV",
    "sv_ml": "Stroke volume",
    "ef_percent": "EF",
    "output_l_min": "Output",
    "mass_g": "Mass",
    "max_wall_mm": "Thickest wall",
    "peak_ejection_ml_s": "Peak ejection",
    "peak_filling_ml_s": "Peak filling",
    "circumferential_strain_percent": "Circumf. strain",
    "radial_strain_percent": "Radial strain",
}
BULLSEYES = {
    "thickness_mm": (2, 20),
    "thickening_percent": (0, 120),
    "circumferential_strain_percent": (0, -30),
    "radial_strain_percent": (0, 100),
    "saliency_ed": (0, 0.6),
}
"""The values at the dark and at the bright end of each colour scale."""

Note = tuple[str, Colour]


def _header(canvas: Canvas, edition: Edition, subtitle: str) -> None:
    canvas.text(MARGIN, 34, "cinebeat", size=32, bold=True)
    canvas.text(MARGIN + 175, 37, subtitle, MUTED, size=19)
    canvas.text(WIDTH - MARGIN, 24, edition.notice, AMBER, bold=True, anchor="rm")
    versions = (
        f"revision {edition.revision}, software {edition.software}, model {edition.model[:12]}"
    )
    canvas.text(WIDTH - MARGIN, 51, versions, MUTED, size=17, anchor="rm")
    canvas.draw.line([(MARGIN, 70), (WIDTH - MARGIN, 70)], RULE)


def _lines(notes: list[Note]) -> list[Note]:
    return [
        (line, colour) for text, colour in notes for line in wrapped(text, WIDTH - 2 * MARGIN, 19)
    ]


def _write(canvas: Canvas, top: int, lines: list[Note]) -> None:
    for row, (line, colour) in enumerate(lines):
        canvas.text(MARGIN, top + row * LINE, line, colour, size=19)


def _review_notes(edition: Edition) -> list[Note]:
    review = edition.review
    if review is None:
        return []
    choice = f" The reviewer chose: {PATTERNS[review.label]}." if review.label else ""
    decision = "Accepted" if review.accepted else "Rejected"
    see = " The report has the reviewer's comment." if review.comment else ""
    return [(f"{decision} by {review.reviewer} on {review.at:%Y-%m-%d}.{choice}{see}", TEXT)]


def _table(
    canvas: Canvas, box: Box, analysis: Analysis, ranges: Mapping[str, ReferenceRange]
) -> None:
    columns = [("lv", ""), ("lv", "_m2"), ("rv", ""), ("rv", "_m2")]
    rights = [box.left + box.width - 108 * n for n in (3, 2, 1, 0)]
    for (side, index), right in zip(columns, rights, strict=True):
        colour = STRUCTURE_COLOURS[LV if side == "lv" else RV]
        heading = "per m²" if index else side.upper()
        canvas.text(right, box.top + 14, heading, colour, size=22, bold=not index, anchor="rm")
    height = (box.height - 34) / len(TABLE_ROWS)
    for row, (field, name) in enumerate(TABLE_ROWS.items()):
        top = box.top + 34 + row * height
        canvas.draw.line([(box.left, top), (box.left + box.width, top)], RULE)
        label = f"{name} ({MEASUREMENTS[f'lv_{field}'].shown_unit})"
        canvas.text(box.left, top + height / 2, label, MUTED, size=21)
        for (side, index), right in zip(columns, rights, strict=True):
            if (key := f"{side}_{field}{index}") in MEASUREMENTS:
                value, limits = analysis.result.values[key], ranges.get(key)
                outside = value is not None and limits and not limits.low <= value <= limits.high
                canvas.text(
                    right,
                    top + height / 2,
                    MEASUREMENTS[key].text(value),
                    RED if outside else TEXT,
                    size=24,
                    bold=field == "ef_percent",
                    anchor="rm",
                )


def _curves(canvas: Canvas, top: int, height: int, analysis: Analysis) -> None:
    marks = {"ED": analysis.ed_phase, "ES": analysis.es_phase}
    curves = {key: np.array(curve) for key, curve in analysis.result.curves.items()}
    panels = {
        "Volume (mL)": [
            (curves[key], STRUCTURE_COLOURS[code])
            for key, code in (("rv_volume_ml", RV), ("lv_volume_ml", LV))
            if key in curves
        ],
        "Mid radius (mm)": list(zip(curves.get("segment_radius_mm", []), SIXTHS, strict=False)),
        "Mid thickness (mm)": list(
            zip(curves.get("segment_thickness_mm", []), SIXTHS, strict=False)
        ),
    }
    for column, (title, series) in enumerate(panels.items()):
        if series:
            charts.curves(
                canvas, Box(MARGIN + 315 * column, top, 310, height), title, series, marks
            )
    if "segment_radius_mm" in curves:
        left, y = MARGIN + 365, top + height + 12
        canvas.text(left, y, "Sixths, from the RV toward anterior:", MUTED, size=17)
        for sixth, colour in enumerate(SIXTHS):
            canvas.text(left + 330 + 28 * sixth, y, str(sixth + 1), colour, size=19, bold=True)


def summary(
    cine: Cine, analysis: Analysis, edition: Edition, ranges: Mapping[str, ReferenceRange]
) -> Image.Image:
    """Findings and flags stand right above the numbers that they qualify."""
    notes = _review_notes(edition)
    if analysis.result.findings:
        notes.append(
            (". ".join(finding.message for finding in analysis.result.findings) + ".", RED)
        )
    lines = _lines(notes + [(flag.message, AMBER) for flag in analysis.result.flags])
    sources = ", ".join(dict.fromkeys(finding.source for finding in analysis.result.findings))
    footer = _lines([(SCOPE + (f" Thresholds: {sources}." if sources else ""), MUTED)])
    top = 132 + LINE * len(lines)
    canvas = Canvas(WIDTH, top + 1232 + LINE * len(footer))
    phases, slices = analysis.labels.shape[:2]
    facts = [f"{slices} slices", f"{phases} phases"]
    for key in ("body_heart_rate_bpm", "body_surface_m2"):
        if (value := analysis.result.values[key]) is not None:
            facts.append(f"{MEASUREMENTS[key].text(value)} {MEASUREMENTS[key].shown_unit}")
    _header(canvas, edition, ", ".join(facts))
    wording = analysis.result.diagnosis.wording
    headline = f"Suggested: {wording}" if analysis.result.diagnosis.label else wording.capitalize()
    canvas.text(MARGIN, 98, headline, size=24, bold=True)
    _write(canvas, 132, lines)
    tiles(canvas, Box(MARGIN, top, 940, 470), cine, analysis)
    _table(canvas, Box(1000, top, WIDTH - MARGIN - 1000, 466), analysis, ranges)
    _curves(canvas, top + 490, 335, analysis)
    if analysis.result.diagnosis.steps:
        charts.cascade(
            canvas, Box(1000, top + 490, WIDTH - MARGIN - 1000, 360), analysis.result.diagnosis
        )
    width = (WIDTH - 2 * MARGIN) // len(BULLSEYES)
    for column, (key, scale) in enumerate(BULLSEYES.items()):
        box = Box(MARGIN + column * width, top + 866, width, 346)
        charts.bullseye(canvas, box, SEGMENTAL[key], analysis.result.segments[key], scale)
    _write(canvas, top + 1236, footer)
    return canvas.image


def withdrawal(edition: Edition) -> Image.Image:
    """Shows no image and no number: the result may be another patient's."""
    canvas = Canvas(WIDTH, 600)
    _header(canvas, edition, "")
    canvas.text(WIDTH / 2, 240, "WITHDRAWN", RED, size=130, bold=True, anchor="mm")
    advice = "Do not use any earlier cinebeat result in this study."
    canvas.text(WIDTH / 2, 380, advice, size=36, anchor="mm")
    _write(canvas, 520, _lines(_review_notes(edition)))
    return canvas.image
