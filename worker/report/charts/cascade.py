"""Why the cascade suggested what it did."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from pipeline.measurements import FEATURES, PATTERNS
from pipeline.types import Diagnosis, Step, Term
from worker.report.charts.shapes import Caption, Chart, Line, rectangle
from worker.report.colours import AMBER, BLUE, MUTED, RULE, TEXT
from worker.report.wording import reasons

ROW_HEIGHT = 19

Quartiles = Mapping[str, Mapping[str, Sequence[float]]]
"""By label and feature: a training group's least value, three quartiles and greatest value."""


def waterfall(diagnosis: Diagnosis, *, width: int) -> Chart:
    """Each bar begins where the last one ended, and a step matches if it ends past the cut-off."""
    sums = [list(accumulate([0, s.start, *(t.share for t in s.terms)])) for s in diagnosis.steps]
    low, high = min(-1, *map(min, sums)), max(1, *map(max, sums))
    left, y = width - 170, 10

    def x(score: float) -> float:
        return left + (width - 36 - left) * (score - low) / (high - low)

    texts, bars = [Caption(x(0), y, "cut-off", anchor="middle", size=15)], []
    for position, (step, running) in enumerate(zip(diagnosis.steps, sums, strict=True), 1):
        *rows, total = reasons(step, diagnosis)
        y += ROW_HEIGHT + 3
        texts.append(Caption(0, y, f"{position}. {step.label}", TEXT, bold=True))
        for row, (start, end) in zip(rows, pairwise(running), strict=True):
            texts += [
                Caption(84, y, row.name, size=15),
                Caption(left - 66, y, row.value, TEXT, "end", size=15),
                Caption(left - 8, y, row.share, TEXT, "end", size=15),
            ]
            colour = MUTED if row is rows[0] else AMBER if end > start else BLUE
            bars.append(rectangle(x(start), y - 7, x(end), y + 7, colour))
            y += ROW_HEIGHT
        colour = AMBER if step.matched else TEXT
        texts.append(Caption(84, y, total.name, colour, size=15))
        texts.append(Caption(left - 8, y, total.share, colour, "end", size=15, bold=True))
        bars.append(rectangle(x(step.score) - 2, y - 8, x(step.score) + 2, y + 8, colour))
    return Chart(
        title="The cascade's reasons",
        width=width,
        height=y + 12,
        areas=bars,
        lines=[Line([(x(0), 20), (x(0), y + 12)], MUTED)],
        texts=texts,
    )


def among_groups(step: Step, term: Term, groups: Quartiles) -> Chart:
    """Each training group's range and quartiles, and a line for this patient."""
    width, left, right, row_height = 460, 66, 454, 19
    spans = {label: groups[label][term.feature] for label in PATTERNS if label in groups}
    everything = [term.value, *(edge for span in spans.values() for edge in span)]
    low, extent = min(everything), (max(everything) - min(everything)) or 1

    def x(value: float) -> float:
        return left + (right - left) * (value - low) / extent

    boxes, lines, texts = [], [], []
    for row, (label, span) in enumerate(spans.items()):
        least, lower, _, upper, greatest = map(x, span)
        y = row_height * (row + 0.5)
        texts.append(Caption(0, y, label))
        boxes.append(rectangle(lower, y - 5, upper, y + 5, AMBER if label == step.label else BLUE))
        lines += [Line([(a, y), (b, y)], RULE, 2) for a, b in ((least, lower), (upper, greatest))]
    height = row_height * len(PATTERNS)
    return Chart(
        title=f"{FEATURES[term.feature]}: this patient among the training groups",
        width=width,
        height=height,
        areas=boxes,
        lines=[*lines, Line([(x(term.value), 0), (x(term.value), height)], TEXT, 3)],
        texts=texts,
    )
