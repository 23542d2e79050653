"""Remembers what each results folder was made from, so that a run can resume."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from worker.offline import our_files


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(files: Sequence[Path], method: Mapping[str, Any]) -> str:
    """Names count too, because they tell a NIfTI file's role."""
    contents = [(path.name, _hash_of(path)) for path in files]
    return hashlib.sha256(json.dumps([contents, method], sort_keys=True).encode()).hexdigest()


class Entry:
    def __init__(self, file: TextIO, folder: Path) -> None:
        self._file, self._folder = file, folder

    def _text(self, source: str) -> str:
        outputs = {path.name: _hash_of(path) for path in our_files(self._folder)}
        return json.dumps({"source": source, "outputs": outputs}, sort_keys=True)

    def is_done(self, source: str) -> bool:
        """Whether the folder holds just what was made from this `digest`."""
        self._file.seek(0)
        return self._file.read() == self._text(source)

    def record(self, source: str) -> None:
        self._file.truncate(0)
        self._file.write(self._text(source))


@contextmanager
def entry(journal: Path, out: Path, name: Path) -> Iterator[Entry]:
    """Locked, because a process of a run that was killed may still be finishing this study."""
    path = journal / hashlib.sha256(os.fsencode(name)).hexdigest()
    with path.open("a+", encoding="ascii", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield Entry(file, out / name)
