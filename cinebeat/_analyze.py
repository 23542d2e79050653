"""`analyze`. What is slow to import, torch above all, waits for the first call."""

import errno
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cinebeat._arguments import cine_of_array, positive, with_subject
from cinebeat._result import CineResult
from pipeline.types import Analysis, Cine, Exam
from worker.report.spreadsheet import study_cells

AnyPath = str | os.PathLike[str]


def analyze(
    source: AnyPath | ArrayLike,
    *,
    spacing_mm: ArrayLike | None = None,
    phase_times_ms: ArrayLike | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    heart_rate_bpm: float | None = None,
    out: AnyPath | None = None,
    pdf: bool = False,
    config: AnyPath | None = None,
) -> CineResult:
    """Measure one short-axis cine, as `cinebeat analyze` does.

    A study that cannot be measured raises nothing: its result's `status` is `"refused"`.

    Args:
        source: A DICOM folder, a 4D NIfTI file, an ACDC patient folder, or an array of
            `[phase, slice, row, column]`, which is copied.
        spacing_mm: For an array: the distances between slices, rows and columns.
        phase_times_ms: For an array: the time of each phase, for rates and times to peak.
        height_cm: With `weight_kg`, for indexed values. Overrides the files.
        weight_kg: Overrides the files.
        heart_rate_bpm: For cardiac output. Overrides the files.
        out: A folder for `result.json` and the other files. Without it, nothing is written.
        pdf: Whether `out` also gets the summary as a PDF.
        config: The command's TOML file, for `model_dir`, `worker.device` and `report`.
            By default, the one that `CINEBEAT_CONFIG` names.

    Raises:
        TypeError, ValueError: An argument, or the configuration, is wrong.
        OSError: A path is missing, or cannot be read or written.
        ModelError: The model folder or the device cannot be used.
    """
    given = {
        "height_cm": positive("height_cm", height_cm),
        "weight_kg": positive("weight_kg", weight_kg),
        "heart_rate_bpm": positive("heart_rate_bpm", heart_rate_bpm),
    }
    study = _path_or_cine(source, spacing_mm, phase_times_ms)
    folder = None if out is None else Path(out).expanduser()
    if pdf and folder is None:
        raise TypeError("pdf=True needs out, the folder to write it in.")

    from cinebeat._models import models_for
    from dicom_io.exam import Reading
    from worker import offline, steps
    from worker.settings import ConfigError, load_settings

    if folder and isinstance(study, Path) and offline.inputs_at_risk([study], [folder]):
        raise ValueError(f"Results would be written over the input {study}. Choose another out.")
    config = config or os.environ.get("CINEBEAT_CONFIG")
    try:
        settings = load_settings(Path(config).expanduser() if config else None)
    except ConfigError as error:
        raise ValueError(f"Configuration: {error}") from None
    device, float32 = settings.worker.device, settings.worker.float32
    models = models_for(settings.model_dir, device=device, float32=float32)

    reading = steps.read(study) if isinstance(study, Path) else Reading(exam=Exam(short_axis=study))
    if isinstance(reading.exam, Exam):
        reading = replace(reading, exam=with_subject(reading.exam, **given))
    if folder:
        offline.clear_folder(folder)
    analysis = steps.analyse(reading, models, settings.report)
    reading = steps.measured(reading, analysis)
    if folder:
        result = offline.write_folder(reading, analysis, models, settings.report, folder, pdf=pdf)
    else:
        result, _ = steps.write(reading, analysis, models, settings.report)
    identity = reading.cine_file.identity if reading.cine_file else None
    cells = study_cells(study if isinstance(study, Path) else None, folder, identity)
    if isinstance(reading.exam, Exam) and isinstance(analysis, Analysis):
        return CineResult(result, (reading.exam.short_axis, _contiguous(analysis)), cells)
    return CineResult(result, None, cells)


def _path_or_cine(
    source: AnyPath | ArrayLike, spacing_mm: ArrayLike | None, phase_times_ms: ArrayLike | None
) -> Path | Cine:
    if not isinstance(source, str | os.PathLike):
        return cine_of_array(source, spacing_mm, phase_times_ms)
    if spacing_mm is not None or phase_times_ms is not None:
        raise TypeError("spacing_mm and phase_times_ms are for an array: files give their own.")
    # Not `Path.exists`, to which an empty string is the working folder.
    if not os.path.exists(path := os.path.expanduser(source)):  # noqa: PTH110, PTH111
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return Path(path)


def _contiguous(analysis: Analysis) -> Analysis:
    """A stack that starts at the apex gives reversed views, which `torch.from_numpy` refuses."""
    saliency = analysis.saliency
    return replace(
        analysis,
        labels=np.ascontiguousarray(analysis.labels),
        saliency=None if saliency is None else np.ascontiguousarray(saliency),
    )
