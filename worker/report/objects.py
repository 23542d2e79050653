"""Writes the files that go with a result: the DICOM objects and the summary."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dicom_io.selection.assemble import DicomExam
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.images import write_saliency, write_segmentation, write_summary
from dicom_io.writing.report import write_report
from pipeline.analyse import saliency_of_cycle
from pipeline.networks.models import Models
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Cine, Exam
from worker.report.summary.layout import summary
from worker.settings.report import Report

SUMMARY = "report.png"


def draw_summary(exam: Exam, analysis: Analysis, report: Report, edition: Edition) -> Image.Image:
    return summary(exam.short_axis, analysis, edition)


def save_summary(figure: Image.Image, folder: Path) -> None:
    figure.save(folder / SUMMARY, compress_level=1)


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


def write_reports(
    exam: DicomExam,
    analysis: Analysis,
    images: Sequence[Written],
    report: Report,
    edition: Edition,
    folder: Path,
    watch: Stopwatch,
) -> list[Written]:
    """The summary, and the SR that refers to `images`."""
    with ThreadPoolExecutor(1) as spare_core:
        with watch.stage("summary"):
            figure = draw_summary(exam, analysis, report, edition)
            picture = np.asarray(figure)
            png = spare_core.submit(save_summary, figure, folder)
            capture = write_summary(exam.typical.instance, picture, edition, folder)
        with watch.stage("sr"):
            sr = write_report(exam, analysis, images, edition, folder)
    png.result()
    return [capture, sr]
