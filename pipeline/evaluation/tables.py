"""An evaluation's figures as tables for people."""

from collections.abc import Iterator, Mapping
from typing import Any

Table = tuple[str, list[str], list[list[Any]]]


def _nested(title: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    columns = list(next(iter(rows.values()), {}))
    return title, ["", *columns], [[name, *row.values()] for name, row in rows.items()]


def _confusion(title: str, figures: Mapping[str, Any]) -> Table:
    low, high = figures["interval"]
    accuracy = (
        f"{figures['accuracy']:.0%} of {figures['patients']} (95% interval {low:.0%} to {high:.0%})"
    )
    return _nested(f"{title}: {accuracy}", figures["confusion"])


def tables(summary: Mapping[str, Any]) -> Iterator[Table]:
    yield _nested(
        f"Segmentation of {summary['patients']} unseen patients, less {summary['refused']} "
        f"refused: mean Dice {summary['mean_dice']}",
        {"Dice": summary["dice"], "95% Hausdorff (mm)": summary["hd95_mm"]},
    )
    yield _nested("Mean absolute error, bias and limits of agreement", summary["values"])
    folded = f"{summary['folded_percent']}% of myocardial pixels fold"
    yield _nested(f"Flow: {folded}", {"Warped Dice": summary["warped_dice"]})
    yield _nested("90% intervals: the experts' values held, and median width", summary["intervals"])
    lost = len(summary["without_values"])
    yield _nested(
        f"LV EDV without basal slices ({lost} intact stacks lose it)", summary["missing_base"]
    )
    if labels := summary["diagnosis"]:
        yield _confusion(
            f"Labels ({labels['runner_ups']:.0%} have a runner-up, with which "
            f"{labels['with_runner_up']:.0%} are right)",
            labels,
        )
    yield _nested("Segments: against the experts, and between copies", summary["segments"])
    if cines := summary["cines"]:
        yield _nested("Whole cines", {name: cine["values"] for name, cine in cines.items()})
        copies = {
            f"{name}, {k}": row for name, c in cines.items() for k, row in c["changes"].items()
        }
        steady = sum(row["steady"] for row in copies.values())
        yield _nested(f"{steady} of {len(copies)} changed copies are steady", copies)
    if cascade := summary.get("cascade"):
        yield _nested("Repeated five-fold cross-validation", cascade)
    if "lost_lv" in summary:
        yield _nested("ED and ES", {"Agree with the expert": summary["phases"]})
        yield _nested("Patients who lose their LV values", summary["lost_lv"])
        yield _nested("Strain from ED to ES: mean and standard deviation", summary["strain"])
    if other := summary.get("sunnybrook"):
        by_figure = {k: {group: row[k] for group, row in other.items()} for k in other["All"]}
        yield _nested("Sunnybrook: bias in percent, or in points of EF", by_figure)
    if saliency := summary.get("saliency"):
        yield _nested("Saliency: HCM against NOR", saliency["auc"])
        yield _nested("Saliency: the paper's descriptor under noise", saliency["noise"])
        yield _nested("Saliency: AHA segments that differ from NOR", saliency["segments"])
