"""What people read in a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from pipeline.measurements import MEASUREMENTS, PATTERNS, SCORING, basis_notes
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


def _values(result: Result) -> list[list[str]]:
    return [
        [
            m.name,
            "not given" if value is None else m.quantity(value),
            m.interval_text(result.intervals.get(key)),
            m.range_text(result.ranges.get(key)),
            result.mark(key),
        ]
        for key, m in MEASUREMENTS.items()
        if m.group != "saliency"
        and ((value := result.values.get(key)) is not None or not m.indexes)
    ]


def show_result(result: Result) -> None:
    console.print(f"\n{result.notice}.", style="yellow")
    if isinstance(result, Refused):
        console.print(f"Refused, {result.refusal.code}: {result.refusal.message}", style="red")
        return
    console.print(f"\n{wording.impression(result)}", style="bold")
    console.print(f"{wording.headline(result.diagnosis)}\n")
    print_table(["Measurement", "Value", "90% interval", "Range", ""], _values(result))
    for note in basis_notes(result):
        console.print(note)
    diagnosis = result.diagnosis
    for position, step in enumerate(diagnosis.steps, 1):
        console.print()
        headings = [
            f"{position}. {step.label}: {PATTERNS[step.label]}?",
            "This patient",
            "Average",
            "Share",
        ]
        print_table(headings, wording.reasons(step, diagnosis))
        console.print(wording.odds(step, diagnosis))
    console.print(f"\n{SCORING} {diagnosis.scope}" if diagnosis.steps else diagnosis.scope)
    for finding in result.findings:
        console.print(f"Note: {finding.message}", style="yellow" if finding.borderline else "red")
    for flag in result.flags:
        console.print(f"Flag, {flag.code}: {flag.message}", style="yellow")
