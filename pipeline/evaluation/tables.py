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
        f"Segmentation of {summary['patients']} unseen patients: mean Dice {summary['mean_dice']}",
        {"Dice": summary["dice"], "95% Hausdorff (mm)": summary["hd95_mm"]},
    )
    yield _nested("Mean absolute error, bias and limits of agreement", summary["values"])
    folded = f"{summary['folded_percent']}% of myocardial pixels fold"
    yield _nested(f"Flow: {folded}", {"Warped Dice": summary["warped_dice"]})
    yield _nested("ED and ES", {"Agree with the expert": summary["phases"]})
    if summary["diagnosis"]:
        title = "The model's own cascade, which may have been fitted on these patients"
        yield _confusion(title, summary["diagnosis"])
    if cascade := summary.get("cascade"):
        yield _nested(
            "Repeated five-fold cross-validation", {k: cascade[k] for k in ("indexed", "plain")}
        )
        for name in (name for name in ("indexed", "plain") if f"{name}_held_out" in cascade):
            title = f"Unseen patients, with the {name} cascade fitted on the others"
            yield _confusion(title, cascade[f"{name}_held_out"])
    if "lost_lv" in summary:
        yield _nested("ED and ES, of all patients", {"Agree": summary["all_phases"]})
        yield _nested("Patients who lose their LV values", summary["lost_lv"])
        yield _nested("Strain from ED to ES: mean and standard deviation", summary["strain"])
    if saliency := summary.get("saliency"):
        yield _nested("Saliency: HCM against NOR", saliency["auc"])
        yield _nested("Saliency: the paper's descriptor under noise", saliency["noise"])
        yield _nested("Saliency: AHA segments that differ from NOR", saliency["segments"])
