"""The features of the cascade (Zheng 2019, Table 1)."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.geometry.heart import Heart
from pipeline.geometry.valve import SIDES
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML, cone_volume_ml
from pipeline.geometry.wall import Wall
from pipeline.measurements import VOLUME_FEATURES
from pipeline.motion.strain import (
    Track,
    radius_motion_disparity,
    segment_series,
    thickness_motion_disparity,
)
from pipeline.types import LV, MYOCARDIUM, RV

Pair = Sequence[Any]


def _thickness_spread_mm(wall: Wall) -> float:
    """Standard deviation around a slice, which a thin infarct raises; the mean over slices.

    The end slices are left out, because they cut the valve plane and the tip.
    """
    inner = wall.thickness_mm[1:-1] if len(wall.slices) > 2 else wall.thickness_mm
    return float(inner.std(1).mean())


def _size_features(lv_ml: Pair, rv_ml: Pair, muscle_ml: Pair) -> dict[str, Any]:
    """Each pair is at ED and at ES."""
    return {
        "rv_edv": rv_ml[0],
        "lv_esv": lv_ml[1],
        "rv_lv_ratio": rv_ml[0] / (lv_ml[0] + muscle_ml[0]),
        "myocardium_cavity_ratio": muscle_ml[0] / lv_ml[0],
        "es_rv_lv_ratio": rv_ml[1] / (lv_ml[1] + muscle_ml[1]),
    }


def reported_features(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that follow from the report's own numbers, which may be arrays of samples."""
    lv_ml, rv_ml = ((values[f"{side}_edv_ml"], values[f"{side}_esv_ml"]) for side in SIDES)
    muscle_ml = values["lv_mass_g"] / MYOCARDIUM_G_PER_ML
    return _size_features(lv_ml, rv_ml, (muscle_ml, muscle_ml)) | {
        "rv_ef": values["rv_ef_percent"] / 100,
        "lv_ef": values["lv_ef_percent"] / 100,
        "max_thickness": values["lv_max_wall_mm"],
    }


def cone_features(heart: Heart) -> dict[str, float]:
    """The same as the paper defines them, on truncated cones. Models of format 1 take these."""
    phases, positions_mm = (heart.ed_phase, heart.es_phase), heart.cine.slice_positions_mm
    lv_ml, rv_ml, muscle_ml = (
        [cone_volume_ml(heart.areas_mm2[code][phase], positions_mm) for phase in phases]
        for code in (LV, RV, MYOCARDIUM)
    )
    return _size_features(lv_ml, rv_ml, muscle_ml) | {
        "rv_ef": 1 - rv_ml[1] / rv_ml[0],
        "lv_ef": 1 - lv_ml[1] / lv_ml[0],
        "max_thickness": float(heart.ed_wall.thickness_mm.max()),
    }


def es_wall_features(heart: Heart) -> dict[str, float]:
    return {"es_thickness_spread": _thickness_spread_mm(heart.es_wall)}


def motion_features(heart: Heart, track: Track) -> dict[str, float]:
    """From ED to ES. The paper takes the worst of ten instants, which grows with their number."""
    extremes = [heart.ed_phase, heart.es_phase]
    radii, thickness = (series[..., extremes] for series in segment_series(track))
    return {
        "rmd": radius_motion_disparity(radii),
        "tmd": thickness_motion_disparity(thickness),
        **es_wall_features(heart),
    }


def indexed(features: Mapping[str, Any], body_surface_m2: float | None) -> dict[str, Any]:
    """Volumes per square metre, or unchanged if the body's size is unknown."""
    return {
        name: value / body_surface_m2 if body_surface_m2 and name in VOLUME_FEATURES else value
        for name, value in features.items()
    }
