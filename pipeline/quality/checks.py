"""Decides what can be measured. Severe disease is not a failure, so every limit is generous."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.heart import FULL_CYCLE_PHASES, Heart
from pipeline.geometry.volumes import MYOCARDIUM_G_PER_ML
from pipeline.geometry.wall import Floats
from pipeline.networks.calibration import Calibration
from pipeline.quality.image_checks import check_images
from pipeline.quality.open_base import base_is_missing
from pipeline.short_axis.locate import NO_HEART
from pipeline.types import (
    LV,
    MIN_SLICES,
    MYOCARDIUM,
    RV,
    SLICE_SPACING_RANGE_MM,
    Analysed,
    Cine,
    Flag,
    Refusal,
    check_size,
)

MAX_DOUBT = 0.16
MIN_LEVEL_RANGE = 0.25
MAX_ELONGATION = 1.75
"""As a round ventricle gives when it is cut at 55 degrees."""
MIN_MOTION = 0.03
MAX_LAST_AREA = 0.6
APICAL_LEVEL = 0.8
STILL, BEATING = 0.03, 0.3
"""The share of its cavity that a slice empties."""
STRONG_BEAT, MAX_LAG_DEGREES = 0.15, 60
HARMLESS_STEP = {LV: 0.1, RV: 0.22}
REFILLED, EMPTYING = 0.05, 0.75
"""Of the stroke volume, and of the largest step of ejection."""
WIDE_SPACING_MM = 12.0

LOOK = "Check the images for artefacts, and measure by hand."
OVERRULED = "fault_overruled"


@dataclass(frozen=True, kw_only=True)
class Scrutiny:
    """How the checks on the whole cycle apply to a correction.

    An edit of one phase makes a curve jump, so a check that has passed is not run again. One that
    has failed stands until the contours pass it, or a reviewer overrules it by its code.
    """

    passed: Collection[str] = ()
    overruled: Collection[str] = ()
    machine_phases: tuple[int, int] | None = None
    """A fault is looked for at these too, since choosing other phases mends nothing."""

    @classmethod
    def after(
        cls, base: Analysed, overruled: Collection[str], machine_phases: tuple[int, int]
    ) -> Scrutiny:
        passed = {"volume_curve_jumps", "slice_out_of_step"} - {flag.code for flag in base.flags}
        if RV in base.cine.trusted_labels:
            passed.add("rv_implausible")
        return cls(passed=passed - {*overruled}, overruled=overruled, machine_phases=machine_phases)

    def flag(self, code: str, cause: str, effect: str) -> Flag:
        if code in self.overruled:
            return Flag(OVERRULED, f"A reviewer overruled this check ({code}): {cause}")
        return Flag(code, f"{cause} {effect} {LOOK}")


FULL = Scrutiny()


def check_cine(cine: Cine) -> None:
    phases, slices, rows, columns = cine.pixels.shape
    check_size((phases, slices, rows, columns), cine.spacing_mm)
    if phases < 2:
        raise Refusal("too_few_phases", "There is one phase. Send a cine of the cardiac cycle.")
    if slices < MIN_SLICES:
        raise Refusal(
            "too_few_slices",
            f"The stack has {slices} slices and needs {MIN_SLICES}. Send it from base to apex.",
        )
    closest, widest = SLICE_SPACING_RANGE_MM
    if not closest <= cine.slice_spacing_mm <= widest:
        raise Refusal(
            "bad_geometry",
            f"Slices are {cine.slice_spacing_mm:.3g} mm apart; they must be {closest:g} to "
            f"{widest:g} mm apart. Send a contiguous stack with its original headers.",
        )


def check_heart(heart: Heart, calibration: Calibration) -> None:
    """Refuse images that do not show a whole, beating LV in short axis."""
    wall = heart.ed_wall
    if len(wall.slices) < 2:
        raise Refusal(*NO_HEART)
    check_images(heart)
    _check_section(heart)
    _check_apex(heart)
    _check_base(heart, calibration)
    if _swing(heart) < MIN_MOTION:
        raise Refusal(
            "no_motion",
            "The heart does not move between phases. Check the gating, and send a true cine.",
        )


def _swing(heart: Heart) -> float:
    """How much of its cavity the LV moves. In a full cycle, jitter between phases is left out."""
    cavity = heart.areas_mm2[LV]
    moved = np.ptp(cavity, axis=0).sum()
    if len(cavity) >= FULL_CYCLE_PHASES:
        moved = np.abs(_beats(cavity).sum())
    return float(moved / cavity.max(0).sum())


def _beats(areas: Floats) -> NDArray[np.complex128]:
    """Of each slice in `[phase, slice]`: its first harmonic, from trough to peak."""
    return np.asarray(4 * np.fft.rfft(areas, axis=0)[1] / len(areas))


def _check_section(heart: Heart) -> None:
    wall, weights = heart.ed_wall, heart.areas_mm2[LV]
    if heart.readings:
        doubt = np.average(np.nan_to_num(heart.readings.doubt, nan=1), weights=weights)
        # A look-alike, such as the stomach, is read as the same level in every slice.
        levels = np.nan_to_num(heart.readings.levels[heart.ed_phase, wall.slices], nan=0.5)
        is_long = len(wall.slices) >= 7
        if doubt > MAX_DOUBT or (is_long and np.ptp(levels) < MIN_LEVEL_RANGE):
            raise Refusal(*NO_HEART)
    if wall.elongation > MAX_ELONGATION:
        raise Refusal(
            "no_short_axis_cine",
            f"The LV is {wall.elongation:.1f} times as long as it is wide in these slices, so they "
            "are not in short axis. Send the short-axis stack.",
        )


def _emptied(heart: Heart) -> Floats:
    cavity = heart.areas_mm2[LV][:, heart.ed_wall.slices]
    return np.asarray(1 - cavity[heart.es_phase] / cavity[heart.ed_phase])


def _check_apex(heart: Heart) -> None:
    wall, cine = heart.ed_wall, heart.cine
    cavity = heart.areas_mm2[LV][heart.ed_phase, wall.slices]
    levels = np.zeros(len(wall.slices))
    if heart.readings:
        levels = np.nan_to_num(heart.readings.levels[heart.ed_phase, wall.slices])
    # A ventricle narrows toward the apex, so the last slice's area tells how much lies past it.
    # It can end bluntly between two slices, if they are far apart or it has an aneurysm.
    at_edge = wall.slices[-1] == cine.pixels.shape[1] - 1
    emptied = _emptied(heart)
    aneurysm = levels[-1] >= APICAL_LEVEL and emptied[-1] < STILL and emptied[1] > BEATING
    may_be_blunt = aneurysm or cine.slice_spacing_mm > WIDE_SPACING_MM
    last_area = cavity[-1] / cavity.max()
    if last_area > MAX_LAST_AREA and (at_edge or not may_be_blunt):
        raise Refusal(
            "apex_missing",
            f"The LV still has {last_area:.0%} of its widest area in the last slice that shows "
            "it. Send the apical slices too.",
        )


def _check_base(heart: Heart, calibration: Calibration) -> None:
    wall = heart.ed_wall
    cavity = heart.areas_mm2[LV][heart.ed_phase, wall.slices]
    # A stub that narrows from its very first slice is an apex, whatever the segmenter reads.
    short = heart.slenderness * cavity.mean() / cavity.max() < 0.5
    stub = short and cavity[1:].max() < 0.9 * cavity[0]
    if stub or base_is_missing(heart, calibration.open_base):
        raise Refusal(
            "base_missing",
            f"The stack shows {heart.lv_length_mm:.0f} mm of the LV and starts well below the "
            "valves. Send the basal slices too.",
        )


def curve_jump(heart: Heart, code: int) -> float | None:
    """The largest step of a full cycle, as a share of its peak, if no heart takes such a step."""
    curve_ml, floor = heart.volume_ml(code), HARMLESS_STEP[code]
    if len(curve_ml) < FULL_CYCLE_PHASES:
        return None
    step = np.abs(curve_ml - np.roll(curve_ml, 1))[0 if heart.closed else 1 :].max()
    allowed = max(max(0.45, 7 / len(curve_ml)) * np.ptp(curve_ml), floor * curve_ml.max())
    return float(step / curve_ml.max()) if step > allowed else None


def _lacks_an_extreme(heart: Heart) -> bool:
    """Whether an open cycle may have stopped before ES, or started after ED.

    It holds ES if the LV empties before that phase and fills after it. A cine starts at the R wave,
    so it holds ED unless the LV is already emptying at its fastest.
    """
    curve, ed, es = heart.volume_ml(LV), heart.ed_phase, heart.es_phase
    if heart.closed:
        return False
    refilled = curve[es:].max() - curve[es] > REFILLED * np.ptp(curve)
    steps = -np.diff(curve)
    return bool(not refilled or es == 0 or (ed == 0 and steps[0] > EMPTYING * steps.max()))


def _still_slices(heart: Heart) -> list[int]:
    """The basal and mid slices that stand still, or beat against the others.

    Stillness that goes on to the apex is an infarct or an aneurysm, and no fault.
    """
    emptied = _emptied(heart)
    upper = emptied[: max(2, round(0.6 * len(emptied)))]
    still = [i for i in range(1, len(upper)) if upper[i] < STILL]
    alone = [i for i in still if i + 1 == len(emptied) or np.median(emptied[i + 1 :]) > BEATING / 2]
    found = [0, *alone] if upper[0] < -0.4 else alone
    return list(heart.ed_wall.slices[found]) if np.median(upper) > BEATING else []


def _late_slices(heart: Heart) -> list[int]:
    """The wide slices that beat at another time than the rest, some of them nearer the apex.

    An aneurysm bulges in systole too, but from the apex up.
    """
    slices = heart.ed_wall.slices[1:]
    cavity = heart.areas_mm2[LV][:, slices]
    if len(cavity) < FULL_CYCLE_PHASES:
        return []
    sizes = cavity.max(0)
    wide = sizes >= 0.4 * sizes.max()
    beats = _beats(cavity[:, wide])
    strong = np.abs(beats) > STRONG_BEAT * sizes[wide]
    lags = np.abs(np.angle(beats * beats.sum().conjugate(), deg=True))[strong]
    above_timely_slice = np.logical_or.accumulate(lags[::-1] < MAX_LAG_DEGREES / 2)[::-1]
    return list(slices[wide][strong][above_timely_slice & (lags > MAX_LAG_DEGREES)])


def _out_of_step(hearts: Iterable[Heart]) -> list[tuple[str, str]]:
    numbers = {
        heart.source_slice(index) + 1
        for heart in hearts
        if len(heart.ed_wall.slices) > 1
        for index in (*_still_slices(heart), *_late_slices(heart))
    }
    if not numbers:
        return []
    *others, last = map(str, sorted(numbers))
    named = f"Slices {', '.join(others)} and {last} do" if others else f"Slice {last} does"
    return [("slice_out_of_step", f"{named} not beat with the others.")]


def _curve_faults(heart: Heart) -> list[tuple[str, str]]:
    faults = []
    if jump := curve_jump(heart, LV):
        cause = f"The LV's volume jumps by {jump:.0%} between two phases"
        faults.append(
            ("volume_curve_jumps", f"{cause}: the cine may lack some, or be out of order.")
        )
    if _lacks_an_extreme(heart):
        cause = "The cine covers only part of the beat, and may lack end-diastole or end-systole."
        faults.append(("volume_curve_jumps", cause))
    return faults


def lv_faults(heart: Heart, scrutiny: Scrutiny = FULL) -> list[Flag]:
    """Reasons not to trust the LV's contours. Any that is not overruled withholds every value."""
    cavity, muscle = heart.volume_ml(LV), heart.volume_ml(MYOCARDIUM)
    edv, esv = cavity[heart.ed_phase], cavity[heart.es_phase]
    ed_g, es_g = MYOCARDIUM_G_PER_ML * muscle[[heart.ed_phase, heart.es_phase]]
    faults = []
    for name, wall in (("diastole", heart.ed_wall), ("systole", heart.es_wall)):
        inner = wall.closed[1:-1].mean(1)
        if not len(wall.slices) or (inner < 0.75).sum() > max(1, len(inner) / 3):
            faults.append(("broken_ring", f"The myocardium is not a ring at end-{name}."))
    if (np.diff(heart.ed_wall.slices[:-1]) > 1).any():
        faults.append(("broken_ring", "The LV cavity is missing from a slice in its middle."))
    if _touches_border(heart.labels[heart.ed_phase] >= MYOCARDIUM):
        faults.append(("lv_cut_off", "The LV reaches the edge of the images."))
    if not (15 <= edv <= 900 and 0.04 * edv <= esv < edv and 15 <= ed_g <= 650):
        faults.append(("implausible_volumes", "The LV's volumes or mass are not a human heart's."))
    if not 0.65 * ed_g <= es_g <= 1.55 * ed_g:
        change = abs(es_g / max(ed_g, 1) - 1)
        faults.append(("mass_not_conserved", f"The LV's mass changes by {change:.0%} in systole."))
    hearts = [heart]
    if scrutiny.machine_phases and scrutiny.machine_phases != heart.extremes("lv"):
        ed, es = scrutiny.machine_phases
        hearts.append(replace(heart, ed_phase=ed, es_phase=es))
    of_cycle = [fault for each in hearts for fault in _curve_faults(each)] + _out_of_step(hearts)
    faults += [fault for fault in dict.fromkeys(of_cycle) if fault[0] not in scrutiny.passed]
    return [scrutiny.flag(code, cause, "No values are given.") for code, cause in faults]


def rv_faults(heart: Heart, scrutiny: Scrutiny = FULL) -> list[Flag]:
    edv, esv = heart.volume_ml(RV)[list(heart.rv_phases)]
    if not 0 < esv < edv:
        cause, scrutiny = "The RV is missing, or does not empty.", FULL
    elif not (12 <= edv <= 800 and esv >= 0.08 * edv):
        cause = "The RV's volumes are not a human heart's."
    elif "rv_implausible" not in scrutiny.passed and (jump := curve_jump(heart, RV)):
        cause = f"The RV's volume jumps by {jump:.0%} between two phases."
    elif _touches_border(heart.labels[heart.rv_phases[0]] == RV):
        cause = "The RV reaches the edge of the images."
    else:
        return []
    return [scrutiny.flag("rv_implausible", cause, "No RV values and no pattern are given.")]


def trusted_labels(heart: Heart, scrutiny: Scrutiny = FULL) -> tuple[tuple[int, ...], list[Flag]]:
    """The structures that may be measured, and the faults that were found."""
    of_lv = lv_faults(heart, scrutiny)
    if any(flag.code != OVERRULED for flag in of_lv):
        return (), of_lv
    of_rv = rv_faults(heart, scrutiny)
    withheld = any(flag.code != OVERRULED for flag in of_rv)
    return (MYOCARDIUM, LV) if withheld else (RV, MYOCARDIUM, LV), of_lv + of_rv


def _touches_border(mask: np.ndarray) -> bool:
    return bool(mask[:, [0, -1]].sum() + mask[:, :, [0, -1]].sum() > 20)
