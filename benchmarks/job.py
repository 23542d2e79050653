"""The whole job, in a warm process, beside the peers' segmentation of as many frames."""

from pathlib import Path
from statistics import median

import torch

from benchmarks import peers
from benchmarks.timing import Options, say, seconds
from pipeline.analyse import analyse
from pipeline.networks.models import Models
from tests.support.installation import cinebeat
from tests.support.studies import REAL, assemble
from worker.compute import load_models
from worker.offline import analyse_path
from worker.settings import Settings
from worker.settings.report import Report


def _timings(study: Path, out: Path, models: Models) -> tuple[dict[str, float], int]:
    runs = [analyse_path(study, out, models, Report()) for _ in range(4)][1:]
    stages = {name: median(run.timings_s[name] for run in runs) for name in runs[0].timings_s}
    return stages, runs[0].cine.slices * runs[0].cine.phases


def _check_against_cpu(study: Path, models: Models) -> None:
    exam = assemble(study)
    found, expected = analyse(exam, models), analyse(exam, Models(device="cpu", float32=True))
    differing = (found.labels != expected.labels).sum() / (expected.labels > 0).sum()
    efs = [analysis.result.values["lv_ef_percent"] or 0 for analysis in (found, expected)]
    say(f"  against the CPU: {differing:.2%} of labels differ, EF {efs[0]} against {efs[1]}")
    say(f"  the pipeline's stages alone: {seconds(lambda: analyse(exam, models), 5):.3f} s")
    if differing > 0.005 or abs(efs[0] - efs[1]) > 0.5:
        raise SystemExit("The device's results are not the CPU's.")


def run(options: Options) -> None:
    models, out = load_models(Settings()), options.folder / "out"
    unet, myopari = peers.unet_seconds(models.device), peers.myopari_seconds()
    say(f"300 frames take the U-Net {300 * unet:.1f} s, and myopari {300 * myopari:.1f} s")
    studies = [options.study(), *(options.data / "dicom" / name for name in REAL if options.data)]
    totals = []
    for study in studies:
        stages, frames = _timings(study, out, models)
        totals.append(stages.pop("total"))
        ratio = frames * min(unet, myopari) / totals[-1]
        say(f"{study.name}: {frames} frames in {totals[-1]:.2f} s, {ratio:.1f} times faster")
        say("  " + ", ".join(f"{name} {value:.2f}" for name, value in stages.items()))
        if models.device.type == "cuda":
            _check_against_cpu(study, models)
    if models.dtype == torch.float32:
        say("This device has no fast half precision, so all of that was float32.")
    else:
        total = _timings(studies[0], out, Models(device=str(models.device), float32=True))[0][
            "total"
        ]
        say(f"in float32: {total:.2f} s, {300 * min(unet, myopari) / total:.1f} times faster")
    fresh = (out / f"cold{number}" for number in range(3))  # or the command would only resume
    cold = seconds(
        lambda: cinebeat("analyze", studies[0], "--out", next(fresh)).check_returncode(), 3
    )
    say(f"a cold analyze takes {cold - totals[0]:.1f} s more than a warm job")
