"""What people read in a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from pipeline.measurements import MEASUREMENTS, Measurement, basis_notes
from pipeline.types import Refused, Result
from worker.report import wording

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


def show_result(result: Result) -> None:
    console.print(f"\n{result.notice}.", style="yellow")
    if isinstance(result, Refused):
        console.print(f"Refused, {result.refusal.code}: {result.refusal.message}", style="red")
        return
    values = result.values
    shown = [m for m in MEASUREMENTS.values() if m.group != "saliency" and not m.indexes]
    indexes = {m.indexes: m for m in MEASUREMENTS.values()}

    def text(measurement: Measurement | None) -> str:
        if measurement is None or (value := values.get(measurement.key)) is None:
            return ""
        within = measurement.interval_text(result.intervals.get(measurement.key))
        return f"{measurement.text(value)} {measurement.shown_unit}" + (within and f" ({within})")

    print_table(
        ["Measurement", "Value", "Indexed"],
        [(m.name, text(m) or "not given", text(indexes.get(m.key))) for m in shown],
    )
    for note in basis_notes(result):
        console.print(note)
    diagnosis = result.diagnosis
    console.print(f"\n{wording.headline(diagnosis)}", style="bold")
    for position, step in enumerate(diagnosis.steps, 1):
        console.print(f"  {position}. {step.label}: {wording.verdict(step)}")
        for term in step.terms:
            console.print(f"       {wording.feature(term, diagnosis)}: {wording.push(term)}")
    console.print(diagnosis.scope)
    for finding in result.findings:
        console.print(f"Note: {finding.message}", style="yellow" if finding.borderline else "red")
    for flag in result.flags:
        console.print(f"Flag, {flag.code}: {flag.message}", style="yellow")
