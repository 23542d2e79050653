"""Everything that follows from a heart's labels, whoever drew them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline import function
from pipeline.geometry.diameters import diameter_mm
from pipeline.geometry.heart import Heart
from pipeline.geometry.valve import SIDES
from pipeline.geometry.view import resample, to_source
from pipeline.geometry.wall import Floats
from pipeline.interpret.features import es_wall_features, motion_features
from pipeline.interpret.impression import interpreted
from pipeline.interpret.pattern import suggest
from pipeline.interpret.ranges import ReferenceRange
from pipeline.measurements import MEASUREMENTS, REGIONS, WITHHELD_SEGMENTS, tabled
from pipeline.motion.saliency import ed_and_es_maps, saliency_view, wall_saliency
from pipeline.motion.strain import segment_series, strain_peaks, strain_percent
from pipeline.motion.tracking import track, tracked_slices
from pipeline.networks.models import Models
from pipeline.quality import checks
from pipeline.quality.caveats import caveats
from pipeline.stopwatch import Stopwatch
from pipeline.types import (
    MYOCARDIUM,
    RV,
    Analysed,
    Analysis,
    Exam,
    Flag,
    Interval,
    Layout,
    Subject,
)

PATH_STRIDE = 5
STRAINS = ("circumferential", "radial")
FLOW_VALUES = [f"lv_{name}_{part}" for name in STRAINS for part in ("strain_percent", "peak_ms")]
FLOW_CURVES = [
    "segment_radius_mm",
    "segment_thickness_mm",
    *(f"{s}_strain_percent" for s in STRAINS),
]
FLOW_FEATURES = ["rmd", "tmd"]


@dataclass(frozen=True, kw_only=True)
class _Part:
    """What one stage adds to the result, unrounded. Whatever every stage leaves out is null."""

    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Interval] = field(default_factory=dict)
    segments: dict[str, Floats] = field(default_factory=dict)
    curves: dict[str, Floats] = field(default_factory=dict)
    features: dict[str, float] = field(default_factory=dict)
    wall_paths: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()

    def __or__(self, other: _Part) -> _Part:
        return _Part(
            values=self.values | other.values,
            intervals=self.intervals | other.intervals,
            segments=self.segments | other.segments,
            curves=self.curves | other.curves,
            features=self.features | other.features,
            wall_paths=self.wall_paths | other.wall_paths,
            flags=self.flags + other.flags,
        )


@torch.inference_mode()
def measure(
    heart: Heart,
    exam: Exam,
    models: Models,
    ranges: Iterable[ReferenceRange],
    watch: Stopwatch,
    base: Analysis | None = None,
    scrutiny: checks.Scrutiny = checks.FULL,
) -> Analysis:
    """`base` is what a person has corrected into `heart`. What they left alone is kept from it."""
    corrects = base.result if base else None
    subject, order = exam.subject, slice(None, None, 1 if heart.base_first else -1)
    with watch.stage("quality"):
        trusted, faults = checks.trusted_labels(heart, scrutiny)
    found, saliency = _Part(flags=(*exam.flags, *faults)), None
    with watch.stage("features"):
        sides = [side for side, codes in SIDES.items() if codes[-1] in trusted]
        volumes = {k: v for side in sides for k, v in function.volumes(heart, side).items()}
        intervals = function.intervals_of(heart, volumes, models.calibration, corrects)
        bases = {side: function.base_of(heart, side, volumes, corrects) for side in SIDES}
        found |= _Part(values=volumes, intervals=intervals)
    if trusted:
        with watch.stage("features"):
            notes = caveats(heart, subject, models.calibration, corrects.flags if corrects else ())
            found |= _shape(heart, sides) | _Part(flags=tuple(notes))
        with watch.stage("flow"):
            found |= _motion(heart, models, base)
        with watch.stage("saliency"):
            saliency = _saliency(heart, base)
            found |= _dispersion(heart, saliency)
        if heart.clockwise is None or exam.right_sided:
            found = _without_sides(found, flagged=exam.right_sided)
    found |= _body(subject, found)
    with watch.stage("cascade"):
        reported = {key: round(value, MEASUREMENTS[key].decimals) for key, value in volumes.items()}
        features, diagnosis, against = suggest(
            heart, exam, reported, intervals, found.features, models
        )
    segments = {key: row for key, row in found.segments.items() if key not in WITHHELD_SEGMENTS}
    redrawn = corrects is not None and heart.corrected
    result = Analysed(
        **tabled(found.values, segments, features, diagnosis),
        intervals=found.intervals,
        thickest_segment=heart.ed_wall.thickest()[1] if segments else None,
        bases=bases,
        segment_margins=models.calibration.segment_margins if segments and not redrawn else {},
        withheld=WITHHELD_SEGMENTS,
        flags=(*found.flags, *against),
        cine=Layout(
            slices=heart.labels.shape[1],
            phases=len(heart.labels),
            ed_phase=heart.ed_phase,
            es_phase=heart.es_phase,
            base_first=heart.base_first,
            clockwise=heart.clockwise,
            trusted_labels=trusted,
            closed=heart.closed,
        ),
        curves={key: _rounded(curve) for key, curve in found.curves.items()},
        provenance=models.provenance,
        timings_s=watch.stages_s,
    )
    return Analysis(
        result=interpreted(result, ranges, subject),
        labels=heart.labels[:, order],
        above_valves=None if heart.above_valves is None else heart.above_valves[:, order],
        wall_paths=found.wall_paths,
        withheld_segments={k: row for k, row in found.segments.items() if k not in segments},
        saliency=None if saliency is None else saliency[:, order],
    )


def _rounded(curve: Floats) -> tuple[Any, ...]:
    return tuple(map(_rounded, curve) if curve.ndim > 1 else (round(v, 1) for v in curve.tolist()))


def _shape(heart: Heart, sides: list[str]) -> _Part:
    rates = {k: v for side in sides for k, v in function.peak_rates(heart, side).items()}
    walls = {"lv_edd_mm": heart.ed_wall, "lv_esd_mm": heart.es_wall}
    return _Part(
        values=rates | {key: diameter_mm(wall) for key, wall in walls.items() if len(wall.slices)},
        curves={f"{side}_volume_ml": heart.volume_ml(SIDES[side][-1]) for side in sides},
        segments=heart.wall_segments(),
    )


def _same_phases(heart: Heart, base: Analysis) -> bool:
    return heart.extremes("lv") == base.result.extremes("lv")


def _same_track(heart: Heart, slices: list[int], base: Analysis) -> bool:
    """The flow starts from the LV at ED, and finds its way around these slices by the RV."""
    sources = [heart.source_slice(index) for index in slices]
    if not _same_phases(heart, base) or {*sources} != base.wall_paths.keys():
        return False
    now, before = heart.labels[heart.ed_phase], base.labels[heart.ed_phase]
    before = before if heart.base_first else before[::-1]
    differ = now != before
    return not (differ[slices].any() or (differ & (np.maximum(now, before) > RV)).any())


def _kept_motion(base: Analysis) -> _Part:
    result = base.result
    return _Part(
        values={k: v for k in FLOW_VALUES if (v := result.values[k]) is not None},
        curves={key: np.array(result.curves[key]) for key in FLOW_CURVES},
        features={k: v for k in FLOW_FEATURES if (v := result.features[k]) is not None},
        wall_paths=dict(base.wall_paths),
    )


def _motion(heart: Heart, models: Models, base: Analysis | None) -> _Part:
    slices = tracked_slices(heart)
    if not slices:
        message = "No middle slice has a closed wall, so there is no strain and no pattern."
        return _Part(flags=(Flag("no_wall_to_track", f"{message} {checks.LOOK}"),))
    if base and _same_track(heart, slices, base):
        return _kept_motion(base) | _Part(features=es_wall_features(heart))
    tracked = track(heart, slices, models)
    radii, thickness = (series[len(slices) // 2] for series in segment_series(tracked))
    paths = (tracked.middle_mm[:, :, ::PATH_STRIDE] / heart.cine.spacing_mm).astype(np.float32)
    strains = strain_percent(tracked, heart.ed_phase)
    # Times count from ED, and cannot be counted across the gap of an open cycle.
    timed = heart.closed or heart.ed_phase < heart.es_phase
    peaks = strain_peaks(strains, heart.ed_phase, heart.cine.phase_ms if timed else None)
    return _Part(
        values={f"lv_{key}": peak[-1] for key, peak in peaks.items()},
        segments={key: peak[:-1] for key, peak in peaks.items()},
        curves={
            "segment_radius_mm": radii,
            "segment_thickness_mm": thickness,
            **{f"{name}_strain_percent": strain[-1] for name, strain in strains.items()},
        },
        features=motion_features(heart, tracked),
        wall_paths={heart.source_slice(index): paths[:, row] for row, index in enumerate(slices)},
    )


def _saliency(heart: Heart, base: Analysis | None) -> NDArray[np.float32]:
    """It rests on the images and the two phases. The contours only need to lie within it."""
    if base and base.saliency is not None and _same_phases(heart, base):
        kept = base.saliency if heart.base_first else base.saliency[:, ::-1]
        if kept[heart.labels[list(heart.extremes("lv"))] == MYOCARDIUM].all():
            return kept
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


def _without_sides(found: _Part, *, flagged: bool) -> _Part:
    message = (
        "The input has no patient orientation and the images do not show which wall is anterior, "
        "so segmental values are null. Send the DICOM files."
    )
    return replace(
        found,
        values={k: v for k, v in found.values.items() if not k.endswith(("anterior", "inferior"))},
        segments={},
        flags=found.flags if flagged else (*found.flags, Flag("no_orientation", message)),
    )


def _body(subject: Subject, found: _Part) -> _Part:
    """What follows from the heart rate and the body's size."""
    values, intervals = dict(found.values), dict(found.intervals)
    for key, (source, factor) in function.multiples(subject).items():
        if source in values:
            values[key] = values[source] * factor
        if source in intervals:
            low, high = intervals[source]
            intervals[key] = MEASUREMENTS[key].rounded_out((low * factor, high * factor))
    if subject.heart_rate_bpm:
        values["body_heart_rate_bpm"] = subject.heart_rate_bpm
    if subject.body_surface_m2:
        return _Part(
            values=values | {"body_surface_m2": subject.body_surface_m2}, intervals=intervals
        )
    cause = "Height or weight is missing"
    if subject.height_cm and subject.weight_kg:
        cause = f"{subject.height_cm:g} cm with {subject.weight_kg:g} kg is not plausible"
    message = (
        f"{cause}, so nothing is indexed, dilatation is not judged, and the cascade uses plain "
        "volumes. Enter both at the scanner or in review."
    )
    return _Part(values=values, intervals=intervals, flags=(Flag("no_body_size", message),))
