"""`cinebeat import`: an archive of DICOM files in, behind the live studies."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from db.chain import digest
from db.queue.requests import Batch, stored
from dicom_io.network.status import Status
from dicom_io.reading.files import looks_like_dicom
from worker.ingest.intake import Intake
from worker.site import Site


def import_files(
    site: Site, files: list[Path], request: Batch, actor: str, advance: Callable[[], None]
) -> Counter[str]:
    """A journal of the files that were taken in lets an interrupted import skip them unread."""
    journal_path = site.store.root / f"import-{digest(os.path.commonpath(files))[:16]}.journal"
    done = set(journal_path.read_text().split()) if journal_path.exists() else set()
    counts: Counter[str] = Counter()
    with journal_path.open("a", buffering=1) as journal:
        for path in files:
            mark = _mark(path, request)
            fate = "imported before" if mark in done else _import_file(site, path, request, actor)
            counts[fate] += 1
            if mark and fate == "imported":
                print(mark, file=journal)
            advance()
    journal_path.unlink()
    return counts


def _mark(path: Path, request: Batch) -> str | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return digest(str(path), stat.st_size, stat.st_mtime_ns, stored(request))[:24]


def _import_file(site: Site, path: Path, request: Batch, actor: str) -> str:
    try:
        if path.name.upper() == "DICOMDIR" or not looks_like_dicom(path):
            return "not DICOM images"
        if path.stat().st_size > site.settings.listener.max_object_mb * 1e6:
            return "too large"
        data = path.read_bytes()
    except OSError:
        return "unreadable"
    status = Intake(site).take(data, actor, request)
    if status is Status.OUT_OF_RESOURCES:
        raise OSError("the disk is nearly full or the database is away; run it again to resume")
    return "imported" if status is Status.SUCCESS else "unreadable"
