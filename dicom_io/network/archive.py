"""What cinebeat asks of an archive, whichever transport reaches it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, Protocol

from pydicom import Dataset
from pydicom.uid import generate_uid

Level = Literal["STUDY", "SERIES", "IMAGE"]
UNIQUE_KEYS: Mapping[Level, str] = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
Keep = Callable[[bytes], None]
"""Gets a DICOM file. An error that it raises ends the retrieval."""


def nothing() -> dict[str, str]:
    """A match that any archive can answer at once."""
    return {"StudyInstanceUID": generate_uid(None)}


class Storage(Protocol):
    def store(self, path: Path) -> None: ...


class Archive(Protocol):
    """Any call may raise `Unreachable` or `Rejected`. Neither message names a patient."""

    def storing(self, paths: Collection[Path]) -> AbstractContextManager[Storage]:
        """A connection that can store these files."""

    def refused_classes(self, sop_classes: Collection[str]) -> set[str] | None:
        """Makes sure that it answers. `None` if the transport cannot ask ahead."""

    def find(self, level: Level, match: Mapping[str, str], fields: Sequence[str]) -> list[Dataset]:
        """Every match, with those of `fields` that the archive has."""

    def retrieval(self) -> str:
        """The service that `retrieve` would use: C-GET, C-MOVE or WADO-RS."""

    def retrieve(self, study_uid: str, series_uid: str, keep: Keep) -> None:
        """After a C-MOVE, the files have gone to the listener instead. Some may be lacking."""
