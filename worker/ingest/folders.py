"""Lists the files that a user points at."""

import os
from collections import deque
from collections.abc import Collection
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


def folders_under(path: Path, *, but: Collection[Path]) -> list[Path]:
    """`path`, and the folders at any depth but those: through links, and each once.

    Links come last, so that a folder goes by its own name and not by one such as `latest`.
    One that cannot be read is listed too. Hidden ones hold snapshots, trash and thumbnails.
    """
    if not path.is_dir():
        return [path]
    folders: list[Path] = []
    seen = set(map(os.path.realpath, but)) - {os.path.realpath(path)}
    tops = deque([path])
    while tops:
        walk = os.walk(tops.popleft(), onerror=lambda e: folders.append(Path(e.filename)))
        for folder, subfolders, _ in walk:
            real = os.path.realpath(folder)
            if real in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            tops += [link for name in subfolders if (link := Path(folder, name)).is_symlink()]
            folders.append(Path(folder))
    return folders
