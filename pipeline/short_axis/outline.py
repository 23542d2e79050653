"""From a cine to a `Heart`: locate, segment, apply the anatomical rules, choose ED and ES."""

import math

import numpy as np
import torch
from torch import Tensor

from pipeline.geometry.heart import Heart, reversed_stack
from pipeline.geometry.labels import areas, frame_labels, label_box
from pipeline.geometry.view import View, resample
from pipeline.networks.models import Models
from pipeline.short_axis.anatomy import is_base_first, remove_strays, settle_apex, settle_base
from pipeline.short_axis.locate import NO_HEART, locate
from pipeline.short_axis.phases import ed_and_es
from pipeline.short_axis.segment import segment
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, Cine, Refusal

SURE_SIDE = 2.0
"""Log-odds from which the segmenter's reading of anterior and inferior is used."""


def upload(cine: Cine, device: torch.device) -> Tensor:
    """The pixels on the device, with air at zero whatever offset they were stored with."""
    air = float(np.percentile(cine.pixels[:, :, ::7, ::7], 0.5))
    pixels = torch.from_numpy(np.ascontiguousarray(cine.pixels)).to(device)
    return (pixels - air).clamp_(0, 1e12)


def seen_from_apex(base_first_cine: Cine) -> bool | None:
    """From the apex, the anterior wall follows the septum clockwise."""
    if base_first_cine.orientation is None:
        return None
    toward_apex, down, right = base_first_cine.orientation
    return bool(np.cross(right, down) @ toward_apex < 0)


def _badly_framed(used: View, better: View) -> bool:
    return (
        math.cos(used.angle - better.angle) < math.cos(math.radians(35))
        or math.dist(used.centre_mm, better.centre_mm) > 14
        or abs(math.log(used.pixel_mm / better.pixel_mm)) > 0.25
    )


def outline(cine: Cine, models: Models, stopwatch: Stopwatch) -> Heart:
    with stopwatch.stage("locate"):
        pixels = upload(cine, models.device)
        view = locate(pixels, cine, models)
    heart = _outline_in(view, pixels, cine, models, stopwatch)
    if _badly_framed(view, heart.view):
        return _outline_in(heart.view, pixels, cine, models, stopwatch)
    return heart


def _outline_in(view: View, pixels: Tensor, cine: Cine, models: Models, watch: Stopwatch) -> Heart:
    with watch.stage("segment"):
        found = segment(resample(pixels, cine.spacing_mm, view), view, cine, models)
    with watch.stage("anatomy"):
        if not (found.labels == LV).any():
            raise Refusal(*NO_HEART)
        box = label_box(found.labels)
        labels = np.ascontiguousarray(found.labels[:, :, *box])
        levels, doubt = found.levels, found.doubt
        remove_strays(labels)
        base_first = is_base_first(labels, levels)
        if not base_first:
            cine, pixels = reversed_stack(cine), pixels.flip(1)
            labels, levels, doubt = labels[:, ::-1], levels[:, ::-1], doubt[:, ::-1]
        toward_lv = view.axes()[1].numpy() * cine.spacing_mm
        lateral = np.tensordot(toward_lv, np.indices(labels.shape[2:], np.float64), axes=1)
        settle_apex(labels, doubt)
        settle_base(labels, doubt, slice_spacing_mm=cine.slice_spacing_mm, lateral=lateral)
        ed_phase, es_phase = ed_and_es(areas(labels, LV) @ np.gradient(cine.slice_positions_mm))
        whole = np.zeros(cine.pixels.shape, np.uint8)
        whole[:, :, *found.box][:, :, *box] = labels
        if not (labels[ed_phase] == LV).any():
            raise Refusal(*NO_HEART)
        clockwise = seen_from_apex(cine)
        if clockwise is None and abs(found.clockwise) >= SURE_SIDE:
            clockwise = found.clockwise > 0
        return Heart(
            cine=cine,
            pixels=pixels,
            labels=whole,
            base_first=base_first,
            ed_phase=ed_phase,
            es_phase=es_phase,
            view=frame_labels(whole[[ed_phase, es_phase]], cine.spacing_mm, models.framing),
            clockwise=clockwise,
            levels=levels,
            doubt=doubt,
        )
