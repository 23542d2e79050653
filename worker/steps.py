"""The way a study travels: `read`, `analyse`, `write`, each from frozen values to a frozen value.

The command line, the Python API, the Celery task and `audit replay` all call these three.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dicom_io.exam import STACK_PASSED_OVER, Reading, read_exam
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Written
from pipeline.analyse import analyse as analyse_exam
from pipeline.correct import Correction, correct
from pipeline.data import nifti
from pipeline.networks.models import Models
from pipeline.quality.image_checks import check_filled, fill_blanks
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Exam, Flag, Refusal, Refused, Result
from worker import __version__
from worker.ingest.folders import files_under
from worker.report import objects
from worker.report.objects import Target as Target
from worker.report.overlays import write_overlays
from worker.report.result import refused
from worker.report.slices import Slices
from worker.settings.report import Report

NO_VALUES = Flag("no_values", "The contours failed their checks.")


def read(source: Path | Sequence[Path], only_series: Collection[str] | None = None) -> Reading:
    """`source` is a NIfTI cine, an ACDC patient folder, a DICOM folder, or DICOM files."""
    watch = Stopwatch()
    if isinstance(source, Path):
        reading = _read_nifti(source) or read_exam(files_under(source), only_series)
    else:
        reading = read_exam(source, only_series)
    return replace(reading, timings_s={"read": watch.total_s})


def _read_nifti(path: Path) -> Reading | None:
    try:
        if (file := nifti.find_cine(path)) is None:
            return None
        return Reading(exam=nifti.read_nifti(file, nifti.find_info(path)))
    except Refusal as refusal:
        return Reading(exam=refusal)


def _next_reading(reading: Reading, flags: tuple[Flag, ...], why: Refusal | None) -> Reading:
    """Of the stack after those that `flags` pass over. What a caller said of the patient stays."""
    if reading.choices is None or len(flags) <= len(reading.passed_over):
        return reading
    following, known = reading.choices.read(flags, why), reading.exam
    if isinstance(exam := following.exam, Exam) and isinstance(known, Exam):
        said = dict(vars(known.subject).items() - vars(reading.subject_as_read).items())
        exam = replace(exam, subject=replace(exam.subject, **said))
    return replace(following, exam=exam, timings_s=reading.timings_s)


def measured(reading: Reading, outcome: Analysis | Result) -> Reading:
    """The reading of the stack that an outcome is about, which need not be the first choice."""
    result = outcome.result if isinstance(outcome, Analysis) else outcome
    flags = tuple(flag for flag in result.flags if flag.code == STACK_PASSED_OVER)
    why = Refusal(result.refusal.code, result.refusal.message) if result.refusal else None
    return _next_reading(reading, flags, why)


def analyse(
    reading: Reading, models: Models, report: Report, correction: Correction | None = None
) -> Analysis | Refused:
    """Of the best stack that gives values; `measured` tells which that was.

    With a `correction`, a reviewer's contours take the place of the networks'.
    """
    if correction:
        return _analyse_one(measured(reading, correction.base), models, report, correction)
    outcomes: list[Analysis | Refused] = []
    while True:
        outcomes.append(outcome := _analyse_one(reading, models, report, None))
        if isinstance(outcome, Analysis) and outcome.trusted_labels:
            return outcome
        if reading.choices is None or isinstance(reading.exam, Refusal):
            break
        why = outcome.refusal if isinstance(outcome, Refused) else NO_VALUES
        flag = reading.choices.passing_over(len(reading.passed_over), why)
        reading = _next_reading(reading, (*reading.passed_over, flag), None)
    # Contours that failed their checks can still be corrected, so they come before a refusal.
    first = next((each for each in outcomes if isinstance(each, Analysis)), outcomes[0])
    return replace(first, flags=reading.passed_over) if isinstance(first, Refused) else first


def _analyse_one(
    reading: Reading, models: Models, report: Report, correction: Correction | None
) -> Analysis | Refused:
    if isinstance(reading.exam, Refusal):
        return refused(reading.exam, models.provenance)
    watch = Stopwatch()
    try:
        exam, filled = fill_blanks(reading.exam)
        if correction:
            return correct(exam, correction, models, report.reference_ranges)
        analysis = analyse_exam(exam, models, report.reference_ranges)
        check_filled(analysis, filled)
    except Refusal as refusal:
        return replace(refused(refusal, models.provenance), timings_s=watch.stages_s)
    return analysis


def write(
    reading: Reading,
    analysis: Analysis | Refused,
    models: Models,
    report: Report,
    target: Target | None = None,
) -> tuple[Result, list[Written]]:
    """The finished result, and the DICOM objects if there is a `target` and anything to report."""
    watch, written, reading = Stopwatch(), [], measured(reading, analysis)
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
            write_overlays(exam, analysis, folder)
    slices = Slices.of_cine(exam.short_axis, analysis)
    if not isinstance(exam, DicomExam):
        with watch.stage("labels"):
            nifti.write_labels(analysis.labels, exam, folder / "labels.nii.gz")
        objects.write_without_dicom(exam, analysis, slices, report, target, watch)
        return []
    images = objects.write_images(exam, analysis, models, report, edition, folder, watch)
    reports = objects.write_reports(exam, analysis, slices, images, report, target, watch)
    if not target.is_draft:
        segs = {each.phase: folder / each.name for each in images if each.kind == "seg"}
        images += objects.write_for_viewers(exam, analysis, slices, segs, target, watch)
    return images + reports
