"""What people read in a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class Failure(Exception):
    """Ends a command with this message, and exit status 1."""


def plain(value: Any) -> str:
    """Text from a file must not move the cursor or recolour the terminal."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def print_table(headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    Console(markup=False, highlight=False, emoji=False, width=400).print(table)


def show_result(document: dict[str, Any]) -> None:
    from pipeline.measurements import FEATURES, MEASUREMENTS, feature_text
    from worker.report.result import from_json

    result = from_json(document)
    console.print(f"\n{result.notice}.", style="yellow")
    if refusal := result.refusal:
        console.print(f"Refused, {refusal.code}: {refusal.message}", style="red")
        return
    values = result.values
    shown = [m for m in MEASUREMENTS.values() if m.group != "saliency" and not m.indexes]
    indexes = {m.indexes: m for m in MEASUREMENTS.values()}

    def text(measurement: Any) -> str:
        known = measurement and values[measurement.key] is not None
        return (
            f"{measurement.text(values[measurement.key])} {measurement.shown_unit}" if known else ""
        )

    print_table(
        ["Measurement", "Value", "Indexed"],
        [(m.name, text(m) or "not given", text(indexes.get(m.key))) for m in shown],
    )
    diagnosis = result.diagnosis
    console.print(f"\nSuggested: {diagnosis.wording}", style="bold")
    for position, step in enumerate(diagnosis.steps, 1):
        verdict = "matched" if step.matched else "not matched"
        console.print(f"  {position}. {step.label}: {step.probability:.0%}, {verdict}")
        for term in step.terms:
            value = feature_text(term.feature, term.value, indexed=diagnosis.indexed)
            way = "for" if term.push > 0 else "against"
            console.print(f"       {FEATURES[term.feature]} {value}: {abs(term.push):.1f} {way}")
    console.print(diagnosis.scope)
    for finding in result.findings:
        console.print(f"Note: {finding.message}", style="red")
    for flag in result.flags:
        console.print(f"Flag, {flag.code}: {flag.message}", style="yellow")
