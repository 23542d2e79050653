"""The way a study travels: `read`, `analyse`, `write`, each from frozen values to a frozen value.

The command line, the Python API, the Celery task and `audit replay` all call these three.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_io.exam import Reading, read_exam
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Edition, Written
from pipeline.analyse import analyse as analyse_exam
from pipeline.correct import Correction, correct
from pipeline.data import nifti
from pipeline.networks.models import Models
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Exam, Refusal, Refused, Result
from worker import __version__
from worker.ingest.folders import files_under
from worker.report import objects
from worker.report.overlays import write_overlays
from worker.report.result import refused
from worker.settings import Report


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where to write, and what the objects say about themselves."""

    folder: Path
    edition: Edition
    overlays: bool = False
    """Whether to write what the worklist's page shows, too."""


def read(source: Path | Sequence[Path], only_series: Collection[str] | None = None) -> Reading:
    """`source` is a NIfTI cine, an ACDC patient folder, a DICOM folder, or DICOM files."""
    watch = Stopwatch()
    if isinstance(source, Path):
        reading = _read_nifti(source) or read_exam(files_under(source), only_series)
    else:
        reading = read_exam(source, only_series)
    return replace(reading, timings_s={"read": watch.total_s})


def _read_nifti(path: Path) -> Reading | None:
    info = path / "Info.cfg"
    try:
        if (file := nifti.find_cine(path)) is None:
            return None
        return Reading(exam=nifti.read_nifti(file, info if info.exists() else None))
    except Refusal as refusal:
        return Reading(exam=refusal)


def analyse(
    reading: Reading, models: Models, report: Report, correction: Correction | None = None
) -> Analysis | Refused:
    """With a `correction`, a reviewer's contours take the place of the networks'."""
    if isinstance(reading.exam, Refusal):
        return refused(reading.exam, models.provenance)
    watch = Stopwatch()
    try:
        if correction:
            return correct(reading.exam, correction, models, report.reference_ranges)
        return analyse_exam(reading.exam, models, report.reference_ranges)
    except Refusal as refusal:
        return replace(refused(refusal, models.provenance), timings_s=watch.stages_s)


def write(
    reading: Reading,
    analysis: Analysis | Refused,
    models: Models,
    report: Report,
    target: Target | None = None,
) -> tuple[Result, list[Written]]:
    """The finished result, and the DICOM objects if there is a `target` and anything to report."""
    watch, written = Stopwatch(), []
    result = analysis.result if isinstance(analysis, Analysis) else analysis
    if target and isinstance(analysis, Analysis) and isinstance(reading.exam, Exam):
        written = _write_files(reading.exam, analysis, models, report, target, watch)
    earlier = {**reading.timings_s, **result.timings_s}
    stages = {**earlier, **watch.seconds, "total": sum(earlier.values()) + watch.total_s}
    finished = replace(
        result,
        provenance={"software": __version__, **result.provenance},
        series=reading.series,
        timings_s={name: round(seconds, 3) for name, seconds in stages.items()},
    )
    return finished, written


def _write_files(
    exam: Exam, analysis: Analysis, models: Models, report: Report, target: Target, watch: Stopwatch
) -> list[Written]:
    edition, folder = target.edition, target.folder
    if target.overlays:
        with watch.stage("overlays"):
            write_overlays(exam.short_axis, analysis, folder)
    if isinstance(exam, DicomExam):
        images = objects.write_images(exam, analysis, models, report, edition, folder, watch)
        reports = objects.write_reports(exam, analysis, images, report, edition, folder, watch)
        return images + reports
    with watch.stage("labels"):
        nifti.write_labels(analysis.labels, exam, folder / "labels.nii.gz")
    with watch.stage("summary"):
        objects.save_summary(objects.draw_summary(exam, analysis, report, edition), folder)
    return []
