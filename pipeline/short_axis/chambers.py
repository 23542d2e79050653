"""The chambers as the segmenter outlines them, and the `Heart` that the valve planes leave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from torch import Tensor

from pipeline.geometry.base import CUT_DECIMALS, of_side
from pipeline.geometry.heart import Heart, SliceReadings
from pipeline.geometry.labels import Labels, areas_mm2, frame_labels
from pipeline.geometry.valve import SIDES, Valve
from pipeline.geometry.view import Framing, View, source_box
from pipeline.geometry.wall import Floats
from pipeline.networks.calibration import Calibration
from pipeline.short_axis.locate import NO_HEART
from pipeline.short_axis.phases import ed_and_es, is_closed, rv_ed_and_es
from pipeline.short_axis.valves import emptied_share, fit_valve, middle_of, slice_signs
from pipeline.types import LV, RV, Cine, Refusal

SURE_SIDE = 2.0
"""Log-odds from which the segmenter's reading of anterior and inferior is used."""
CLEAR_TO_UNCLEAR_DOUBT = (0.075, 0.125)
"""A ring of muscle is outlined with less doubt than the first; an atrium with about the second."""

Phases = Mapping[str, tuple[int, int]]
"""ED and ES, by ventricle."""


def seen_from_apex(base_first_cine: Cine) -> bool | None:
    """From the apex, the anterior wall follows the septum clockwise."""
    if base_first_cine.orientation is None:
        return None
    toward_apex, down, right = base_first_cine.orientation
    return bool(np.cross(right, down) @ toward_apex < 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Chambers:
    """Slices run from base to apex. An outline above a valve may be that of an atrium."""

    cine: Cine
    pixels: Tensor
    base_first: bool
    view: View
    """The one that the segmenter saw."""
    labels: Labels
    """Of the view's `source_box`."""
    readings: SliceReadings
    shifts_mm2: Mapping[int, Floats] = field(default_factory=dict)
    """By label, `[phase, slice]`: what the ensemble would add to one segmenter's areas."""

    @cached_property
    def areas_mm2(self) -> dict[int, Floats]:
        return areas_mm2(self.labels, self.cine.spacing_mm)

    def _middle_mm2(self, code: int) -> Floats:
        return np.asarray(self.areas_mm2[code][:, middle_of(self.areas_mm2[code])].sum(1))

    @cached_property
    def closed(self) -> bool:
        return is_closed(self.cine, self._middle_mm2(LV))

    def emptied(self, side: str) -> Floats:
        """A weak RV says little by itself, so the LV, which shares its septum, is counted in."""
        cavities = {LV, SIDES[side][-1]}
        return emptied_share(np.sum([self._middle_mm2(c) for c in cavities], 0), closed=self.closed)

    def signs(self, side: str) -> dict[str, Floats]:
        """Of ventricle against atrium, in the slices above the middle of that ventricle."""
        cavity = self.areas_mm2[SIDES[side][-1]]
        below = self.readings.below_mitral if side == "lv" else self.readings.below_tricuspid
        count = min(middle_of(cavity).start + 1, cavity.shape[1] - 1)
        signs = slice_signs(cavity, below, self.emptied(side))
        signs["doubt"] = np.nan_to_num(self.readings.doubt, nan=0.5).astype(np.float64)
        if side == "lv":
            # A clear ventricle that fills is wrongly gated, which the quality checks must find.
            unclear = np.interp(np.median(signs["doubt"], axis=0), CLEAR_TO_UNCLEAR_DOUBT, (0, 1))
            signs["filling"] = signs["filling"] * unclear
        return {name: sign[:, :count] for name, sign in signs.items()}

    def valves(self, calibration: Calibration) -> dict[str, Valve]:
        return {
            side: fit_valve(
                {code: self.areas_mm2[code] + self.shifts_mm2.get(code, 0) for code in codes},
                calibration.slices[side](self.signs(side)),
                self.emptied(side),
                self.cine.slice_positions_mm,
            )
            for side, codes in SIDES.items()
        }

    def phases(self, valves: Mapping[str, Valve]) -> Phases:
        lv = ed_and_es(valves["lv"].curve_ml(LV), closed=self.closed)
        return {"lv": lv, "rv": rv_ed_and_es(valves["rv"].curve_ml(RV), lv, closed=self.closed)}

    def ventricles(self, valves: Mapping[str, Valve], phases: Sequence[int]) -> Labels:
        """On the cine's grid. A slice whose middle lies above a plane loses that outline."""
        labels = np.zeros((len(phases), *self.cine.pixels.shape[1:]), np.uint8)
        box, _ = source_box(self.view, self.cine.spacing_mm, labels.shape[2:])
        inside = labels[:, :, *box]
        inside[:] = self.labels[phases]
        for side, valve in valves.items():
            for stack, first in zip(
                inside, valve.first_slices(valve.positions_mm[phases]), strict=True
            ):
                above = stack[:first]
                above[of_side(above, side)] = 0
        return labels

    def heart(self, phases: Phases, calibration: Calibration, framing: Framing) -> Heart:
        valves, cine = self.valves(calibration), self.cine
        labels = self.ventricles(valves, list(range(len(self.labels))))
        if not (labels[phases["lv"][0]] == LV).any():
            raise Refusal(*NO_HEART)
        clockwise, sides = seen_from_apex(cine), self.readings.clockwise
        log_odds = np.nansum(sides) / max(int(np.isfinite(sides).sum()), 1)
        if clockwise is None and abs(log_odds) >= SURE_SIDE:
            clockwise = bool(log_odds > 0)
        return Heart(
            cine=cine,
            pixels=self.pixels,
            labels=labels,
            base_first=self.base_first,
            ed_phase=phases["lv"][0],
            es_phase=phases["lv"][1],
            rv_phases=phases["rv"],
            closed=self.closed,
            view=frame_labels(labels[list(phases["lv"])], cine.spacing_mm, framing),
            clockwise=clockwise,
            cut_ml={
                code: self._cut_ml(valves[side], code) for side in SIDES for code in SIDES[side]
            },
            above_valves=self._above_valves(labels),
            planes_mm={s: v.positions_mm - cine.slice_positions_mm[0] for s, v in valves.items()},
            valves=valves,
            readings=self.readings,
        )

    def _above_valves(self, ventricles: Labels) -> Labels:
        above = np.zeros(ventricles.shape, np.uint8)
        box, _ = source_box(self.view, self.cine.spacing_mm, above.shape[2:])
        above[:, :, *box] = self.labels - ventricles[:, :, *box]
        return above

    def _cut_ml(self, valve: Valve, code: int) -> Floats:
        kept = np.arange(self.labels.shape[1]) >= valve.first_slices(valve.positions_mm)[:, None]
        labelled_ml = (self.areas_mm2[code] * kept) @ np.diff(valve.faces_mm) / 1000
        return np.asarray((valve.curve_ml(code) - labelled_ml).round(CUT_DECIMALS))
