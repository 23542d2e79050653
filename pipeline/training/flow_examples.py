"""Frame pairs for ApparentFlow-net, and its semi-supervised loss (Zheng 2019, section 3.2)."""

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pipeline.data.acdc import Patient
from pipeline.geometry.labels import frame_labels
from pipeline.geometry.view import Framing, resample
from pipeline.motion.flow import jacobian_determinant, middle_slices, warp
from pipeline.networks.inputs import standardise
from pipeline.training import augment
from pipeline.training.examples import Slice, soft_labels
from pipeline.training.loop import Forward

LABELLED_SHARE = 0.65
STILL_SHARE = 0.15
"""Of labelled pairs, those of ED with itself. Without them, every pair seems to contract."""
CROSSING_WEIGHT = 1e3
MASK_WEIGHT = 1e5 / 128**2
"""The paper's p1 and p2, for losses that are means and not sums over its 128 x 128 pixels."""
BENDING_WEIGHT = 8.0
FOLDING_WEIGHT = 30.0
"""Not in the paper: strain differentiates the flow, so it must be smooth and must not fold."""


class FlowExamples:
    def __init__(self, patients: list[Patient], framing: Framing, *, mask_weight: float) -> None:
        self.mask_weight = mask_weight
        self.slices = []
        for patient in patients:
            view = frame_labels(patient.labels, patient.spacing_mm, framing)
            middle = middle_slices(patient.labels[0], skip_base=0.1, skip_apex=0.2)
            self.slices += [Slice(patient, view, 0, index) for index in middle]

    def example(self, rng: Generator) -> tuple[Tensor, ...]:
        """The pair, the pixels that were recorded, and both masks (zero when unlabelled)."""
        ed = self.slices[rng.integers(len(self.slices))]
        patient, recording = ed.patient, ed.patient.recording
        view = augment.jittered(ed.view, rng)
        bend = later_bend = augment.random_warp_mm(rng, bend_mm=4, stretch_mm=4)
        if rng.random() < 0.4:
            later_bend = bend + augment.random_warp_mm(rng, bend_mm=2, stretch_mm=1.5)
        later = np.ones((2, *ed.image.shape), np.float32)
        masks = torch.zeros(2, 3, *view.shape)
        if recording and recording.holds(ed.index) and rng.random() > LABELLED_SHARE:
            slices, rows, columns = recording.box
            phase = rng.integers(len(recording.pixels))
            later[0], later[1] = patient.images[0, ed.index], 0
            later[0, rows, columns] = recording.pixels[phase, ed.index - slices.start]
            later[1, rows, columns] = 1
        else:
            other = replace(ed, phase=int(rng.random() > STILL_SHARE))
            later[0] = other.image
            masks[0] = soft_labels(ed.labels, patient, view, bend)[1:]
            masks[1] = soft_labels(other.labels, patient, view, later_bend)[1:]
        moved, recorded = resample(
            torch.from_numpy(later)[None], patient.spacing_mm, view, warp_mm=later_bend
        )[0]
        clean = augment.recontrasted(torch.stack([ed.seen_in(view, bend), moved]), rng)
        parts = standardise(augment.noisy(clean, rng)), standardise(clean), recorded, masks
        return tuple(part.flip(-2) for part in parts) if rng.random() < 0.5 else parts

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor:
        pairs, clean, recorded, masks = batch
        flow = network(pairs)
        warped = warp(torch.cat([clean[:, 1:], masks[:, 1]], dim=1), flow)
        image = ((clean[:, 0] - warped[:, 0]).square() * recorded).mean()  # eq. 1
        crossing = sum(  # eq. 2
            (1 + flow[:, axis].diff(dim=axis + 1)).clamp(max=0).square().mean() for axis in (0, 1)
        )
        true, found = masks[:, 0], warped[:, 1:]
        overlap = 2 * (true * found).sum((2, 3)) + 1
        dice = overlap / ((true.square() + found.square()).sum((2, 3)) + 1)  # eq. 3
        bending = sum(flow.diff(n=2, dim=axis).square().mean() for axis in (2, 3))
        folding = (0.1 - jacobian_determinant(flow)).clamp(min=0).square().mean()
        loss: Tensor = (
            image
            + CROSSING_WEIGHT * crossing
            + MASK_WEIGHT * self.mask_weight * (1 - dice).sum(1).mean()
            + BENDING_WEIGHT * bending
            + FOLDING_WEIGHT * folding
        )
        return loss
