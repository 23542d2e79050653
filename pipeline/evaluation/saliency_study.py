"""The second paper's experiments (Atehortúa 2022, sections 5.4 to 5.6), on expert contours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from pipeline.data.acdc import DatasetError, Patient
from pipeline.evaluation import hcm_score
from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import Framing, resample, to_source
from pipeline.geometry.wall import Compass, Floats, segment_means, trace_wall
from pipeline.motion.saliency import (
    OCTAVES,
    Variant,
    WallSaliency,
    ed_and_es_maps,
    saliency_view,
    wall_saliency,
)

PAPER = "five scales, sum, dispersion, ED"
SCALES = {"five scales": OCTAVES, "two finest": OCTAVES[:2]}
COMPARED = ("HCM", "DCM", "MINF")
BONFERRONI = 48
Noise = Callable[[Tensor, Tensor, Tensor], Tensor]

NOISES: dict[str, Noise] = {
    **{f"Gaussian {s}": lambda x, a, _, s=s: x + s * a for s in (0.3, 0.5, 0.7, 1.0)},
    "speckle": lambda x, a, _: x * (1 + 0.05**0.5 * a),
    "Rician": lambda x, a, b: torch.hypot(x + 0.05 * a, 0.05 * b),
}
"""On images scaled from 0 to 1. The noise's mean is left out: a derivative filter removes it."""


@dataclass(frozen=True, kw_only=True)
class Described:
    group: str
    segments: Floats
    """`[2, 16]`: the paper's dispersion at ED and ES."""
    descriptors: dict[str, Floats]
    noisy: dict[str, Floats]


def _relative_means(wall: WallSaliency, saliency: Floats) -> Floats:
    return np.asarray(segment_means(wall.values, wall.regions, 4) / saliency[saliency > 0].mean())


class _Measurer:
    def __init__(self, patient: Patient, framing: Framing) -> None:
        if (recording := patient.recording) is None:
            raise ValueError("the patient has no cine")
        self.patient, self.recording = patient, recording
        view = frame_labels(patient.labels, patient.spacing_mm, framing)
        self.view = saliency_view(view)
        self.pixels = torch.from_numpy(patient.recorded_cine(recording).pixels[:, recording.box[0]])
        compass = Compass(toward_rv=view.angle + np.pi, clockwise=True)
        self.walls = [trace_wall(labels, patient.spacing_mm, compass) for labels in patient.labels]
        self.labels = np.zeros_like(patient.labels)
        self.labels[:, *recording.box] = patient.labels[:, *recording.box]

    def measure(self, pixels: Tensor, variant: Variant) -> list[tuple[WallSaliency, Floats]]:
        """At ED and at ES: the wall's saliency, and the map inside the recorded box."""
        spacing, recording = self.patient.spacing_mm, self.recording
        images = resample(pixels, spacing, self.view)
        maps = np.zeros(self.labels.shape, np.float32)
        found = ed_and_es_maps(images, recording.ed_phase, recording.es_phase, variant)
        maps[:, recording.box[0]] = to_source(found, self.view, spacing, maps.shape[2:]).numpy()
        return [
            (wall_saliency(saliency, labels, wall, spacing), saliency[recording.box])
            for saliency, labels, wall in zip(maps, self.labels, self.walls, strict=True)
        ]


def _descriptors(measurer: _Measurer) -> dict[str, Floats]:
    descriptors = {}
    for (scales, octaves), region in product(SCALES.items(), ("sum", "mean")):
        phases = measurer.measure(measurer.pixels, Variant(octaves, region == "mean"))
        kinds = {
            "dispersion": [wall.dispersion()[0] for wall, _ in phases],
            "relative mean": [_relative_means(*pair) for pair in phases],
        }
        for kind, (ed, es) in kinds.items():
            descriptors[f"{scales}, {region}, {kind}, ED"] = ed
            descriptors[f"{scales}, {region}, {kind}, ED and ES"] = np.r_[ed, es]
    return descriptors


@torch.inference_mode()
def describe(patient: Patient, framing: Framing) -> Described | None:
    if patient.group not in ("NOR", *COMPARED) or patient.recording is None:
        return None
    measurer = _Measurer(patient, framing)
    segments = np.array(
        [w.dispersion()[1] for w, _ in measurer.measure(measurer.pixels, Variant())]
    )
    if patient.group not in ("NOR", "HCM"):
        return Described(group=patient.group, segments=segments, descriptors={}, noisy={})
    scaled = measurer.pixels / measurer.pixels.max()
    draws = torch.randn(2, *scaled.shape, generator=torch.Generator().manual_seed(0))
    noisy = {
        name: measurer.measure(noise(scaled, *draws), Variant())[0][0].dispersion()[0]
        for name, noise in NOISES.items()
    }
    return Described(
        group=patient.group, segments=segments, descriptors=_descriptors(measurer), noisy=noisy
    )


def _differing_segments(patients: Sequence[Described], group: str) -> dict[str, list[int]]:
    normal, diseased = (
        np.array([p.segments for p in patients if p.group == g]) for g in ("NOR", group)
    )
    chances = stats.ttest_ind(normal, diseased, nan_policy="omit").pvalue
    return {
        f"{phase}, p < {name}": (np.flatnonzero(row < limit) + 1).tolist()
        for phase, row in zip(("ED", "ES"), chances, strict=True)
        for name, limit in (("0.05", 0.05), (f"0.05/{BONFERRONI}", 0.05 / BONFERRONI))
    }


def summarise(patients: Sequence[Described]) -> dict[str, Any]:
    pair = [
        p for p in patients if p.descriptors and np.isfinite(p.descriptors[f"{PAPER} and ES"]).all()
    ]
    is_hcm = np.array([p.group == "HCM" for p in pair])
    if min(is_hcm.sum(), (~is_hcm).sum()) < 2 * hcm_score.FOLDS:
        raise DatasetError(
            f"The saliency study needs {2 * hcm_score.FOLDS} cines each of NOR and HCM."
        )
    variants = {name: np.array([p.descriptors[name] for p in pair]) for name in pair[0].descriptors}
    present = {p.group for p in patients}
    dispersions = {name: values for name, values in variants.items() if "dispersion" in name}
    return {
        "patients": len(pair),
        "auc": {
            **{name: hcm_score.nested({name: values}, is_hcm) for name, values in variants.items()},
            "best dispersion, chosen in each fold": hcm_score.nested(dispersions, is_hcm),
            "best of all, chosen in each fold": hcm_score.nested(variants, is_hcm),
            "Mahalanobis distances": hcm_score.by_distance(variants[f"{PAPER} and ES"], is_hcm),
        },
        "noise": {
            name: hcm_score.nested({name: np.array([p.noisy[name] for p in pair])}, is_hcm)
            for name in NOISES
        },
        "segments": {g: _differing_segments(patients, g) for g in COMPARED if g in present},
    }
