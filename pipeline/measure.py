"""Everything that follows from a heart's labels, whoever drew them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.geometry.heart import FULL_CYCLE_PHASES, Heart
from pipeline.geometry.view import resample, to_source
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML, ventricle_values
from pipeline.geometry.wall import Floats
from pipeline.interpret.cascade import load_cascade
from pipeline.interpret.features import indexed, lv_features, motion_features, rv_features
from pipeline.interpret.findings import (
    ReferenceRange,
    range_findings,
    ranges_for,
    threshold_findings,
)
from pipeline.measurements import FEATURES, MEASUREMENTS, REGIONS, tabled
from pipeline.motion.saliency import ed_and_es_maps, saliency_view, wall_saliency
from pipeline.motion.strain import segment_series, strain_peaks, strain_percent
from pipeline.motion.tracking import track, tracked_slices
from pipeline.networks.models import Models
from pipeline.quality import checks
from pipeline.stopwatch import Stopwatch
from pipeline.types import (
    LV,
    MYOCARDIUM,
    RV,
    Analysed,
    Analysis,
    Diagnosis,
    Exam,
    Flag,
    Layout,
    Subject,
)

PATH_STRIDE = 5


@dataclass(frozen=True, kw_only=True)
class _Part:
    """What one stage adds to the result, unrounded. Whatever every stage leaves out is null."""

    values: dict[str, float] = field(default_factory=dict)
    segments: dict[str, Floats] = field(default_factory=dict)
    curves: dict[str, Floats] = field(default_factory=dict)
    features: dict[str, float] = field(default_factory=dict)
    wall_paths: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()

    def __or__(self, other: "_Part") -> "_Part":
        return _Part(
            values=self.values | other.values,
            segments=self.segments | other.segments,
            curves=self.curves | other.curves,
            features=self.features | other.features,
            wall_paths=self.wall_paths | other.wall_paths,
            flags=self.flags + other.flags,
        )


@torch.inference_mode()
def measure(
    heart: Heart, exam: Exam, models: Models, ranges: Iterable[ReferenceRange], watch: Stopwatch
) -> Analysis:
    subject, order = exam.subject, slice(None, None, 1 if heart.base_first else -1)
    with watch.stage("quality"):
        trusted, faults = checks.trusted_labels(heart)
    found, saliency = _Part(flags=(*exam.flags, *faults)), None
    if trusted:
        with watch.stage("features"):
            found |= _shape(heart, trusted, subject)
        with watch.stage("flow"):
            found |= _motion(heart, models)
        with watch.stage("saliency"):
            saliency = _saliency(heart)
            found |= _dispersion(heart, saliency)
        if heart.clockwise is None:
            found = _without_sides(found)
    found |= _body(subject, found.values)
    features = indexed(found.features, subject.body_surface_m2)
    with watch.stage("cascade"):
        diagnosis, against = _diagnose(exam, features, models)
    result = Analysed(
        **tabled(found.values, found.segments, features, diagnosis),
        flags=(*found.flags, *against),
        cine=Layout(
            slices=heart.labels.shape[1],
            phases=len(heart.labels),
            ed_phase=heart.ed_phase,
            es_phase=heart.es_phase,
            base_first=heart.base_first,
            clockwise=heart.clockwise,
            trusted_labels=trusted,
        ),
        curves={key: _rounded(curve) for key, curve in found.curves.items()},
        provenance=models.provenance,
        timings_s=watch.stages_s,
    )
    findings = (
        *threshold_findings(result.values),
        *range_findings(result.values, ranges_for(ranges, subject.sex)),
    )
    return Analysis(
        result=replace(result, findings=findings),
        labels=heart.labels[:, order],
        wall_paths=found.wall_paths,
        saliency=None if saliency is None else saliency[:, order],
    )


def _rounded(curve: Floats) -> tuple[Any, ...]:
    return tuple(map(_rounded, curve) if curve.ndim > 1 else (round(v, 1) for v in curve.tolist()))


def _diagnose(
    exam: Exam, features: Mapping[str, float], models: Models
) -> tuple[Diagnosis, list[Flag]]:
    against = checks.reasons_against_diagnosis(exam)
    if against or features.keys() != FEATURES.keys():
        return Diagnosis(), against
    cascade = load_cascade(models.folder, indexed=exam.subject.body_surface_m2 is not None)
    return cascade.diagnose(features)


def _shape(heart: Heart, trusted: tuple[int, ...], subject: Subject) -> _Part:
    ed_mm, es_mm = heart.ed_wall.segment_thickness_mm(), heart.es_wall.segment_thickness_mm()
    found = _Part(
        values={
            "lv_mass_g": MYOCARDIUM_G_PER_ML * heart.volume_ml(MYOCARDIUM)[heart.ed_phase],
            "lv_max_wall_mm": heart.ed_wall.thickest_mm(),
        },
        segments={"thickness_mm": ed_mm, "thickening_percent": 100 * (es_mm / ed_mm - 1)},
        flags=tuple(_sampling_flags(heart, subject)),
    )
    for side, code, features in (("lv", LV, lv_features), ("rv", RV, rv_features)):
        if code in trusted:
            curve = heart.volume_ml(code)
            values = ventricle_values(
                side,
                curve,
                ed_phase=heart.ed_phase,
                es_phase=heart.es_phase,
                heart_rate_bpm=subject.heart_rate_bpm,
                phase_ms=None if checks.curve_jump(heart, code) else heart.phase_ms,
            )
            found |= _Part(
                values=values, curves={f"{side}_volume_ml": curve}, features=features(heart)
            )
    return found


def _sampling_flags(heart: Heart, subject: Subject) -> Iterable[Flag]:
    if len(heart.labels) < FULL_CYCLE_PHASES:
        message = (
            f"There are only {len(heart.labels)} phases. The values hold only if they include "
            "end-diastole and end-systole."
        )
        yield Flag("few_phases", message)
    if heart.phase_ms is None or subject.heart_rate_bpm is None:
        message = "The input has no trigger times or no heart rate, so what needs them is null."
        yield Flag("no_timing", message)


def _motion(heart: Heart, models: Models) -> _Part:
    slices = tracked_slices(heart)
    if not slices:
        message = "No middle slice has a closed wall, so there is no strain and no pattern."
        return _Part(flags=(Flag("no_wall_to_track", f"{message} {checks.LOOK}"),))
    tracked = track(heart, slices, models)
    radii, thickness = (series[len(slices) // 2] for series in segment_series(tracked))
    paths = (tracked.middle_mm[:, :, ::PATH_STRIDE] / heart.cine.spacing_mm).astype(np.float32)
    strains = strain_percent(tracked, heart.ed_phase)
    peaks = strain_peaks(strains, heart.ed_phase, heart.phase_ms)
    return _Part(
        values={f"lv_{key}": peak[-1] for key, peak in peaks.items()},
        segments={key: peak[:-1] for key, peak in peaks.items()},
        curves={
            "segment_radius_mm": radii,
            "segment_thickness_mm": thickness,
            **{f"{name}_strain_percent": strain[-1] for name, strain in strains.items()},
        },
        features=motion_features(tracked, heart.ed_phase),
        wall_paths={heart.source_slice(index): paths[:, row] for row, index in enumerate(slices)},
    )


def _saliency(heart: Heart) -> NDArray[np.float32]:
    view, spacing = saliency_view(heart.view), heart.cine.spacing_mm
    maps = ed_and_es_maps(resample(heart.pixels, spacing, view), heart.ed_phase, heart.es_phase)
    return to_source(maps, view, spacing, heart.labels.shape[2:]).cpu().numpy()


def _dispersion(heart: Heart, saliency: NDArray[np.float32]) -> _Part:
    found = _Part()
    for image, name, phase, wall in (
        (saliency[0], "ed", heart.ed_phase, heart.ed_wall),
        (saliency[1], "es", heart.es_phase, heart.es_wall),
    ):
        on_wall = wall_saliency(image, heart.labels[phase], wall, heart.cine.spacing_mm)
        regional, segmental = on_wall.dispersion()
        found |= _Part(
            values={f"saliency_{name}_{r}": v for r, v in zip(REGIONS, regional, strict=True)},
            segments={f"saliency_{name}": segmental},
        )
    return found


def _without_sides(found: _Part) -> _Part:
    message = (
        "The input has no patient orientation and the images do not show which wall is anterior, "
        "so segmental values are null. Send the DICOM files."
    )
    return replace(
        found,
        values={k: v for k, v in found.values.items() if not k.endswith(("anterior", "inferior"))},
        segments={},
        flags=(*found.flags, Flag("no_orientation", message)),
    )


def _body(subject: Subject, values: Mapping[str, float]) -> _Part:
    rate = {"body_heart_rate_bpm": subject.heart_rate_bpm} if subject.heart_rate_bpm else {}
    if surface := subject.body_surface_m2:
        per_m2 = {
            key: values[m.indexes] / surface
            for key, m in MEASUREMENTS.items()
            if m.indexes and m.indexes in values
        }
        return _Part(values={**rate, "body_surface_m2": surface, **per_m2})
    cause = "Height or weight is missing"
    if subject.height_cm and subject.weight_kg:
        cause = f"{subject.height_cm:g} cm with {subject.weight_kg:g} kg is not plausible"
    message = (
        f"{cause}, so nothing is indexed, dilatation is not judged, and the cascade uses plain "
        "volumes. Enter both at the scanner."
    )
    return _Part(values=rate, flags=(Flag("no_body_size", message),))
