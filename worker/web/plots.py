"""The charts that the pages show."""

from functools import partial
from typing import Any

from pipeline.measurements import SEGMENT_NAMES, segment_notes
from pipeline.types import Analysed, Result
from worker.report.charts.bullseyes import SIDE, WALL_NAMES, bullseyes, sector
from worker.report.charts.cascade import Quartiles, among_groups
from worker.report.charts.curves import curve_charts

Plot = dict[str, Any]
STATISTICS = {
    "agreement_percent": "Agreement with reviewers (%)",
    "mean_ef_correction": "Mean correction of LV EF (points)",
    "refused_percent": "Refused (%)",
    "median_turnaround_s": "Median turnaround (s)",
}


def result_charts(result: Result, groups: Quartiles) -> dict[str, Any]:
    """What `plots.html`, `wall_motion.html` and `cascade.html` draw."""
    if not isinstance(result, Analysed):
        return {"curves": [], "segment_notes": []}
    return {
        "curves": list(curve_charts(result, width=480, height=306).values()),
        "bullseyes": bullseyes(result),
        "segment_notes": segment_notes(result),
        "sectors": [(name, *sector(number)) for number, name in enumerate(SEGMENT_NAMES)],
        "wall_names": WALL_NAMES,
        "bullseye_side": SIDE,
        "among_groups": partial(among_groups, groups=groups),
    }


def bars(rows: list[dict[str, Any]], by: str) -> list[Plot]:
    """Lengths are up to 220."""
    plots = []
    for key, title in STATISTICS.items():
        known = [(row[by], row[key]) for row in rows if row[key] is not None]
        longest = max((value for _, value in known), default=0) or 1
        plots.append(
            {"title": title, "bars": [(n, v, round(220 * v / longest, 1)) for n, v in known]}
        )
    return plots
