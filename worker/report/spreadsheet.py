"""A result as one row of a table, and rows as CSV that is safe to open in a spreadsheet.

`results.csv`, the audit export and the Python API all take their columns from here.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.measurements import AHA_SEGMENTS, MEASUREMENTS, SEGMENTAL, WITHHELD_SEGMENTS
from pipeline.types import Finding, Result

if TYPE_CHECKING:
    from dicom_io.reading.files import Identity

Row = dict[str, Any]
BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel reads UTF-8 as the system's legacy code page."""
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")  # noqa: RUF001

_CONTOURED = ("edv_ml", "esv_ml", "sv_ml", "ef_percent", "output_l_min", "mass_g", "max_wall_mm")
_ENDS = {
    key: (f"{key}_low", f"{key}_high")
    for key, m in MEASUREMENTS.items()
    if MEASUREMENTS[m.indexes or key].field in _CONTOURED
}
_SEGMENTS = {
    key: tuple(f"aha{number:02}_{key}" for number in range(1, len(AHA_SEGMENTS) + 1))
    for key in SEGMENTAL
    if key not in WITHHELD_SEGMENTS
}

IDENTITY = ("study_uid", "patient_id", "accession", "study_date")
STUDY_COLUMNS = ("path", "folder", *IDENTITY)
"""Which study a row is about. A result does not say, so whoever makes the table does."""
COLUMNS = (
    *STUDY_COLUMNS,
    *("status", "label", "flags", "findings", "refusal_code", "refusal_message", "error"),
    *(column for key in MEASUREMENTS for column in (key, *_ENDS.get(key, ()))),
    *("slices", "phases", "ed_phase", "es_phase"),
    *(column for columns in _SEGMENTS.values() for column in columns),
    *("model", "software"),
)


def row(result: Result | None, **known: Any) -> Row:
    """Every one of `COLUMNS`, with `None` where nothing is given.

    `known` adds cells, or replaces the result's. A study that failed has no result.
    """
    return dict.fromkeys(COLUMNS) | (_cells(result) if result else {}) | known


def study_cells(path: Path | None, folder: Path | None, identity: Identity | None) -> Row:
    """Of a study that was read from `path`, and whose results are in `folder`."""
    places = {"path": path and str(path), "folder": folder and str(folder)}
    return places | {key: identity and getattr(identity, key) for key in IDENTITY}


def _cells(result: Result) -> Row:
    cells: Row = {key: result.values.get(key) for key in MEASUREMENTS}
    for key, ends in _ENDS.items():
        cells.update(zip(ends, result.intervals.get(key, ()), strict=False))
    for key, columns in _SEGMENTS.items():
        cells.update(zip(columns, result.segments.get(key, ()), strict=False))
    if result.status == "refused":
        cells.update(refusal_code=result.refusal.code, refusal_message=result.refusal.message)
    else:
        cine = result.cine
        cells.update(slices=cine.slices, phases=cine.phases)
        cells.update(ed_phase=cine.ed_phase, es_phase=cine.es_phase)
    return cells | {
        "status": result.status,
        "label": result.diagnosis.label,
        "flags": _codes(flag.code for flag in result.flags),
        "findings": _codes(map(_finding, result.findings)),
        "model": result.provenance.get("model"),
        "software": result.provenance.get("software"),
    }


def _finding(finding: Finding) -> str:
    """Many measurements share one code, which alone would not say what was found."""
    which = f":{finding.measurement}:{finding.direction}" * (finding.code == "outside_range")
    return finding.code + which + "(borderline)" * finding.borderline


def _codes(codes: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(codes))


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"
    return f"{value.isoformat(timespec='seconds')}Z" if isinstance(value, datetime) else value


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Text is always quoted, so that a semicolon in a name starts no cell in any locale.

    Times are taken to be in UTC.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    yield BYTE_ORDER_MARK + ",".join(columns) + "\r\n"
    for cells in rows:
        writer.writerow([_cell(cells[column]) for column in columns])
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
