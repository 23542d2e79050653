"""Examples for the segmenter, and its loss.

It learns a chamber's outline apart from whether that chamber is ventricle: above a valve, where the
expert drew nothing, it may outline the chamber or not, and must say that the slice lies above.
"""

from dataclasses import replace

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from pipeline.geometry.valve import SIDES
from pipeline.geometry.view import View, resample
from pipeline.networks.inputs import context_step, standardise
from pipeline.networks.outputs import DEPTH_UNIT_MM, SegmenterOutput, chamber_weights
from pipeline.training import augment
from pipeline.training.examples import (
    LabelledSlices,
    Slice,
    label_loss,
    randomly_mirrored,
    soft_labels,
)
from pipeline.training.loop import Forward
from pipeline.types import LV, MYOCARDIUM, RV

VENTRICLES = (SIDES["rv"], SIDES["lv"])
"""In the order of `SegmenterOutput.below_valve`."""
NEAR_BASE_MM = 30.0
CUT_NEAR_BASE, CUT_ELSEWHERE = 0.4, 0.08
"""How often a slice is shown as the stack's last. Near the base it is as often for every slice, or
the network would take the first slice of any stack for the top of the LV."""
DEPTH_RANGE_MM = (-15.0, 35.0)
"""Farther from the valve, an image does not show how far."""
LEVEL_WEIGHT, SIDE_WEIGHT, VALVE_WEIGHT, DEPTH_WEIGHT = 0.15, 0.02, 0.1, 0.1


class SegmenterExamples(LabelledSlices):
    def example(self, rng: Generator) -> tuple[Tensor, ...]:
        """The images, the labels, where each ventricle's labels are free, and the slice's facts."""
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
        depths_mm = [centre.depth_mm(codes[-1]) for codes in VENTRICLES]
        free = torch.zeros(len(VENTRICLES), *view.shape)
        for side in (side for side, depth_mm in enumerate(depths_mm) if depth_mm < 0):
            shadow = centre.shadow(VENTRICLES[side])[None, None]
            free[side] = resample(shadow, centre.patient.spacing_mm, view, warp_mm=warp)[0, 0]
        images, maps, mirrored = randomly_mirrored(
            standardise(images), torch.cat([target, free]), rng
        )
        return images, maps[:4], maps[4:], torch.tensor([centre.level, not mirrored, *depths_mm])

    def loss(self, network: Forward, batch: list[Tensor]) -> Tensor:
        images, target, free, facts = batch
        output = SegmenterOutput(network(images))
        found = output.probabilities
        excused = found[:, 1:] * free[:, [0, 1, 1]]
        judged = torch.cat([found[:, :1] + excused.sum(1, keepdim=True), found[:, 1:] - excused], 1)
        return (
            label_loss(judged, target)
            + _place_loss(output, target, facts[:, :2])
            + _valve_loss(output, chamber_weights(found), facts[:, 2:])
        )

    def _context(
        self, centre: Slice, offset: int, image: Tensor, view: View, warp: Tensor, rng: Generator
    ) -> Tensor:
        """A neighbouring slice, chosen so that a stack's end says little about the labels."""
        other = centre.neighbour(offset)
        past_base = offset < 0 and other.index == centre.index
        near_base = offset < 0 and centre.depth_mm(LV) < NEAR_BASE_MM
        if rng.random() < (CUT_NEAR_BASE if near_base else CUT_ELSEWHERE):
            return image
        among_atria = offset > 0 and centre.depth_mm(LV) < 0 and rng.random() < 0.25
        if past_base and centre.phase == 0 and rng.random() < 0.4:
            other = replace(centre, phase=1)  # by ES, what lay above the slice has moved into it
        elif self.atrial and (past_base or among_atria):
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


def _place_loss(output: SegmenterOutput, target: Tensor, facts: Tensor) -> Tensor:
    """ACDC shows hearts from the apex: clockwise from the septum comes the anterior wall."""
    lv = target[:, MYOCARDIUM:].sum(1, keepdim=True)
    area = lv.sum((2, 3))
    level, clockwise = ((output.level_and_side * lv).sum((2, 3)) / area.clamp(min=1)).unbind(1)
    level_error = functional.smooth_l1_loss(level, facts[:, 0], reduction="none", beta=0.1)
    side_error = functional.binary_cross_entropy_with_logits(
        clockwise, facts[:, 1], reduction="none"
    )
    return ((LEVEL_WEIGHT * level_error + SIDE_WEIGHT * side_error) * (area[:, 0] > 1)).mean()


def _valve_loss(output: SegmenterOutput, weights: Tensor, depths_mm: Tensor) -> Tensor:
    """Every pixel of a chamber is asked, so that the few atrial slices cannot be learnt by rote."""
    below = torch.where(depths_mm > 0, 0.99, 0.01)[..., None, None].expand_as(weights)
    side_error = functional.binary_cross_entropy_with_logits(
        output.below_valve, below, weights, reduction="sum"
    )
    depth_error = functional.smooth_l1_loss(
        output.depth_mm(weights) / DEPTH_UNIT_MM,
        depths_mm[:, 1].clamp(*DEPTH_RANGE_MM) / DEPTH_UNIT_MM,
        beta=0.25,
    )
    return VALVE_WEIGHT * side_error / len(weights) + DEPTH_WEIGHT * depth_error
