"""`cinebeat analyze`: a path in, a folder of results out, with no server and no database."""

import json
from pathlib import Path

from dicom_io.writing.edition import Edition
from pipeline.models import Models
from worker import __version__
from worker.folders import files_under
from worker.result import Result
from worker.settings import Report
from worker.study import Run

OUR_FILES = (
    "result.json",
    "labels.nii.gz",
    "report.dcm",
    "report.png",
    "report.pdf",
    "summary.dcm",
    "seg_*.dcm",
    "saliency_*.dcm",
)


def analyse_path(
    path: Path, folder: Path, models: Models, report: Report, *, pdf: bool = False
) -> Result:
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier run's objects must not pass for this one's if this one writes fewer.
    for stale in [file for pattern in OUR_FILES for file in folder.glob(pattern)]:
        stale.unlink()
    run = Run(models, report, Edition(software=__version__, model=models.folder.id))
    if not run.run_nifti(path, folder):
        run.read(files_under(path))
        run.measure()
        run.write(folder)
    if pdf and run.figure:
        run.figure.save(folder / "report.pdf", resolution=200, quality=95)
    result = run.result()
    text = json.dumps(result, indent=1, ensure_ascii=False)
    (folder / "result.json").write_text(f"{text}\n", encoding="utf-8")
    return result
