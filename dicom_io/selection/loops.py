"""Groups frames into loops: one slice, acquired once, through the cardiac cycle."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dicom_io.reading.frames import Frame, Plane, Series
from dicom_io.reading.kinds import Protocol, read_protocol
from pipeline.types import MAX_PHASES, Refusal

MIN_PHASES = 8
MIN_CYCLE_SHARE = 0.8
"""Prospective gating leaves out the last tenth or so."""
BEAT_RANGE_MS = (270, 2500)
SHORTEST_RESTING_BEAT_MS = 400
LATEST_START_MS = 80
BREATH_HOLD_GAP_S = 3.0
SAME_PLACE_MM = 0.3
PHASE_NUMBERS = (
    "NominalPercentageOfCardiacPhase",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
)

T = TypeVar("T")
Copies = list[Frame]
"""Frames that claim to be the same image, in order of arrival."""


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class Loop:
    phases: list[Copies]
    order: NDArray[np.float64]
    """What ordered the phases: trigger times, or some counter."""
    timed: bool
    counted: bool
    """Whether even steps in `order` can be expected."""

    @property
    def first(self) -> Frame:
        return self.phases[0][-1]

    @property
    def plane(self) -> Plane:
        return self.first.plane

    @property
    def series(self) -> Series:
        return self.first.instance.series

    @cached_property
    def protocol(self) -> Protocol:
        return read_protocol(self.first.header)

    @property
    def declared_phases(self) -> int:
        return _declared(self.first)

    @cached_property
    def stated_beat_ms(self) -> float | None:
        header = self.first.header
        rate = header.number("HeartRate")
        intervals = [header.number(k) for k in ("RRIntervalTimeNominal", "NominalInterval")]
        intervals += [header.number("CardiacRRIntervalSpecified"), 60_000 / rate if rate else None]
        shortest = max(BEAT_RANGE_MS[0], 0.7 * (self.covered_ms or 0))
        return next((i for i in intervals if i and shortest <= i <= BEAT_RANGE_MS[1]), None)

    @property
    def covered_ms(self) -> float | None:
        if not self.timed or len(self.order) < 2:
            return None
        return float(np.ptp(self.order)) * len(self.order) / (len(self.order) - 1)

    @property
    def beat_ms(self) -> float | None:
        return self.stated_beat_ms or self.covered_ms

    @cached_property
    def frame_of_reference(self) -> str | None:
        """`None` where it means nothing: some anonymisers give each file its own."""
        uids = {copies[-1].header.uid("FrameOfReferenceUID") for copies in self.phases}
        return uids.pop() or None if len(uids) == 1 else None

    def fault(self, name: str, phases: int = 0) -> Refusal | None:
        """Why this loop is not one whole beat of at least `phases` phases."""
        count, expected = len(self.phases), max(self.declared_phases, phases)
        name, steps = f"{name} ({self.series.name})", np.diff(self.order)
        if count < expected:
            cause = f"has {count} of {expected} phases"
            return Refusal("missing_phases", f"{name} {cause}. Send the series again.")
        if count < MIN_PHASES:
            cause = f"has {count} phases and needs {MIN_PHASES}"
            return Refusal("too_few_phases", f"{name} {cause}. Send a cine of the whole cycle.")
        if self.counted and steps.max() > 1.6 * np.median(steps):
            cause = f"has a gap after phase {steps.argmax()}"
            return Refusal("missing_phases", f"{name} {cause}. Send the series again.")
        beat_ms = self.stated_beat_ms
        needed_ms = MIN_CYCLE_SHARE * beat_ms if beat_ms else SHORTEST_RESTING_BEAT_MS
        if self.covered_ms and self.covered_ms < needed_ms:
            beat = f"a {beat_ms:.0f} ms beat" if beat_ms else "the beat"
            cause = f"covers only {self.covered_ms:.0f} ms of {beat}"
            return Refusal("partial_cycle", f"{name} {cause}. Send a cine of the whole cycle.")
        if self.timed and not beat_ms and self.order[0] > max(LATEST_START_MS, 1.6 * steps.max()):
            cause = f"starts only {self.order[0]:.0f} ms into the beat"
            return Refusal("partial_cycle", f"{name} {cause}. Send a cine of the whole cycle.")
        return None


def _declared(frame: Frame) -> int:
    count = frame.header.number("CardiacNumberOfImages") or 0
    return int(count) if count <= MAX_PHASES else 0


def _ordering(frames: list[Frame]) -> tuple[list[float], bool, bool] | None:
    """What puts the frames in cardiac order, whether it is time, and whether it is evenly spaced.

    `None` if they span many beats or all show one moment of the beat, as perfusion does.
    """
    triggers = [frame.trigger_ms or 0 for frame in frames]
    if any(triggers):
        span = max(triggers) - min(triggers)
        is_cine = span <= BEAT_RANGE_MS[1] and (span >= 60 or len(frames) < _declared(frames[0]))
        return (triggers, True, True) if is_cine else None
    moments = sorted({frame.acquired_s for frame in frames if frame.acquired_s is not None})
    if len(moments) > 4 and np.median(np.diff(moments)) > 0.25:
        return None
    for keyword in PHASE_NUMBERS:
        numbers = [frame.header.number(keyword) or 0 for frame in frames]
        if len(set(numbers)) > 1:
            return numbers, False, True
    if len(moments) == len(frames) > 1:
        return [frame.acquired_s or 0 for frame in frames], False, True
    return [frame.rank for frame in frames], False, False


def _by_breath_hold(frames: list[Frame]) -> list[list[Frame]]:
    ordered = sorted(frames, key=lambda frame: frame.acquired_s or 0)
    takes = [ordered[:1]]
    for before, frame in pairwise(ordered):
        if (frame.acquired_s or 0) - (before.acquired_s or 0) > BREATH_HOLD_GAP_S:
            takes.append([])
        takes[-1].append(frame)
    return takes


def _by_restart(frames: list[Frame]) -> list[list[Frame]]:
    """Where, in the scanner's numbering, the trigger time drops back."""
    ordered = sorted(frames, key=lambda frame: frame.rank)
    takes = [ordered[:1]]
    for before, frame in pairwise(ordered):
        if (frame.trigger_ms or 0) < (before.trigger_ms or 0):
            takes.append([])
        takes[-1].append(frame)
    return takes


def _takes(frames: list[Frame]) -> list[list[Frame]]:
    """Separate the acquisitions of one slice that share a series."""
    steps = np.diff(sorted(frame.trigger_ms or 0 for frame in frames))
    if len(steps) and 0 < steps.max() <= 1.6 * steps.min():
        return [frames]
    splits = (
        _by_breath_hold(frames),
        grouped(frames, lambda f: f.header.number("FrameAcquisitionNumber", "AcquisitionNumber")),
        grouped(frames, lambda f: f.instance if f.number else None),
        _by_restart(frames),
    )
    for takes in splits:
        spans = sorted(np.ptp([frame.trigger_ms or 0 for frame in take]) for take in takes)
        longest = max(map(len, takes))
        whole = spans[-1] >= 0.8 * np.ptp([frame.trigger_ms or 0 for frame in frames])
        if 1 < len(takes) <= 6 and longest >= max(MIN_PHASES, _declared(frames[0])) and whole:
            return takes
    return [frames]


def _places(frames: list[Frame]) -> list[list[Frame]]:
    """Frames of one series by slice, allowing for rounding."""
    places: list[list[Frame]] = []
    positions = np.empty((0, 3))
    for same in grouped(frames, lambda frame: (frame.position_mm, frame.plane)):
        frame = same[0]
        close = np.flatnonzero(np.abs(positions - frame.position_mm).max(1) <= SAME_PLACE_MM)
        match = next((places[i] for i in close if same_grid(places[i][0].plane, frame.plane)), None)
        if match is None:
            places.append(same)
            positions = np.vstack([positions, frame.position_mm])
        else:
            match += same
    return places


def same_grid(one: Plane, other: Plane) -> bool:
    return (
        one.shape == other.shape
        and np.allclose(one.spacing_mm, other.spacing_mm, rtol=0.002)
        and np.allclose(one.cosines, other.cosines, atol=0.01)
    )


def _loop(frames: list[Frame], copies: dict[Frame, Copies]) -> Loop | None:
    ordering = _ordering(frames)
    if ordering is None:
        return None
    keys, timed, counted = ordering
    order = sorted(set(keys))
    if len(order) < (3 if timed else MIN_PHASES) and _declared(frames[0]) <= 1:
        return None
    phases: dict[float, Copies] = {key: [] for key in order}
    for key, frame in zip(keys, frames, strict=True):
        phases[key] += copies[frame]
    return Loop(list(phases.values()), np.array(order), timed, counted)


def find_loops(frames: list[Frame]) -> list[Loop]:
    """All cine loops, in the order in which they were acquired."""

    def image(frame: Frame) -> Hashable:
        identity = frame.instance.identity
        claim = frame.instance.sop_uid, frame.number, frame.position_mm, frame.trigger_ms
        return (
            identity.study_uid,
            identity.patient_id,
            *claim,
            frame.trigger_ms is None and frame.rank,
        )

    def source(frame: Frame) -> Hashable:
        identity = frame.instance.identity
        return identity.study_uid, identity.patient_id, frame.instance.series

    copies = {same[-1]: same for same in grouped(frames, image)}
    takes = [
        take
        for series in grouped(copies, source)
        for place in _places(series)
        for take in _takes(place)
    ]
    loops = [loop for take in takes if (loop := _loop(take, copies))]
    all_timed = all(loop.first.acquired_s is not None for loop in loops)
    return sorted(
        loops,
        key=lambda loop: (
            loop.first.acquired_s if all_timed else 0,
            loop.series.number or 0,
            loop.first.header.number("AcquisitionNumber") or 0,
            loop.first.rank,
            loop.series.uid,
        ),
    )
