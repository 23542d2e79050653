"""The whole pipeline: an `Exam` in, an `Analysis` out."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import resample, to_source
from pipeline.interpret.ranges import ReferenceRange
from pipeline.measure import measure
from pipeline.motion.saliency import saliency_maps, saliency_view
from pipeline.networks.models import Models
from pipeline.quality import checks
from pipeline.short_axis.outline import outline, upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Cine, Exam


@torch.inference_mode()
def analyse(exam: Exam, models: Models, ranges: Iterable[ReferenceRange] = ()) -> Analysis:
    """Raises `Refusal` if the exam cannot be measured at all."""
    stopwatch = Stopwatch()
    checks.check_cine(exam.short_axis)
    heart = outline(exam.short_axis, models, stopwatch)
    with stopwatch.stage("quality"):
        checks.check_heart(heart, models.calibration)
    return measure(heart, exam, models, ranges, stopwatch)


@torch.inference_mode()
def saliency_of_cycle(cine: Cine, analysis: Analysis, models: Models) -> NDArray[np.float32]:
    """The 4D map, on the cine's grid: each phase against all the others."""
    labels = analysis.labels[[analysis.ed_phase, analysis.es_phase]]
    view = saliency_view(frame_labels(labels, cine.spacing_mm, models.framing))
    images = resample(upload(cine, models.device), cine.spacing_mm, view)
    maps = saliency_maps(images, range(len(images)))
    return to_source(maps, view, cine.spacing_mm, labels.shape[2:]).cpu().numpy()
