"""Writes the files that go with a result: the DICOM objects, the summary and the PDF."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dicom_io.reading.frames import SourceFile
from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.documents import write_document, write_movie
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.images import write_saliency, write_segmentation, write_summary
from dicom_io.writing.report import write_report
from dicom_io.writing.slice_segs import write_slice_segs
from pipeline.analyse import saliency_of_cycle
from pipeline.networks.models import Models
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Cine, Exam, Subject
from worker.report import change, wording
from worker.report.particulars import Particulars, particulars_of, scanner_of
from worker.report.pdf import document
from worker.report.slices import Slices
from worker.report.summary.layout import summary
from worker.settings.report import Report

SUMMARY, PDF = "report.png", "report.pdf"
UNTIMED_BEAT_MS = 1000
"""How long a movie lasts if the headers do not say."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where to write, and what the objects say about themselves."""

    folder: Path
    edition: Edition
    overlays: bool = False
    """Whether to write what the worklist's page shows, too."""
    pdf: bool = False
    """Whether to write the report as a plain PDF, too."""
    previous: change.Previous | None = None

    @property
    def is_draft(self) -> bool:
        """A correction is sent only once it is signed, and its reviewer is waiting to see it."""
        return self.edition.corrected and self.edition.review is None


def _save_summary(figure: Image.Image, folder: Path) -> None:
    figure.save(folder / SUMMARY, compress_level=1)


def _context(about: Particulars, report: Report, target: Target) -> document.Context:
    return document.Context(
        about=about,
        edition=target.edition,
        organisation=report.letterhead,
        previous=target.previous,
    )


def _saliency_by_phase(
    cine: Cine, analysis: Analysis, models: Models, report: Report
) -> dict[int, NDArray[np.float32]]:
    """ED and ES keep the maps that their dispersion was measured on."""
    if analysis.saliency is None:
        return {}
    maps: dict[int, NDArray[np.float32]] = {}
    if report.saliency_every_phase:
        maps.update(enumerate(saliency_of_cycle(cine, analysis, models)))
    extremes = zip((analysis.ed_phase, analysis.es_phase), analysis.saliency, strict=True)
    return maps | dict(extremes)


def write_images(
    exam: DicomExam,
    analysis: Analysis,
    models: Models,
    report: Report,
    edition: Edition,
    folder: Path,
    watch: Stopwatch,
) -> list[Written]:
    """The SEGs and the saliency maps."""
    extremes = list(analysis.result.measured_phases)
    phases = range(len(analysis.labels)) if report.seg_every_phase else extremes
    with watch.stage("seg"):
        segs = [
            write_segmentation(exam, analysis, phase, edition, folder)
            for phase in (phases if analysis.trusted_labels else ())
        ]
    with watch.stage("maps"):
        maps = _saliency_by_phase(exam.short_axis, analysis, models, report)
        return segs + [
            write_saliency(exam, analysis, saliency, phase, edition, folder)
            for phase, saliency in maps.items()
        ]


def write_for_viewers(
    exam: DicomExam,
    analysis: Analysis,
    slices: Slices,
    segs: Mapping[int | None, Path],
    target: Target,
    watch: Stopwatch,
) -> list[Written]:
    """The movie, and a SEG for each series. `segs` are the whole stack's, by phase."""
    cine, edition, folder = exam.short_axis, target.edition, target.folder
    phases = analysis.result.measured_phases
    with watch.stage("seg"):
        measured = {name: (phase, segs[phase]) for phase, name in phases.items() if phase in segs}
        parts = write_slice_segs(exam, measured, edition, folder)
    with watch.stage("movie"):
        frame_ms = cine.phase_ms or UNTIMED_BEAT_MS / len(cine.pixels)
        movie = write_movie(exam.typical.instance, slices.pictures(), frame_ms, edition, folder)
    return [*parts, movie]


def write_reports(
    exam: DicomExam,
    analysis: Analysis,
    slices: Slices,
    images: Sequence[Written],
    report: Report,
    target: Target,
    watch: Stopwatch,
) -> list[Written]:
    """The summary, the PDF, and the SR that refers to `images`. A draft has only the first."""
    edition, folder, result = target.edition, target.folder, analysis.result
    source = exam.typical.instance
    if target.is_draft:
        with watch.stage("summary"):
            picture = np.asarray(summary(slices, result, edition))
            return [write_summary(source, picture, edition, folder)]
    about = particulars_of(source.header, exam.subject, scanner_of(exam.typical.header))
    with ThreadPoolExecutor(2) as spare_cores:
        with watch.stage("summary"):
            figure = summary(slices, result, edition)
            context = _context(about, report, target)
            pdf = spare_cores.submit(document.report, result, slices, context)
            picture = np.asarray(figure)
            png = spare_cores.submit(_save_summary, figure, folder)
            written = [write_summary(source, picture, edition, folder)]
        with watch.stage("sr"):
            own = edition.review.impression if edition.review else None
            sr = write_report(
                exam,
                analysis,
                images,
                edition,
                folder,
                impression=wording.impression(result, own),
                changes=change.sentences(result, target.previous),
            )
        with watch.stage("pdf"):
            written.append(write_document(source, pdf.result(), edition, folder))
            if target.pdf:
                (folder / PDF).write_bytes(pdf.result())
            png.result()
    return [*written, sr]


def write_without_dicom(
    exam: Exam, analysis: Analysis, slices: Slices, report: Report, target: Target, watch: Stopwatch
) -> None:
    """The summary, and the PDF if it is asked for."""
    with watch.stage("summary"):
        _save_summary(summary(slices, analysis.result, target.edition), target.folder)
    if target.pdf:
        with watch.stage("pdf"):
            context = _context(Particulars(subject=exam.subject), report, target)
            (target.folder / PDF).write_bytes(document.report(analysis.result, slices, context))


def write_withdrawn_pdf(
    source: SourceFile, advice: str, report: Report, target: Target
) -> list[Written]:
    context = _context(particulars_of(source.header, Subject(), ""), report, target)
    pdf = document.withdrawal(advice, context)
    return [write_document(source, pdf, target.edition, target.folder)]
