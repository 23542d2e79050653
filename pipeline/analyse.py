"""The whole pipeline: a `Cine` in, an `Analysis` out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline import quality
from pipeline.anatomy import FULL_CYCLE_PHASES
from pipeline.features import indexed, lv_features, motion_features, rv_features
from pipeline.findings import ReferenceRange, range_findings, ranges_for, threshold_findings
from pipeline.flow import apparent_flow, middle_slices
from pipeline.heart import Heart, frame_labels
from pipeline.measurements import FEATURES, MEASUREMENTS, REGIONS, SEGMENTAL
from pipeline.models import Models
from pipeline.motion import Track, segment_series, strain_peaks, strain_percent, track_wall
from pipeline.outline import outline, upload
from pipeline.saliency import ed_and_es_maps, saliency_maps, saliency_view, wall_saliency
from pipeline.stopwatch import Stopwatch
from pipeline.types import LV, MYOCARDIUM, RV, Analysis, Cine, Diagnosis, Flag, Subject
from pipeline.view import resample, to_source
from pipeline.volumes import MYOCARDIUM_G_PER_ML, ventricle_values
from pipeline.wall import Floats

PATH_STRIDE = 5


@dataclass
class _Measured:
    """What the stages have found so far, unrounded. Whatever they leave out is null."""

    values: dict[str, float] = field(default_factory=dict)
    segments: dict[str, Floats] = field(default_factory=dict)
    curves: dict[str, Floats] = field(default_factory=dict)
    features: dict[str, float] = field(default_factory=dict)
    wall_paths: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    trusted: tuple[int, ...] = ()
    saliency: NDArray[np.float32] | None = None


@torch.inference_mode()
def analyse(cine: Cine, models: Models, ranges: Iterable[ReferenceRange] = ()) -> Analysis:
    """Raises `Refusal` if the cine cannot be measured at all."""
    stopwatch = Stopwatch()
    quality.check_cine(cine)
    heart = outline(cine, models, stopwatch)
    with stopwatch.stage("quality"):
        quality.check_heart(heart)
    return measure(heart, models, ranges, stopwatch)


@torch.inference_mode()
def measure(
    heart: Heart, models: Models, ranges: Iterable[ReferenceRange], stopwatch: Stopwatch
) -> Analysis:
    """Everything that follows from the labels."""
    subject = heart.cine.subject
    with stopwatch.stage("quality"):
        found = _Measured(flags=quality.lv_faults(heart))
    if not found.flags:
        with stopwatch.stage("features"):
            _measure_shape(heart, found)
        with stopwatch.stage("flow"):
            _measure_motion(heart, models, found)
        with stopwatch.stage("saliency"):
            _measure_saliency(heart, found)
        if heart.clockwise is None:
            _forget_sides(found)
    _measure_body(subject, found)
    features = indexed(found.features, subject.body_surface_m2)
    with stopwatch.stage("cascade"):
        diagnosis, against = Diagnosis(), quality.reasons_against_diagnosis(heart.cine)
        if not against and features.keys() == FEATURES.keys():
            cascade = models.cascades[subject.body_surface_m2 is not None]
            diagnosis, against = cascade.diagnose(features)
    values = {key: m.rounded(found.values.get(key)) for key, m in MEASUREMENTS.items()}
    order = slice(None, None, 1 if heart.base_first else -1)
    return Analysis(
        labels=heart.labels[:, order],
        trusted_labels=found.trusted,
        ed_phase=heart.ed_phase,
        es_phase=heart.es_phase,
        base_first=heart.base_first,
        clockwise=heart.clockwise,
        values=values,
        segments={
            key: tuple(m.rounded(value) for value in found.segments.get(key, [None] * 16))
            for key, m in SEGMENTAL.items()
        },
        curves=found.curves,
        wall_paths=found.wall_paths,
        features={name: features.get(name) for name in FEATURES},
        saliency=None if found.saliency is None else found.saliency[:, order],
        diagnosis=diagnosis,
        findings=(
            *threshold_findings(values),
            *range_findings(values, ranges_for(ranges, subject.sex)),
        ),
        flags=(*heart.cine.flags, *found.flags, *against),
        provenance=models.provenance,
        timings_s=stopwatch.seconds,
    )


def _measure_shape(heart: Heart, found: _Measured) -> None:
    found.flags += quality.rv_faults(heart)
    found.trusted = (MYOCARDIUM, LV) if found.flags else (RV, MYOCARDIUM, LV)
    for side, code, features in (("lv", LV, lv_features), ("rv", RV, rv_features)):
        if code in found.trusted:
            curve = found.curves[f"{side}_volume_ml"] = heart.volume_ml(code)
            found.features |= features(heart)
            found.values |= ventricle_values(
                side,
                curve,
                ed_phase=heart.ed_phase,
                es_phase=heart.es_phase,
                heart_rate_bpm=heart.cine.subject.heart_rate_bpm,
                phase_ms=None if quality.curve_jump(heart, code) else heart.phase_ms,
            )
    found.values["lv_mass_g"] = MYOCARDIUM_G_PER_ML * heart.volume_ml(MYOCARDIUM)[heart.ed_phase]
    found.values["lv_max_wall_mm"] = heart.ed_wall.thickest_mm()
    ed_mm, es_mm = heart.ed_wall.segment_thickness_mm(), heart.es_wall.segment_thickness_mm()
    found.segments |= {"thickness_mm": ed_mm, "thickening_percent": 100 * (es_mm / ed_mm - 1)}
    if len(heart.labels) < FULL_CYCLE_PHASES:
        message = (
            f"There are only {len(heart.labels)} phases. The values hold only if they include "
            "end-diastole and end-systole."
        )
        found.flags.append(Flag("few_phases", message))
    if heart.phase_ms is None or heart.cine.subject.heart_rate_bpm is None:
        message = "The input has no trigger times or no heart rate, so what needs them is null."
        found.flags.append(Flag("no_timing", message))


def tracked_slices(heart: Heart) -> list[int]:
    """The middle 70%, where the flow is trusted, less any whose ring is open."""
    wall = heart.ed_wall
    middle = middle_slices(heart.labels[heart.ed_phase], skip_base=0.1, skip_apex=0.2)
    return [int(index) for index in wall.slices[wall.closed.mean(1) > 0.95] if index in middle]


def track(heart: Heart, slices: list[int], models: Models) -> Track:
    images = resample(heart.pixels[:, slices], heart.cine.spacing_mm, heart.view)
    flow = apparent_flow(images, heart.ed_phase, models.flow)
    return track_wall(heart.ed_wall, slices, flow, heart.view)


def _measure_motion(heart: Heart, models: Models, found: _Measured) -> None:
    slices = tracked_slices(heart)
    if not slices:
        message = "No middle slice has a closed wall, so there is no strain and no pattern."
        found.flags.append(Flag("no_wall_to_track", f"{message} {quality.LOOK}"))
        return
    tracked = track(heart, slices, models)
    found.features |= motion_features(tracked, heart.ed_phase)
    radii, thickness = (series[len(slices) // 2] for series in segment_series(tracked))
    found.curves |= {"segment_radius_mm": radii, "segment_thickness_mm": thickness}
    for row, index in enumerate(slices):
        source_index = index if heart.base_first else heart.labels.shape[1] - 1 - index
        pixels = tracked.middle_mm[:, row, ::PATH_STRIDE] / heart.cine.spacing_mm
        found.wall_paths[source_index] = pixels.astype(np.float32)
    strains = strain_percent(tracked, heart.ed_phase)
    found.curves |= {f"{name}_strain_percent": strain[-1] for name, strain in strains.items()}
    for key, peaks in strain_peaks(strains, heart.ed_phase, heart.phase_ms).items():
        found.segments[key], found.values[f"lv_{key}"] = peaks[:-1], peaks[-1]


def _measure_saliency(heart: Heart, found: _Measured) -> None:
    view, spacing = saliency_view(heart.view), heart.cine.spacing_mm
    maps = ed_and_es_maps(resample(heart.pixels, spacing, view), heart.ed_phase, heart.es_phase)
    found.saliency = to_source(maps, view, spacing, heart.labels.shape[2:]).cpu().numpy()
    for saliency, name, phase, wall in (
        (found.saliency[0], "ed", heart.ed_phase, heart.ed_wall),
        (found.saliency[1], "es", heart.es_phase, heart.es_wall),
    ):
        regional, segmental = wall_saliency(
            saliency, heart.labels[phase], wall, spacing
        ).dispersion()
        found.values |= {f"saliency_{name}_{r}": v for r, v in zip(REGIONS, regional, strict=True)}
        found.segments[f"saliency_{name}"] = segmental


@torch.inference_mode()
def saliency_of_cycle(cine: Cine, analysis: Analysis, models: Models) -> NDArray[np.float32]:
    """The 4D map, on the cine's grid: each phase against all the others."""
    labels = analysis.labels[[analysis.ed_phase, analysis.es_phase]]
    view = saliency_view(frame_labels(labels, cine.spacing_mm, models.framing))
    images = resample(upload(cine, models.device), cine.spacing_mm, view)
    maps = saliency_maps(images, range(len(images)))
    return to_source(maps, view, cine.spacing_mm, labels.shape[2:]).cpu().numpy()


def _forget_sides(found: _Measured) -> None:
    found.segments.clear()
    for key in [key for key in found.values if key.endswith(("anterior", "inferior"))]:
        del found.values[key]
    message = (
        "The input has no patient orientation and the images do not show which wall is anterior, "
        "so segmental values are null. Send the DICOM files."
    )
    found.flags.append(Flag("no_orientation", message))


def _measure_body(subject: Subject, found: _Measured) -> None:
    if subject.heart_rate_bpm:
        found.values["body_heart_rate_bpm"] = subject.heart_rate_bpm
    if surface := subject.body_surface_m2:
        found.values["body_surface_m2"] = surface
        for key, measurement in MEASUREMENTS.items():
            if measurement.indexes in found.values:
                found.values[key] = found.values[measurement.indexes] / surface
        return
    cause = "Height or weight is missing"
    if subject.height_cm and subject.weight_kg:
        cause = f"{subject.height_cm:g} cm with {subject.weight_kg:g} kg is not plausible"
    message = (
        f"{cause}, so nothing is indexed, dilatation is not judged, and the cascade uses plain "
        "volumes. Enter both at the scanner."
    )
    found.flags.append(Flag("no_body_size", message))
