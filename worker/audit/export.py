"""Rows as JSON, one at a time, for the command line and the web alike."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any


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
