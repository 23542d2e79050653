"""One study with no server and no database, for `cinebeat analyze` and the Python API."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dicom_io.exam import Reading
from dicom_io.writing.edition import Edition
from pipeline.networks.models import Models
from pipeline.types import Analysis, Refused, Result
from worker import __version__, steps
from worker.report.result import to_json
from worker.settings.report import Report

OUR_FILES = (
    "result.json",
    "labels.nii.gz",
    "report.dcm",
    "report.png",
    "report.pdf",
    "summary.dcm",
    "document.dcm",
    "movie.dcm",
    "seg_*.dcm",
    "saliency_*.dcm",
)


def our_files(folder: Path) -> list[Path]:
    return [file for pattern in OUR_FILES for file in folder.glob(pattern)]


def inputs_at_risk(inputs: Iterable[Path], folders: Iterable[Path]) -> list[Path]:
    """Those that writing results to `folders` would write into, replace or delete."""
    touched = {path.resolve() for folder in folders for path in (folder, *our_files(folder))}
    return [path for path in inputs if path.resolve() in touched]


def withdraw(folder: Path) -> None:
    """After a failure, which may be that nothing there can be changed."""
    with suppress(OSError):
        for stale in our_files(folder):
            stale.unlink()


def clear_folder(folder: Path) -> None:
    """An earlier run's objects must not pass for this one's if this one writes fewer."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in our_files(folder):
        stale.unlink()


def write_folder(
    reading: Reading,
    analysis: Analysis | Refused,
    models: Models,
    report: Report,
    folder: Path,
    *,
    pdf: bool = False,
) -> Result:
    edition = Edition(software=__version__, model=models.folder.id)
    target = steps.Target(folder=folder, edition=edition, pdf=pdf)
    result, _ = steps.write(reading, analysis, models, report, target)
    text = json.dumps(to_json(result), indent=1, ensure_ascii=False, allow_nan=False)
    (folder / "result.json").write_text(f"{text}\n", encoding="utf-8")
    return result


def analyse_path(
    path: Path, folder: Path, models: Models, report: Report, *, pdf: bool = False
) -> Result:
    clear_folder(folder)
    reading = steps.read(path)
    analysis = steps.analyse(reading, models, report)
    return write_folder(reading, analysis, models, report, folder, pdf=pdf)
