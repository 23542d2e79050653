"""The table of both ventricles, for the summary and the page."""

from typing import NamedTuple

from pipeline.measurements import MEASUREMENTS, Measurement
from pipeline.types import LV, RV


class TableColumn(NamedTuple):
    heading: str
    structure: int
    key_pattern: str


class TableRow(NamedTuple):
    heading: str
    unit: str
    """In UCUM."""
    cells: tuple[Measurement | None, ...]
    """One for each of `COLUMNS`; `None` where there is no such measurement."""


COLUMNS = (
    TableColumn("LV", LV, "lv_{}"),
    TableColumn("per m²", LV, "lv_{}_m2"),
    TableColumn("RV", RV, "rv_{}"),
    TableColumn("per m²", RV, "rv_{}_m2"),
)


def _row(lv: Measurement) -> TableRow:
    name = lv.name.removeprefix("LV ")
    cells = tuple(MEASUREMENTS.get(column.key_pattern.format(lv.field)) for column in COLUMNS)
    return TableRow(f"{name[0].upper()}{name[1:]} ({lv.shown_unit})", lv.unit, cells)


ROWS = tuple(_row(m) for m in MEASUREMENTS.values() if m.group == "lv" and not m.indexes)
