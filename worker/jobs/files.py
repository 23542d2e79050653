"""The files that a job wrote, on their way into the store."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from db.queue import jobs
from db.tables import Output
from dicom_io.writing.edition import Written
from worker.site import Site
from worker.store import Staged, Store, staged


class JobFiles:
    def __init__(self, folder: Path, objects: Sequence[Written]) -> None:
        described = {written.name: asdict(written) for written in objects}
        self._staged: list[Staged] = []
        self.rows: list[dict[str, Any]] = []
        for name in [*described, *sorted({p.name for p in folder.iterdir()} - described.keys())]:
            self._staged.append(staged(folder / name))
            row = described.get(name, {"kind": "page", "name": name})
            self.rows.append({**row, "sha256": self._staged[-1].sha256})

    def announce(self, site: Site, lease: jobs.Lease) -> None:
        with site.database.write() as session:
            jobs.announce_files(session, lease, [file.sha256 for file in self._staged])

    def admit(self, store: Store) -> None:
        store.admit(*self._staged)


def as_written(output: Output) -> Written:
    return Written(
        kind=output.kind,
        name=output.name,
        sop_class=output.sop_class or "",
        sop_uid=output.sop_uid or "",
        series_uid=output.series_uid or "",
        phase=output.phase,
    )
