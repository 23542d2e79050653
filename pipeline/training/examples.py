"""Augmented examples for the locator and the segmenter, and their loss."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from pipeline.data.acdc import Patient
from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import Framing, View, resample
from pipeline.networks.inputs import compress, context_step, standardise, tissue_level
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
        (cavity,) = (self.patient.labels[self.phase] == LV).any(axis=(1, 2)).nonzero()
        return float((self.index - cavity[0] + 0.5) / (cavity[-1] - cavity[0] + 1))

    def neighbour(self, offset: int) -> "Slice":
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


def label_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy plus Dice over the whole batch, so that empty slices count too."""
    log_probabilities = logits.log_softmax(1)
    cross_entropy = -(target * log_probabilities).sum(1).mean()
    found, true = log_probabilities[:, 1:].exp(), target[:, 1:]
    overlap = 2 * (found * true).sum((0, 2, 3)) + 1
    dice = overlap / ((found.square() + true.square()).sum((0, 2, 3)) + 1)
    return cross_entropy + 1 - dice.mean()


def _mirrored(images: Tensor, target: Tensor, rng: Generator) -> tuple[Tensor, Tensor, bool]:
    """Neither the order of the slices nor which wall is anterior is known at inference."""
    if rng.random() < 0.5:
        images = images.flip(0)
    if rng.random() < 0.5:
        return images.flip(1), target.flip(1), True
    return images, target, False


class SegmenterExamples(LabelledSlices):
    def example(self, rng: Generator) -> tuple[Tensor, ...]:
        centre = self.draw(rng)
        view = augment.jittered(centre.view, rng)
        warp = augment.random_warp_mm(rng, bend_mm=4.5, stretch_mm=4)
        target = soft_labels(centre.labels, centre.patient, view, warp)
        image = centre.seen_in(view, warp)
        if rng.random() < 0.3:
            image = augment.with_uneven_blood(image, target[RV] + target[LV], rng)
        step = context_step(centre.patient.slice_spacing_mm) * (2 if rng.random() < 0.1 else 1)
        above, below = (
            self._context(centre, offset, image, view, warp, rng) for offset in (-step, step)
        )
        images = augment.noisy(augment.recontrasted(torch.stack([above, image, below]), rng), rng)
        images, target, mirrored = _mirrored(standardise(images), target, rng)
        return images, target, torch.tensor([centre.level, not mirrored])

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor:
        """The labels, and two facts about the slice that are read off inside the LV.

        ACDC shows hearts from the apex: clockwise from the septum comes the anterior wall.
        """
        images, target, facts = batch
        output = network(images)
        lv = target[:, MYOCARDIUM:].sum(1, keepdim=True)
        area = lv.sum((2, 3))
        level, clockwise = ((output[:, 4:] * lv).sum((2, 3)) / area.clamp(min=1)).unbind(1)
        level_error = functional.smooth_l1_loss(level, facts[:, 0], reduction="none", beta=0.1)
        side_error = functional.binary_cross_entropy_with_logits(
            clockwise, facts[:, 1], reduction="none"
        )
        fact_error = (0.15 * level_error + 0.02 * side_error) * (area[:, 0] > 1)
        return label_loss(output[:, :4], target) + fact_error.mean()

    def _context(
        self, centre: Slice, offset: int, image: Tensor, view: View, warp: Tensor, rng: Generator
    ) -> Tensor:
        """A neighbouring slice, chosen so that a stack's end says little about the labels."""
        if rng.random() < 0.08:
            return image
        other = centre.neighbour(offset)
        past_base = offset < 0 and other.index == centre.index
        among_atria = offset > 0 and not centre.labels.any() and centre.index == 0
        if self.atrial and rng.random() < 0.5 * past_base + 0.25 * among_atria:
            own = [s for s in self.atrial if s.patient is centre.patient] or self.atrial
            other = own[rng.integers(len(own))]
            if other.patient is not centre.patient:
                turn = view.angle - centre.view.angle
                view = replace(other.view, angle=other.view.angle + turn)
            warp = warp + augment.random_warp_mm(rng, bend_mm=4, stretch_mm=3)
        elif other.index == centre.index:
            return image
        breath_hold_mm = 5 if rng.random() < 0.15 else 0.7
        return other.seen_in(augment.shifted(view, rng, breath_hold_mm), warp)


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
        return _mirrored(images, soft_labels(centre.labels, centre.patient, view, warp), rng)[:2]

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor:
        return label_loss(network(batch[0]), batch[1])
