"""Rows as CSV or JSON, one at a time, for the command line and the web alike."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")  # noqa: RUF001


def iso(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='seconds')}Z"


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=iso, indent=indent)


def json_list(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield "["
    for index, row in enumerate(rows):
        yield f"{',' if index else ''}\n{to_json(row)}"
    yield "\n]\n"


def in_chunks(pieces: Iterator[str]) -> Iterator[str]:
    """The web server hands each piece between threads, which costs more than making it."""
    while chunk := "".join(islice(pieces, 500)):
        yield chunk


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"
    return iso(value) if isinstance(value, datetime) else value


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Text is always quoted, so that a semicolon in a name starts no cell in any locale."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    yield ",".join(columns) + "\r\n"
    for row in rows:
        writer.writerow([_cell(row[column]) for column in columns])
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
