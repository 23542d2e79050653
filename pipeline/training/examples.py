"""Labelled slices as augmented examples, and the locator's use of them."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pipeline.data.acdc import Patient
from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import Framing, View, resample
from pipeline.networks.inputs import compress, context_step, tissue_level
from pipeline.training import augment
from pipeline.training.loop import Forward
from pipeline.types import LV, MYOCARDIUM, RV

ATRIAL_SHARE = 0.06
"""ACDC has few slices above the valves, and real stacks have several, so they are drawn often."""
BASAL_WEIGHT = 1.7
PHASE_WEIGHTS = (1, 1.3)
"""ED and ES. The base, and ES, are where contours go wrong."""


def soft_labels(labels: Tensor, patient: Patient, view: View, warp_mm: Tensor) -> Tensor:
    """Each class's share of each pixel of the view, `[4, row, column]`."""
    masks = torch.stack([labels == code for code in (RV, MYOCARDIUM, LV)]).float()
    shares = resample(masks[None], patient.spacing_mm, view, warp_mm=warp_mm)[0]
    return torch.cat([1 - shares.sum(0, keepdim=True), shares])


@dataclass(frozen=True)
class Slice:
    patient: Patient
    view: View
    phase: int
    index: int

    @property
    def image(self) -> Tensor:
        return torch.from_numpy(self.patient.images[self.phase, self.index])

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.patient.labels[self.phase, self.index])

    @property
    def level(self) -> float:
        """Place along the LV cavity in this phase: 0 at the valve plane, 1 at the apex."""
        (cavity,) = self.patient.drawn[LV][self.phase].nonzero()
        return float((self.index - cavity[0] + 0.5) / (cavity[-1] - cavity[0] + 1))

    def depth_mm(self, code: int) -> float:
        """Below the top face of the first slice in which the expert drew this label."""
        first = int(self.patient.drawn[code][self.phase].argmax())
        return (self.index - first + 0.5) * self.patient.slice_spacing_mm

    def shadow(self, codes: tuple[int, ...]) -> Tensor:
        """What these labels cover in this slice or the next two, in either phase."""
        near = self.patient.labels[:, : self.index + 3]
        return torch.from_numpy(np.isin(near, codes).any((0, 1))).float()

    def neighbour(self, offset: int) -> Slice:
        last = self.patient.images.shape[1] - 1
        return replace(self, index=min(max(self.index + offset, 0), last))

    def seen_in(self, view: View, warp_mm: Tensor) -> Tensor:
        spacing = self.patient.spacing_mm
        return resample(self.image[None, None], spacing, view, warp_mm=warp_mm)[0, 0]


class LabelledSlices:
    """Draws slices, favouring the base. Stacks run from base to apex."""

    def __init__(self, patients: list[Patient], framing: Framing) -> None:
        self.slices: list[Slice] = []
        self.atrial: list[Slice] = []
        weights = []
        for patient in patients:
            view = frame_labels(patient.labels, patient.spacing_mm, framing)
            step = context_step(patient.slice_spacing_mm)
            for phase, labels in enumerate(patient.labels):
                base = int((labels == LV).any(axis=(1, 2)).argmax())
                for index in range(len(labels)):
                    self.slices.append(Slice(patient, view, phase, index))
                    weight = BASAL_WEIGHT if index < base + 2 * step else 1
                    weights.append(weight * PHASE_WEIGHTS[phase] / step**0.5)
                    if index < base:
                        self.atrial.append(self.slices[-1])
        self.chances = np.array(weights) / sum(weights)

    def draw(self, rng: Generator) -> Slice:
        if self.atrial and rng.random() < ATRIAL_SHARE:
            return self.atrial[rng.integers(len(self.atrial))]
        return self.slices[rng.choice(len(self.slices), p=self.chances)]


def label_loss(probabilities: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy plus Dice over the whole batch, so that empty slices count too."""
    cross_entropy = -(target * (probabilities + 1e-6).log()).sum(1).mean()
    found, true = probabilities[:, 1:], target[:, 1:]
    overlap = 2 * (found * true).sum((0, 2, 3)) + 1
    dice = overlap / ((found.square() + true.square()).sum((0, 2, 3)) + 1)
    return cross_entropy + 1 - dice.mean()


def randomly_mirrored(
    images: Tensor, target: Tensor, rng: Generator
) -> tuple[Tensor, Tensor, bool]:
    """Neither the order of the slices nor which wall is anterior is known at inference."""
    if rng.random() < 0.5:
        images = images.flip(0)
    if rng.random() < 0.5:
        return images.flip(1), target.flip(1), True
    return images, target, False


class LocatorExamples(LabelledSlices):
    """Patches from anywhere in the field of view, at any angle."""

    PATCH = (64, 64)

    def __init__(self, patients: list[Patient], framing: Framing, pixel_mm: float) -> None:
        super().__init__(patients, framing)
        self.pixel_mm = pixel_mm
        self.levels = {p.name: tissue_level(torch.from_numpy(p.images)) for p in patients}

    def example(self, rng: Generator) -> tuple[Tensor, ...]:
        centre = self.draw(rng)
        view = replace(
            augment.shifted(centre.view, rng, 110 if rng.random() < 0.35 else 25),
            angle=rng.uniform(-math.pi, math.pi),
            pixel_mm=self.pixel_mm * math.exp(rng.normal(-0.02, 0.16)),
            shape=self.PATCH,
        )
        warp = augment.random_warp_mm(rng, bend_mm=4, stretch_mm=6)
        step = context_step(centre.patient.slice_spacing_mm) * int(rng.choice([0, 1, 1, 1, 1, 2]))
        slices = [centre.neighbour(offset) for offset in (-step, 0, step)]
        levels = self.levels[centre.patient.name][centre.phase]
        stack = torch.stack([s.image / levels[s.index] for s in slices])
        images = resample(stack[None], centre.patient.spacing_mm, view, warp_mm=warp)[0]
        images = augment.noisy(augment.recontrasted(images, rng), rng)
        images = compress(images * math.exp(rng.normal(0, 0.3)))
        return randomly_mirrored(
            images, soft_labels(centre.labels, centre.patient, view, warp), rng
        )[:2]

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor:
        return label_loss(network(batch[0]).softmax(1), batch[1])
