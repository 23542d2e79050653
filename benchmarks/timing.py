import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from dicom_io.writing.synthetic import write_cine
from pipeline.data.phantom import Phantom
from tests.support.studies import SUBJECT

USUAL_STUDY = Phantom(phases=30, slices=10, size=256, pixel_mm=1.4, seed=3)


@dataclass(frozen=True)
class Options:
    folder: Path
    data: Path | None
    studies: int | None

    def study(self, name: str = "usual", phantom: Phantom = USUAL_STUDY) -> Path:
        write_cine(phantom.exam(SUBJECT), self.folder / name)
        return self.folder / name


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return median(times)


def say(text: str) -> None:
    print(text, flush=True)
