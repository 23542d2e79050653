"""Finds images through the heart that show no heart, or the same one in every phase.

The networks would draw on them, or around them, and the volumes would look plausible.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pipeline.geometry.heart import FULL_CYCLE_PHASES, Heart
from pipeline.geometry.labels import label_box
from pipeline.networks.inputs import is_blank, standardise
from pipeline.types import LV, Analysis, Exam, Flag, Refusal

ODD_CHANGE, NOISE_CHANGE = 0.2, 0.65
"""One minus an image's correlation with the more similar of the phases before and after it."""
TIMES_USUAL = 4
MIN_SMOOTHNESS = 0.25
"""Correlation of an image with itself, one pixel along."""
REDO = "Reconstruct or acquire that slice again."


def _unlike_neighbours(standardised: Tensor) -> Tensor:
    following = (standardised * standardised.roll(1, 0)).mean((-2, -1))
    change = 1 - torch.maximum(following, following.roll(-1, 0))
    return change > (TIMES_USUAL * change.median(0).values).clamp(ODD_CHANGE, NOISE_CHANGE)


def _smoothness(standardised: Tensor) -> Tensor:
    return (standardised[..., 1:] * standardised[..., :-1]).mean((-2, -1))


def check_images(heart: Heart) -> None:
    """A spoilt image may hide part of the heart, unless the LV has tapered off before it."""
    images = heart.pixels[:, :, *label_box(heart.labels[heart.ed_phase], margin=4)]
    cavity = heart.areas_mm2[LV].max(0)
    wide = cavity > 0.3 * cavity.max()
    near = ndimage.binary_dilation(wide) | (cavity > 0)
    scaled, cycle = standardise(images), len(images) >= FULL_CYCLE_PHASES
    spoilt = _smoothness(scaled) < MIN_SMOOTHNESS
    if cycle:
        spoilt |= _unlike_neighbours(scaled)
    for code, cause, found, where in (
        ("blank_image", "is blank in some phases", is_blank(images).any(0), near),
        ("spoilt_image", "shows noise or a torn image in some phases", spoilt.any(0), near),
        (
            "no_motion",
            "has the very same image in every phase",
            (images == images[0]).all(0).flatten(1).all(1),
            wide,
        ),
    ):
        if len(slices := np.flatnonzero(found.cpu().numpy() & where)):
            place = f"Slice {slices[0] + 1} of {len(near)}, counted from the base,"
            raise Refusal(code, f"{place} {cause}. {REDO}")


def fill_blanks(exam: Exam) -> tuple[Exam, NDArray[np.bool_]]:
    """Each lone blank image as the mean of the phases around it, and `[phase, slice]` of those.

    The networks would find no heart in it, and its phase would pass for end-systole.
    """
    pixels = exam.short_axis.pixels
    blank = np.asarray(np.ptp(pixels, axis=(2, 3)) == 0)
    lone = blank & ~np.roll(blank, 1, 0) & ~np.roll(blank, -1, 0)
    lone &= FULL_CYCLE_PHASES * blank.sum(0) <= len(pixels)
    if not lone.any():
        return exam, lone
    (phases, slices), pixels = lone.nonzero(), pixels.copy()
    pixels[lone] = (pixels[phases - 1, slices] + pixels[(phases + 1) % len(pixels), slices]) / 2
    message = f"{lone.sum()} blank image(s) were filled in from the phases before and after."
    flags = (*exam.flags, Flag("blank_image_filled", message))
    return replace(exam, short_axis=replace(exam.short_axis, pixels=pixels), flags=flags), lone


def check_filled(analysis: Analysis, filled: NDArray[np.bool_]) -> None:
    """The volumes must rest on images that were acquired."""
    for name, phase in (("diastole", analysis.ed_phase), ("systole", analysis.es_phase)):
        if analysis.labels[phase][filled[phase]].any():
            cause = f"An image through the heart is blank at end-{name} (phase {phase})."
            raise Refusal("blank_image", f"{cause} {REDO}")
