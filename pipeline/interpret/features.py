"""The features of the cascade (Zheng 2019, Table 1)."""

from collections.abc import Mapping

import numpy as np

from pipeline.geometry.heart import Heart
from pipeline.geometry.volumes import cone_volume_ml
from pipeline.geometry.wall import Wall
from pipeline.measurements import VOLUME_FEATURES
from pipeline.motion.strain import (
    Track,
    radius_motion_disparity,
    sampled_instants,
    segment_series,
    thickness_motion_disparity,
)
from pipeline.types import LV, MYOCARDIUM, RV


def _cones_ml(heart: Heart, code: int) -> tuple[float, float]:
    areas, positions = heart.areas_mm2[code], heart.cine.slice_positions_mm
    ed, es = (cone_volume_ml(areas[phase], positions) for phase in (heart.ed_phase, heart.es_phase))
    return ed, es


def _thickness_spread_mm(wall: Wall) -> float:
    """Standard deviation around a slice, which a thin infarct raises; the mean over slices.

    The end slices are left out, because they cut the valve plane and the tip.
    """
    inner = wall.thickness_mm[1:-1] if len(wall.slices) > 2 else wall.thickness_mm
    return float(inner.std(1).mean())


def lv_features(heart: Heart) -> dict[str, float]:
    edv, esv = _cones_ml(heart, LV)
    return {
        "lv_esv": esv,
        "lv_ef": 1 - esv / edv,
        "myocardium_cavity_ratio": _cones_ml(heart, MYOCARDIUM)[0] / edv,
        "max_thickness": float(heart.ed_wall.thickness_mm.max()),
        "es_thickness_spread": _thickness_spread_mm(heart.es_wall),
    }


def rv_features(heart: Heart) -> dict[str, float]:
    edv, esv = _cones_ml(heart, RV)
    lv_ed, lv_es = np.add(_cones_ml(heart, LV), _cones_ml(heart, MYOCARDIUM)).tolist()
    return {
        "rv_edv": edv,
        "rv_ef": 1 - esv / edv,
        "rv_lv_ratio": edv / lv_ed,
        "es_rv_lv_ratio": esv / lv_es,
    }


def motion_features(track: Track, ed_phase: int) -> dict[str, float]:
    instants = sampled_instants(len(track.inner_mm), ed_phase)
    radii, thickness = (series[..., instants] for series in segment_series(track))
    return {"rmd": radius_motion_disparity(radii), "tmd": thickness_motion_disparity(thickness)}


def indexed(features: Mapping[str, float], body_surface_m2: float | None) -> dict[str, float]:
    """Volumes per square metre, or unchanged if the body's size is unknown."""
    return {
        name: value / body_surface_m2 if body_surface_m2 and name in VOLUME_FEATURES else value
        for name, value in features.items()
    }
