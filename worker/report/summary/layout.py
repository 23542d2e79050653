"""Where each part of the summary goes."""

from PIL import Image

from dicom_io.writing.edition import Edition
from pipeline.measurements import (
    MEASUREMENTS,
    SCOPE,
    STRUCTURE_COLOURS,
    basis_notes,
    segment_notes,
)
from pipeline.types import Analysed
from worker.report import table
from worker.report.canvas import Box, Canvas, can_draw, wrapped
from worker.report.charts.bullseyes import bullseye
from worker.report.charts.cascade import waterfall
from worker.report.charts.curves import curve_charts
from worker.report.colours import AMBER, MUTED, RED, RULE, TEXT, Colour
from worker.report.slices import Slices
from worker.report.summary.tiles import tiles
from worker.report.wording import headline, impression, limit_sources

WIDTH, MARGIN, LINE = 1700, 24, 27
RIGHT_LEFT, RIGHT_WIDTH = 1000, 676
"""Of the column that holds the table and the cascade."""
MOST_LINES = 7
"""Of an impression."""
CURVES = ("volume", "radius", "thickness")
BULLSEYES = ("thickness_mm", "thickening_percent", "saliency_ed")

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
    decision = "Accepted" if review.accepted else "Rejected"
    see = " The report has the reviewer's comment." if review.comment else ""
    return [(f"{decision} by {review.reviewer} on {review.at:%Y-%m-%d}.{see}", TEXT)]


def _impression(result: Analysed, edition: Edition) -> list[str]:
    """The figure has one font, and no room for a long text. The PDF and the SR have both."""
    text = impression(result, edition.review.impression if edition.review else None)
    lines = wrapped(text, WIDTH - 2 * MARGIN, 22, bold=True)
    if len(lines) > MOST_LINES or not can_draw(text):
        return ["The impression is in the PDF report."]
    return lines


def _value_colour(result: Analysed, key: str) -> Colour:
    return {"": TEXT, "borderline": AMBER}.get(result.mark(key), RED)


def _table(canvas: Canvas, box: Box, result: Analysed) -> None:
    """Each interval stands under its value, so a row that has any is taller."""
    rights = [box.left + box.width - 114 * n for n in reversed(range(len(table.COLUMNS)))]
    for column, right in zip(table.COLUMNS, rights, strict=True):
        colour, bold = STRUCTURE_COLOURS[column.structure], column.heading.isupper()
        canvas.text(right, box.top + 14, column.heading, colour, size=22, bold=bold, anchor="rm")
    top = box.top + 32
    for row in (row for row in table.ROWS if row.unit != "ms"):  # times to peak do not fit
        canvas.draw.line([(box.left, top), (box.left + box.width, top)], RULE)
        canvas.text(box.left, top + 16, row.heading, MUTED, size=19)
        cells = [(m, right) for m, right in zip(row.cells, rights, strict=True) if m]
        for m, right in cells:
            colour, bold = _value_colour(result, m.key), m.field == "ef_percent"
            canvas.text(
                right,
                top + 16,
                m.text(result.values.get(m.key)),
                colour,
                size=22,
                bold=bold,
                anchor="rm",
            )
            within = m.interval_text(result.intervals.get(m.key))
            canvas.text(right, top + 35, within, MUTED, size=14, anchor="rm")
        top += 46 if any(m.key in result.intervals for m, _ in cells) else 30


def _curves(canvas: Canvas, top: int, result: Analysed) -> None:
    known = curve_charts(result, width=315, height=310)
    charts = [known[name] for name in CURVES if name in known]
    for column, chart in enumerate(charts):
        left = MARGIN + chart.width * column
        canvas.text(left, top + 12, chart.title, bold=True)
        canvas.chart(left, top + 28, chart)
    notes = " ".join(dict.fromkeys(chart.note for chart in charts if chart.note))
    canvas.text(MARGIN + 363, top + 349, notes, MUTED, size=17)


def _cascade(canvas: Canvas, top: int, result: Analysed) -> None:
    if result.diagnosis.steps:
        chart = waterfall(result.diagnosis, width=RIGHT_WIDTH)
        canvas.text(RIGHT_LEFT, top + 12, chart.title, bold=True)
        canvas.chart(RIGHT_LEFT, top + 30, chart)


def _bullseyes(canvas: Canvas, top: int, result: Analysed) -> None:
    charts = [bullseye(result, key) for key in BULLSEYES]
    width = (RIGHT_LEFT - MARGIN) // len(charts)
    for column, chart in enumerate(charts):
        middle = MARGIN + column * width + width // 2
        canvas.text(middle, top + 12, chart.title, size=19, bold=True, anchor="mm")
        canvas.chart(middle - chart.width // 2, top + 32, chart)


def summary(slices: Slices, result: Analysed, edition: Edition) -> Image.Image:
    """Findings and flags stand right above the numbers that they qualify."""
    chosen, leading = edition.review.label if edition.review else None, _impression(result, edition)
    notes = [(headline(result.diagnosis, chosen), TEXT), *_review_notes(edition)]
    for borderline, colour in ((False, RED), (True, AMBER)):
        if messages := [f.message for f in result.findings if f.borderline == borderline]:
            notes.append((". ".join(messages) + ".", colour))
    notes += [(flag.message, AMBER) for flag in result.flags]
    lines = _lines([*notes, (" ".join(basis_notes(result)), MUTED)])
    sources = "; ".join(limit_sources(result))
    scope = SCOPE + (f" Limits: {sources}." if sources else "")
    footer = _lines([(" ".join(segment_notes(result)), MUTED), (scope, MUTED)])
    below = 104 + 30 * len(leading)
    top = below + LINE * len(lines)
    canvas = Canvas(WIDTH, top + 1292 + LINE * len(footer))
    facts = [f"{result.cine.slices} slices", f"{result.cine.phases} phases"]
    for key in ("body_heart_rate_bpm", "body_surface_m2"):
        if (value := result.values[key]) is not None:
            facts.append(f"{MEASUREMENTS[key].text(value)} {MEASUREMENTS[key].shown_unit}")
    _header(canvas, edition, ", ".join(facts))
    for row, line in enumerate(leading):
        canvas.text(MARGIN, 98 + 30 * row, line, size=22, bold=True)
    _write(canvas, below, lines)
    tiles(canvas, MARGIN, top, slices, result.cine)
    _table(canvas, Box(RIGHT_LEFT, top, RIGHT_WIDTH, 526), result)
    _curves(canvas, top + 510, result)
    _cascade(canvas, top + 550, result)
    _bullseyes(canvas, top + 926, result)
    _write(canvas, top + 1296, footer)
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
