"""90% intervals: where the value of one of ACDC's readers would lie.

Three things part a value from a reader's. The contours differ, by about the same in every study.
The reader may count other basal slices, which is as likely as this study's valve planes allow. And
the cine may not show all of the heart, or of the beat.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from pipeline.geometry.base import offered
from pipeline.geometry.heart import FULL_CYCLE_PHASES, Heart
from pipeline.geometry.valve import SIDES
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML, areas, stroke_values
from pipeline.geometry.wall import Floats
from pipeline.networks.calibration import Calibration, Spread
from pipeline.quality.open_base import unseen_mm
from pipeline.types import MYOCARDIUM, Interval, KeySlice

COVERAGE = 0.9
NORMAL_QUANTILE = 1.645
"""Of a normal distribution, for `COVERAGE`."""
SYSTOLE = 0.35
"""As a share of the beat."""
ATRIAL_KICK = 0.1
"""The most that cutting the last 15% of a whole cine took from its EDV, over the stroke."""


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """What may part one value from a reader's, in the value's own unit."""

    value: float
    scale: float
    """What the error of the contours is in proportion to."""
    below: float = 0
    """The root mean square by which other basal slices would lower it."""
    above: float = 0
    plane: float = 0
    """The standard deviation from the place of the valve plane, where no calibration covers it."""
    unseen: tuple[float, float] = (0, 0)
    """How far it would fall, and rise, with what the cine may not show: more of the LV above the
    stack, or a fuller or emptier moment than its phases."""

    def interval(self, spread: Spread) -> Interval:
        shared = math.hypot(spread.contours * self.scale, NORMAL_QUANTILE * self.plane)
        down, up = (math.hypot(shared, spread.base * side) for side in (self.below, self.above))
        return self.value - down + self.unseen[0], self.value + up + self.unseen[1]


def _values(
    heart: Heart, side: str, ed_mm: Floats, es_mm: Floats, unseen_mm: float = 0
) -> dict[str, Floats]:
    """With the valve plane at these places, and this much more ventricle above the stack."""
    valve, (ed, es) = heart.valves[side], heart.extremes(side)

    def volume_ml(code: int, phase: int, planes_mm: Floats) -> Floats:
        widest = (valve.discs_ml[code][phase] / np.diff(valve.faces_mm))[:2].max()
        return np.asarray(valve.volume_ml(code, phase, planes_mm) + unseen_mm * widest)

    cavity = SIDES[side][-1]
    values = stroke_values(volume_ml(cavity, ed, ed_mm).clip(1), volume_ml(cavity, es, es_mm))
    if side == "lv":
        values["mass_g"] = MYOCARDIUM_G_PER_ML * volume_ml(MYOCARDIUM, ed, ed_mm)
    return values


def _plane_errors_mm(heart: Heart, side: str, calibration: Calibration) -> tuple[float, float]:
    """What the calibration did not meet, as standard deviations of the plane's position.

    The first moves ED and ES together: a whole cine's plane is fitted over time, and only pairs
    could calibrate. The second moves each by itself: between slices that are farther apart, and
    across a ventricle that the stack cuts more obliquely.
    """
    shared = heart.valves[side].spread_mm if len(heart.labels) >= FULL_CYCLE_PHASES else 0
    between = math.sqrt(max(heart.cine.slice_spacing_mm**2 - calibration.spacing_mm**2, 0) / 12)
    radius_mm = math.sqrt(heart.areas_mm2[SIDES[side][-1]].max() / math.pi)
    across = radius_mm / 2 * max(heart.ed_wall.tilt - calibration.tilt, 0)
    return shared, math.hypot(between, across)


def _between_phases(heart: Heart, found: Mapping[str, Floats]) -> dict[str, Floats]:
    """The values if ES fell halfway between two phases, and ED in the gap of an open cycle.

    The trough is taken as that of a cosine. A pair is taken to be ED and ES.
    """
    phases, stroke_ml = len(heart.labels), found["sv_ml"]
    trough = math.sin(math.pi / 4 / phases / SYSTOLE) ** 2 if phases > 2 else 0
    peak = 0 if heart.closed else ATRIAL_KICK
    esv_ml = (found["esv_ml"] - trough * stroke_ml).clip(0)
    return stroke_values(found["edv_ml"] + peak * stroke_ml, esv_ml)


def _ventricle_doubts(heart: Heart, side: str, calibration: Calibration) -> dict[str, Doubt]:
    valve, phases = heart.valves[side], list(heart.extremes(side))
    ed_mm, es_mm = valve.positions_mm[phases]
    found = _values(heart, side, ed_mm, es_mm)
    chances, whole_mm = np.outer(*valve.chances[phases]), valve.faces_mm[: valve.chances.shape[1]]
    readers = _values(heart, side, whole_mm[:, None], whole_mm)
    unseen = unseen_mm(heart, calibration.open_base) if ed_mm < valve.faces_mm[1] else 0
    longer, wider = _values(heart, side, ed_mm, es_mm, unseen), _between_phases(heart, found)
    shared, own = (
        error * np.array([-1, 1]) for error in _plane_errors_mm(heart, side, calibration)
    )
    moved = _values(heart, side, ed_mm + shared + own[:, None, None], es_mm + shared + own[:, None])
    doubts = {}
    for name, value in found.items():
        errors = readers[name] - value
        changes = [float(other.get(name, value) - value) for other in (longer, wider)]
        # A contour's error is a layer, so a volume's grows with its surface.
        layer = found[name if name in ("esv_ml", "mass_g") else "edv_ml"] ** (2 / 3)
        doubts[f"{side}_{name}"] = Doubt(
            value=float(value),
            scale=float(layer / found["edv_ml"] if name == "ef_percent" else layer),
            below=math.sqrt((chances * errors.clip(max=0) ** 2).sum()),
            above=math.sqrt((chances * errors.clip(min=0) ** 2).sum()),
            plane=float(moved[name].std()),
            unseen=(sum(min(c, 0) for c in changes), sum(max(c, 0) for c in changes)),
        )
    return doubts


def doubts(heart: Heart, sides: Collection[str], calibration: Calibration) -> dict[str, Doubt]:
    found = {k: v for side in sides for k, v in _ventricle_doubts(heart, side, calibration).items()}
    if "lv" in sides:
        wall_mm = heart.ed_wall.thickest_mm()
        found["lv_max_wall_mm"] = Doubt(value=wall_mm, scale=wall_mm)
    return found


def intervals(
    heart: Heart, sides: Collection[str], calibration: Calibration
) -> dict[str, Interval]:
    """Of the values that follow from the contours alone. Empty if there is no calibration."""
    found = {}
    for key, doubt in doubts(heart, sides, calibration).items():
        if key in calibration.spreads:
            low, high = doubt.interval(calibration.spreads[key])
            found[key] = max(low, 0), min(high, 100) if key.endswith("percent") else high
    return found


def _placed_ml(heart: Heart, side: str, phase: int) -> Floats:
    """The cavity if a reviewer starts it at each slice: the outlines that they are shown."""
    labels, above = heart.labels[[phase]], heart.above_valves
    outlines = labels, offered(labels, None if above is None else above[[phase]])
    pixels = sum(areas(each, SIDES[side][-1])[0] for each in outlines)
    voxel_ml = np.gradient(heart.cine.slice_positions_mm) * np.prod(heart.cine.spacing_mm) / 1000
    return np.asarray((pixels * voxel_ml)[::-1].cumsum()[::-1])


def key_slice(heart: Heart, side: str) -> KeySlice:
    """The basal slice whose doubt moves this ventricle's EF most, at ED or at ES.

    Its two EFs are those that a reviewer gets by putting it in or out.
    """
    valve, phases = heart.valves[side], heart.extremes(side)
    reported_ml = heart.volume_ml(SIDES[side][-1])[list(phases)]
    placed_ml = [_placed_ml(heart, side, phase) for phase in phases]
    options = []
    for moment, index in product((0, 1), range(valve.chances.shape[1] - 1)):
        counted = valve.chances[phases[moment], : index + 1].sum()
        edv_ml, esv_ml = [
            placed_ml[m][index : index + 2] if m == moment else reported_ml[m] for m in (0, 1)
        ]
        with_it, without = stroke_values(edv_ml.clip(1), esv_ml)["ef_percent"].tolist()
        option = KeySlice(
            slice=heart.source_slice(index),
            phase=phases[moment],
            moment=("ED", "ES")[moment],
            chance=round(float(counted), 2),
            ef_with_percent=round(with_it, 1),
            ef_without_percent=round(without, 1),
        )
        options.append((counted * (1 - counted) * abs(with_it - without), option))
    return max(options, key=lambda option: option[0])[1]
