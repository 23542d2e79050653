"""What the flow says about the wall: six-segment series, their disparities, and strain."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pipeline.geometry.view import View
from pipeline.geometry.wall import ANGLES, RAYS, Floats, Wall, segment_means
from pipeline.motion.flow import follow

SLIDE_RAYS = RAYS / 12


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """The end-diastolic contours of the middle slices, carried through the cycle."""

    inner_mm: Floats
    """`[phase, slice, ray, 2]`, as are the next two."""
    middle_mm: Floats
    outer_mm: Floats
    sixths: NDArray[np.intp]
    """`[slice, ray]`: the first paper's segment, counted from the RV's barycentre."""
    aha: NDArray[np.intp]

    @property
    def centres_mm(self) -> Floats:
        return _barycentres(self.inner_mm)


def _barycentres(outlines: Floats) -> Floats:
    """Of the areas inside `[..., ray, 2]` (eq. 6)."""
    here, following = outlines, np.roll(outlines, -1, axis=-2)
    twice_area = here[..., :1] * following[..., 1:] - here[..., 1:] * following[..., :1]
    return np.asarray(((here + following) * twice_area).sum(-2) / (3 * twice_area.sum(-2)))


def _mid_wall(start: Floats, moved: Floats) -> Floats:
    """Where the muscle that lay at mid-wall has gone, from `[inner and outer, ..., ray, 2]`.

    A cine shows no texture within the wall, so the flow is trusted only at its two edges, and the
    muscle keeps its share of the wall's area inside it. Motion along a smooth wall shows only at
    a few landmarks, so it is smoothed.
    """
    (inner_0, outer_0), (inner, outer) = (
        (contours - _barycentres(contours[0])[..., None, :]) @ [1, 1j]
        for contours in (start, moved)
    )
    middle_0 = (inner_0 + outer_0) / 2
    share = (abs(middle_0) ** 2 - abs(inner_0) ** 2) / (
        abs(outer_0) ** 2 - abs(inner_0) ** 2 + 1e-9
    )
    radius = np.sqrt(abs(inner) ** 2 + share * (abs(outer) ** 2 - abs(inner) ** 2))
    turn = ndimage.gaussian_filter1d(np.angle((inner + outer) / middle_0), SLIDE_RAYS, mode="wrap")
    angle = np.angle(middle_0) + turn
    offsets = radius[..., None] * np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    return np.asarray(_barycentres(moved[0])[..., None, :] + offsets)


def track_wall(wall: Wall, slices: list[int], flow: Tensor, view: View) -> Track:
    """`flow` has one entry along its second axis for each of `slices`."""
    rows = np.searchsorted(wall.slices, slices)
    start = np.stack([wall.points_mm(radius)[rows] for radius in (wall.inner_mm, wall.outer_mm)])
    moved = np.moveaxis(follow(start.swapaxes(0, 1), flow, view), 2, 0)
    sixths = (ANGLES - wall.rv_angles[rows, None]) % (2 * np.pi) // (np.pi / 3)
    return Track(
        inner_mm=moved[0],
        middle_mm=_mid_wall(start, moved),
        outer_mm=moved[1],
        sixths=sixths.astype(np.intp),
        aha=wall.ray_segments[rows],
    )


def segment_series(track: Track) -> tuple[Floats, Floats]:
    """Radius and thickness in mm, each `[slice, segment, phase]` (Zheng 2019, eq. 7-10)."""
    members = (track.sixths[..., None] == np.arange(6)).astype(np.float64)
    members /= members.sum(1, keepdims=True)
    centres = np.moveaxis(track.centres_mm, 0, 1)[:, None]
    inner, outer = (
        np.linalg.norm(np.einsum("psrx,srk->skpx", contour, members) - centres, axis=-1)
        for contour in (track.inner_mm, track.outer_mm)
    )
    return inner, outer - inner


def radius_motion_disparity(radii_mm: Floats) -> float:
    """Widest gap between the most and least contracted segment of any slice (eq. 11-12).

    `radii_mm` is `[slice, segment, instant]`, with end-diastole first.
    """
    return float(np.ptp(radii_mm / radii_mm[..., :1], axis=(0, 1)).max())


def thickness_motion_disparity(thickness_mm: Floats) -> float:
    """Widest gap in thickness within a slice, over its thinnest segment at ED (eq. 13-14)."""
    return float((np.ptp(thickness_mm, axis=1) / thickness_mm[..., :1].min(axis=1)).max())


def strain_percent(track: Track, ed_phase: int) -> dict[str, Floats]:
    """Change in length since ED, as `[17, phase]`: the 16 AHA segments, then the whole wall.

    Circumferential strain is that of the mid-wall contour.
    """
    chords = np.roll(track.middle_mm, -1, axis=2) - np.roll(track.middle_mm, 1, axis=2)
    outward = track.middle_mm - track.centres_mm[:, :, None]
    outward /= np.linalg.norm(outward, axis=-1, keepdims=True)
    lengths = {
        "circumferential": np.linalg.norm(chords, axis=-1),
        "radial": ((track.outer_mm - track.inner_mm) * outward).sum(-1),
    }
    strains = {}
    for direction, length in lengths.items():
        whole = segment_means(length, np.minimum(track.aha, 0), 1)
        means = np.concatenate([segment_means(length, track.aha), whole], axis=1)
        strains[direction] = 100 * (means / means[ed_phase] - 1).T
    return strains


def strain_peaks(
    strains: dict[str, Floats], ed_phase: int, phase_ms: float | None
) -> dict[str, Floats]:
    """Peak shortening or thickening, and the time from ED to it; `[17]` like the strain."""
    peaks = {}
    for direction, sign in (("circumferential", -1), ("radial", 1)):
        curves = np.roll(strains[direction], -ed_phase, axis=1)
        phase = np.nan_to_num(sign * curves).argmax(1)
        peak = peaks[f"{direction}_strain_percent"] = curves[np.arange(len(curves)), phase]
        if phase_ms:
            peaks[f"{direction}_peak_ms"] = np.where(np.abs(peak) >= 1, phase * phase_ms, np.nan)
    return peaks
