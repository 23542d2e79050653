"""What the flow says about the wall: six-segment series, their disparities, and strain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pipeline.flow import follow
from pipeline.view import View
from pipeline.wall import ANGLES, Floats, Wall, segment_means

INSTANTS = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """The end-diastolic contours of the middle slices, carried through the cycle."""

    inner_mm: Floats
    """`[phase, slice, ray, 2]`, as is the next."""
    outer_mm: Floats
    inner_share: Floats
    """`[slice, ray]`: how much of the wall's area lies inside the mid-wall contour."""
    sixths: NDArray[np.intp]
    """`[slice, ray]`: the first paper's segment, counted from the RV's barycentre."""
    aha: NDArray[np.intp]

    @cached_property
    def centres_mm(self) -> Floats:
        """Barycentre of the moved cavity (eq. 6), from its outline."""
        here, following = self.inner_mm, np.roll(self.inner_mm, -1, axis=2)
        twice_area = here[..., :1] * following[..., 1:] - here[..., 1:] * following[..., :1]
        return np.asarray(((here + following) * twice_area).sum(2) / (3 * twice_area.sum(2)))

    @cached_property
    def middle_mm(self) -> Floats:
        """The muscle that lay at mid-wall at ED. It keeps the same share of the wall inside it.

        A cine shows no texture within the wall, so the flow is trusted only at its two edges.
        """
        inner, outer = (
            np.linalg.norm(contour - self.centres_mm[:, :, None], axis=-1)
            for contour in (self.inner_mm, self.outer_mm)
        )
        middle = np.sqrt(inner**2 + self.inner_share * (outer**2 - inner**2))
        depth = self.inner_share * (outer + inner) / (middle + inner)
        return np.asarray(self.inner_mm + depth[..., None] * (self.outer_mm - self.inner_mm))


def track_wall(wall: Wall, slices: list[int], flow: Tensor, view: View) -> Track:
    """`flow` has one entry along its second axis for each of `slices`."""
    rows = np.searchsorted(wall.slices, slices)
    radii = wall.inner_mm, wall.outer_mm
    contours = np.stack([wall.points_mm(radius)[rows] for radius in radii], axis=1)
    inner, outer = np.moveaxis(follow(contours, flow, view), 2, 0)
    sixths = (ANGLES - wall.rv_angles[rows, None]) % (2 * np.pi) // (np.pi / 3)
    return Track(
        inner_mm=inner,
        outer_mm=outer,
        inner_share=((3 * radii[0] + radii[1]) / (4 * (radii[0] + radii[1])))[rows],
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


def sampled_instants(phases: int, ed_phase: int) -> NDArray[np.intp]:
    """Ten phases that cover the cycle, end-diastole first (section 3.5.2)."""
    return (ed_phase + np.round(np.arange(INSTANTS) * phases / INSTANTS).astype(np.intp)) % phases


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
