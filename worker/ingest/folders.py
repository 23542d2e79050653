"""Lists the files that a user points at."""

import os
from pathlib import Path


def _raise(error: OSError) -> None:
    raise error


def files_under(path: Path) -> list[Path]:
    """At any depth, through links, each folder once. A folder that cannot be read is an error."""
    if not path.is_dir():
        return [path]
    files, seen = [], set()
    for folder, subfolders, names in os.walk(path, onerror=_raise, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        files += [file for name in names if (file := Path(folder, name)).is_file()]
    return sorted(files)
