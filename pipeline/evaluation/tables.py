"""An evaluation's figures as tables for people."""

from collections.abc import Iterator, Mapping
from typing import Any

Table = tuple[str, list[str], list[list[Any]]]


def nested(title: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    columns = list(next(iter(rows.values()), {}))
    return title, ["", *columns], [[name, *row.values()] for name, row in rows.items()]


def _confusion(title: str, figures: Mapping[str, Any]) -> Table:
    low, high = figures["interval"]
    accuracy = (
        f"{figures['accuracy']:.0%} of {figures['patients']} (95% interval {low:.0%} to {high:.0%})"
    )
    return nested(f"{title}: {accuracy}", figures["confusion"])


def tables(summary: Mapping[str, Any]) -> Iterator[Table]:
    yield nested(
        f"Segmentation of {summary['patients']} unseen patients, less {summary['refused']} "
        f"refused: mean Dice {summary['mean_dice']}",
        {"Dice": summary["dice"], "95% Hausdorff (mm)": summary["hd95_mm"]},
    )
    yield nested("Mean absolute error, bias and limits of agreement", summary["values"])
    folded = f"{summary['folded_percent']}% of myocardial pixels fold"
    yield nested(f"Flow: {folded}", {"Warped Dice": summary["warped_dice"]})
    yield nested("90% intervals: the experts' values held, and median width", summary["intervals"])
    lost = len(summary["without_values"])
    yield nested(
        f"LV EDV without basal slices ({lost} intact stacks lose it)", summary["missing_base"]
    )
    if labels := summary["diagnosis"]:
        yield _confusion(
            f"Labels ({labels['runner_ups']:.0%} have a runner-up, with which "
            f"{labels['with_runner_up']:.0%} are right)",
            labels,
        )
        yield nested("Patients with an abnormal finding", summary["abnormal_findings"])
    yield nested("Segments: against the experts, and between copies", summary["segments"])
    if cines := summary["cines"]:
        yield nested("Whole cines", {name: cine["values"] for name, cine in cines.items()})
        copies = {
            f"{name}, {k}": row for name, c in cines.items() for k, row in c["changes"].items()
        }
        steady = sum(row["steady"] for row in copies.values())
        yield nested(f"{steady} of {len(copies)} changed copies are steady", copies)
    if cascade := summary.get("cascade"):
        yield nested("Repeated five-fold cross-validation", cascade)
    if "lost_lv" in summary:
        yield nested("ED and ES", {"Agree with the expert": summary["phases"]})
        yield nested("Patients who lose their LV values", summary["lost_lv"])
        yield nested("Strain from ED to ES: mean and standard deviation", summary["strain"])
    if other := summary.get("sunnybrook"):
        by_figure = {k: {group: row[k] for group, row in other.items()} for k in other["All"]}
        yield nested("Sunnybrook: bias in percent, or in points of EF", by_figure)
    if saliency := summary.get("saliency"):
        yield nested("Saliency: HCM against NOR", saliency["auc"])
        yield nested("Saliency: the paper's descriptor under noise", saliency["noise"])
        yield nested("Saliency: AHA segments that differ from NOR", saliency["segments"])
