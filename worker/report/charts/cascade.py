"""Why the cascade suggested what it did."""

from collections.abc import Mapping, Sequence

from pipeline.measurements import FEATURES, PATTERNS, feature_text
from pipeline.types import Diagnosis, Step, Term
from worker.report.charts.shapes import Caption, Chart, Line, rectangle
from worker.report.colours import AMBER, BLUE, RULE, TEXT
from worker.report.wording import verdict

FULL_PUSH = 6.0
"""The log-odds that fill a bar."""

Quartiles = Mapping[str, Mapping[str, Sequence[float]]]
"""By label and feature: a training group's least value, three quartiles and greatest value."""


def pushes(diagnosis: Diagnosis, *, width: int) -> Chart:
    """Each bar is a feature's push on the log-odds, from where the average patient stands."""
    axis, reach, y = width - 110, 100, -10
    texts = [Caption(axis - 8, 14, "against", BLUE, "end"), Caption(axis + 8, 14, "for", AMBER)]
    bars = []
    for position, step in enumerate(diagnosis.steps, 1):
        y += 24
        heading = f"{position}. {step.label}: {verdict(step)}"
        texts.append(Caption(0, y, heading, AMBER if step.matched else TEXT, size=18, bold=True))
        for term in step.terms:
            y += 19
            value = feature_text(term.feature, term.value, indexed=diagnosis.indexed)
            texts.append(Caption(24, y, FEATURES[term.feature]))
            texts.append(Caption(axis - reach - 14, y, value, TEXT, "end"))
            end = axis + reach * max(-1, min(1, term.push / FULL_PUSH))
            bars.append(rectangle(axis, y - 7, end, y + 7, AMBER if term.push > 0 else BLUE))
    return Chart(
        title="The cascade's reasons",
        width=width,
        height=y + 12,
        areas=bars,
        lines=[Line([(axis, 4), (axis, y + 12)], RULE)],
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
