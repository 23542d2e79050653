"""From a cine to a `Heart`: locate, segment, place the valve planes, and choose ED and ES."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pipeline.geometry.heart import Heart, SliceReadings, reversed_stack
from pipeline.geometry.labels import Labels, frame_labels, label_box
from pipeline.geometry.valve import SIDES
from pipeline.geometry.view import View, resample
from pipeline.geometry.wall import Floats
from pipeline.networks.models import Models
from pipeline.short_axis.anatomy import is_base_first, remove_strays, settle_apex
from pipeline.short_axis.chambers import Chambers, Phases
from pipeline.short_axis.locate import NO_HEART, locate
from pipeline.short_axis.segment import Pass, ensemble, segment
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, Cine, Refusal


def upload(cine: Cine, device: torch.device) -> Tensor:
    """The pixels on the device, with air at zero whatever offset they were stored with."""
    air = float(np.percentile(cine.pixels[:, :, ::7, ::7], 0.5))
    return torch.from_numpy(np.array(cine.pixels, order="C")).to(device).sub_(air).clamp_(0, 1e12)


def _badly_framed(used: View, better: View) -> bool:
    return (
        math.cos(used.angle - better.angle) < math.cos(math.radians(35))
        or math.dist(used.centre_mm, better.centre_mm) > 14
        or abs(math.log(used.pixel_mm / better.pixel_mm)) > 0.25
    )


def _without_strays(labels: Labels) -> Labels:
    if not (labels == LV).any():
        raise Refusal(*NO_HEART)
    box = label_box(labels)
    inside = np.ascontiguousarray(labels[:, :, *box])
    remove_strays(inside)
    labels[:, :, *box] = inside
    return labels


def _chambers_in(
    view: View, pixels: Tensor, cine: Cine, models: Models, watch: Stopwatch
) -> Chambers:
    with watch.stage("segment"):
        images = resample(pixels, cine.spacing_mm, view)
        labels, readings = segment(images, view, cine, [Pass(models.segmenters[0])])
    with watch.stage("anatomy"):
        base_first = is_base_first(_without_strays(labels), readings.levels)
        if not base_first:
            cine, pixels, labels = reversed_stack(cine), pixels.flip(1), labels[:, ::-1]
            readings = SliceReadings(*(reading[:, ::-1] for reading in readings))
        settle_apex(labels, readings.doubt)
    return Chambers(
        cine=cine, pixels=pixels, base_first=base_first, view=view, labels=labels, readings=readings
    )


def _first_pass(cine: Cine, models: Models, watch: Stopwatch) -> tuple[Chambers, Phases]:
    """It is run again if the locator's view proves poor."""
    with watch.stage("locate"):
        pixels = upload(cine, models.device)
        view = locate(pixels, cine, models)
    for _ in range(2):
        chambers = _chambers_in(view, pixels, cine, models, watch)
        with watch.stage("anatomy"):
            valves = chambers.valves(models.calibration)
            phases = chambers.phases(valves)
            extremes = chambers.ventricles(valves, list(phases["lv"]))
            if not (extremes == LV).any():
                raise Refusal(*NO_HEART)
            view = frame_labels(extremes, cine.spacing_mm, models.framing)
        if not _badly_framed(chambers.view, view):
            break
    return chambers, phases


def _shifts_mm2(first: Chambers, redone: Chambers, phases: Phases) -> dict[int, Floats]:
    """Carries the ensemble's change at ED and ES into the other phases, in step with emptying.

    Otherwise the volume curve would kink at those two, and the peak rates would read too high.
    """
    shifts = {}
    for side, codes in SIDES.items():
        emptied = first.emptied(side)[:, None]
        for code in codes:
            old, new = first.areas_mm2[code], redone.areas_mm2[code]
            ends = list(phases[side])
            change, held = (
                full + emptied * (empty - full)
                for full, empty in (
                    np.where((old > 0) & (new > 0), new - old, 0)[ends],
                    np.where((new[ends] > 0).all(0), new[ends], 0),
                )
            )
            # A slice that the ensemble outlines at both ends does not drop out between them.
            shifts[code] = np.where(old > 0, change.clip(-old), held)
            shifts[code][[*phases["lv"], *phases["rv"]]] = 0
    return shifts


def _by_ensemble(chambers: Chambers, phases: Phases, models: Models) -> Chambers:
    cine, view, extremes = chambers.cine, chambers.view, sorted({*phases["lv"], *phases["rv"]})
    images = resample(chambers.pixels[extremes], cine.spacing_mm, view)
    found, agreed = segment(images, view, cine, ensemble(models.segmenters))
    settle_apex(_without_strays(found), agreed.doubt)
    labels, readings = chambers.labels.copy(), np.array(chambers.readings)
    labels[extremes], readings[:, extremes] = found, agreed
    redone = replace(chambers, labels=labels, readings=SliceReadings(*readings))
    return replace(redone, shifts_mm2=_shifts_mm2(chambers, redone, phases))


def outline_chambers(cine: Cine, models: Models, watch: Stopwatch) -> tuple[Chambers, Phases]:
    """One pass over every phase finds ED and ES, which the ensemble then outlines again."""
    # The networks read a stack nearly alike from either end. Its content chooses the end, so that
    # the order in which the slices were stored changes nothing at all.
    turned = bool(cine.pixels[:, 0].sum(dtype=float) < cine.pixels[:, -1].sum(dtype=float))
    chambers, phases = _first_pass(reversed_stack(cine) if turned else cine, models, watch)
    chambers = replace(chambers, base_first=chambers.base_first != turned)
    with watch.stage("segment"):
        return _by_ensemble(chambers, phases, models), phases


def outline(cine: Cine, models: Models, watch: Stopwatch) -> Heart:
    chambers, phases = outline_chambers(cine, models, watch)
    with watch.stage("anatomy"):
        return chambers.heart(phases, models.calibration, models.framing)
