"""One study, from its files to its results. `cinebeat analyze` and the Celery task run this."""

import hashlib
import json
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dicom_io.reading.assemble import Assembled, Study
from dicom_io.writing.edition import Edition, Written
from dicom_io.writing.images import write_saliency, write_segmentation, write_summary
from dicom_io.writing.report import write_report
from pipeline import nifti
from pipeline.analyse import analyse, saliency_of_cycle
from pipeline.findings import ranges_for
from pipeline.models import Models
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Cine, Refusal
from worker import result as results
from worker.result import Result
from worker.settings import Report
from worker.summary.page import summary

Measure = Callable[[Cine], Analysis]


def _save_png(figure: Image.Image, folder: Path) -> None:
    figure.save(folder / "report.png", compress_level=1)


@dataclass
class Run:
    """What is known so far. After a refusal, the later fields stay empty."""

    models: Models
    report: Report
    edition: Edition
    started: float = field(default_factory=time.perf_counter)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    study: Study = field(default_factory=Study)
    refusal: Refusal | None = None
    assembled: Assembled | None = None
    analysis: Analysis | None = None
    figure: Image.Image | None = None
    objects: list[Written] = field(default_factory=list)

    def read(self, paths: Sequence[Path], only_series: Collection[str] | None = None) -> None:
        try:
            with self.stopwatch.stage("read"):
                self.study.read(paths, only_series)
                self.assembled = self.study.assemble()
        except Refusal as refusal:
            self.refusal = refusal

    def selection(self) -> str:
        """A hash of what `read` found to measure."""
        if self.assembled:
            return self.assembled.fingerprint()
        return hashlib.sha256(str(self.refusal).encode()).hexdigest()

    def measure(self, measure: Measure | None = None) -> None:
        """`measure` replaces the networks' own reading when a reviewer has corrected it."""
        if self.assembled:
            self._measure(self.assembled.cine, measure)

    def write(self, folder: Path) -> None:
        """The DICOM objects, if there is anything to report."""
        if not (self.assembled and self.analysis):
            return
        assembled, analysis, edition = self.assembled, self.analysis, self.edition
        extremes = [analysis.ed_phase, analysis.es_phase]
        phases = range(len(analysis.labels)) if self.report.seg_every_phase else extremes
        with self.stopwatch.stage("seg"):
            for phase in phases if analysis.trusted_labels else ():
                self.objects.append(write_segmentation(assembled, analysis, phase, edition, folder))
        with self.stopwatch.stage("maps"):
            for phase, saliency in self._saliency(assembled.cine, analysis).items():
                self.objects.append(
                    write_saliency(assembled, analysis, saliency, phase, edition, folder)
                )
        self.write_reports(folder)

    def write_reports(self, folder: Path) -> None:
        """The summary image and the SR, which refers to the objects written so far."""
        if not (self.assembled and self.analysis):
            return
        derived = list(self.objects)
        figure = self._draw(self.assembled.cine, self.analysis)
        with ThreadPoolExecutor(1) as spare_core:
            picture = np.asarray(figure)
            png = spare_core.submit(_save_png, figure, folder)
            with self.stopwatch.stage("summary"):
                source = self.assembled.typical.instance
                self.objects.append(write_summary(source, picture, self.edition, folder))
            with self.stopwatch.stage("sr"):
                self.objects.append(
                    write_report(self.assembled, self.analysis, derived, self.edition, folder)
                )
        png.result()

    def run_nifti(self, path: Path, folder: Path) -> bool:
        """Whether `path` is a NIfTI cine or an ACDC patient folder."""
        try:
            if (file := nifti.find_cine(path)) is None:
                return False
            info = path / "Info.cfg"
            with self.stopwatch.stage("read"):
                cine, image = nifti.read_cine(
                    file, info if path.is_dir() and info.exists() else None
                )
        except Refusal as refusal:
            self.refusal = refusal
            return True
        self._measure(cine)
        if self.analysis:
            with self.stopwatch.stage("labels"):
                nifti.write_labels(self.analysis.labels, image, folder / "labels.nii.gz")
            _save_png(self._draw(cine, self.analysis), folder)
        return True

    def result(self) -> Result:
        if self.analysis:
            result, stages = results.analysed(self.analysis), dict(self.analysis.timings_s)
        elif self.refusal:
            result, stages = results.refused(self.refusal, self.models.provenance), {}
        else:
            raise RuntimeError("the study has not been measured")
        result["series"] = [asdict(note) for note in self.study.series]
        stages |= self.stopwatch.seconds | {"total": time.perf_counter() - self.started}
        result["timings_s"] = {name: round(seconds, 3) for name, seconds in stages.items()}
        plain: Result = json.loads(json.dumps(result, allow_nan=False))
        return plain

    def _measure(self, cine: Cine, measure: Measure | None = None) -> None:
        try:
            ranges = self.report.reference_ranges
            self.analysis = measure(cine) if measure else analyse(cine, self.models, ranges)
        except Refusal as refusal:
            self.refusal = refusal

    def _saliency(self, cine: Cine, analysis: Analysis) -> dict[int, NDArray[np.float32]]:
        """By phase. ED and ES keep the maps that their dispersion was measured on."""
        if analysis.saliency is None:
            return {}
        maps: dict[int, NDArray[np.float32]] = {}
        if self.report.saliency_every_phase:
            maps.update(enumerate(saliency_of_cycle(cine, analysis, self.models)))
        extremes = zip((analysis.ed_phase, analysis.es_phase), analysis.saliency, strict=True)
        return maps | dict(extremes)

    def _draw(self, cine: Cine, analysis: Analysis) -> Image.Image:
        with self.stopwatch.stage("summary"):
            ranges = ranges_for(self.report.reference_ranges, cine.subject.sex)
            self.figure = summary(cine, analysis, self.edition, ranges)
        return self.figure
