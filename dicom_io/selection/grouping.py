"""Groups frames into loops, by place and time. A series only helps to tell two takes apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import pairwise

import numpy as np

from dicom_io.reading.frames import Frame, Plane
from dicom_io.reading.kinds import BEAT_RANGE_MS, read_gating
from dicom_io.selection.loops import GAP_STEPS, MIN_PHASES, SAME_BEAT, Copies, Loop

BREATH_HOLD_GAP_S = 3.0
SAME_PLACE_MM = 0.3
ONE_MOMENT_MS = 60
"""Images that are all triggered within this show one moment of the beat."""
DYNAMIC = ("TemporalPositionIndex", "TemporalPositionIdentifier")
ECHO = ("EffectiveEchoTime", "EchoTime")

Frames = list[Frame]
Take = tuple[Frames, Frames]
"""The frames of one beat, and the rest of their recording."""


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def same_grid(one: Plane, other: Plane) -> bool:
    return (
        one.shape == other.shape
        and np.allclose(one.spacing_mm, other.spacing_mm, rtol=0.002)
        and np.allclose(one.cosines, other.cosines, atol=0.01)
    )


def _places(frames: Frames) -> list[Frames]:
    """Frames by slice, allowing for rounding."""
    places: list[Frames] = []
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


def _ms(frame: Frame) -> float:
    return frame.trigger_ms or 0


def _runs(frames: Frames, ends: Callable[[Frame, Frame], bool]) -> list[Frames]:
    """The frames in the order in which they were made, cut wherever a run `ends`."""
    ordered = sorted(frames, key=lambda frame: (frame.acquired_s or 0, frame.rank))
    runs = [ordered[:1]]
    for before, frame in pairwise(ordered):
        if ends(before, frame):
            runs.append([])
        runs[-1].append(frame)
    return runs


def _by(*keywords: str) -> Callable[[Frames], list[Frames]]:
    def key(frame: Frame) -> tuple[tuple[float, str], ...]:
        return tuple((frame.header.number(k) or 0, frame.header.text(k)) for k in keywords)

    return lambda frames: sorted(grouped(frames, key), key=lambda part: key(part[0]))


def _next_breath_hold(before: Frame, frame: Frame) -> bool:
    return (frame.acquired_s or 0) - (before.acquired_s or 0) > BREATH_HOLD_GAP_S


_by_series = _by("SeriesInstanceUID")
_by_echo, _by_dynamic = _by("EchoNumbers", *ECHO), _by(*DYNAMIC)
SPLITS: tuple[Callable[[Frames], list[Frames]], ...] = (
    _by("ImageType", "FrameType", "SequenceName", "ProtocolName", "FlipAngle"),
    partial(_runs, ends=_next_breath_hold),
    _by_series,
    _by("SeriesNumber"),
    _by_echo,
    _by_dynamic,
    _by("FrameAcquisitionNumber", "AcquisitionNumber"),
    partial(grouped, key=lambda frame: frame.number and frame.instance),
)
"""What can tell the takes of one slice apart, the surest first."""


def _one_beat(runs: list[Frames]) -> Frames:
    """Of a real-time recording whose trigger times start again at each R wave."""
    if between_r_waves := sorted(runs[1:-1], key=len):
        return between_r_waves[len(between_r_waves) // 2]
    before, after = runs
    half_step = np.median(np.diff([_ms(frame) for frame in max(runs, key=len)])) / 2
    if len(before) >= len(after):
        return [frame for frame in after if _ms(frame) < _ms(before[0]) - half_step] + before
    return after + [frame for frame in before if _ms(frame) > _ms(after[-1]) + half_step]


def _takes(frames: Frames) -> list[Take]:
    """Frames of one place are one take if they follow each other evenly through the beat."""
    steps = np.diff(sorted(map(_ms, frames)))
    due = read_gating(frames[0].header).phases
    if len(frames) < 2 or (
        0 < steps.max() <= GAP_STEPS * steps.min() and len(frames) <= (due or len(frames))
    ):
        return [(frames, [])]
    for split in SPLITS:
        parts = split(frames)
        fullest = max(parts, key=len)
        whole = max(MIN_PHASES, read_gating(fullest[0].header).phases)
        if len(parts) > 1 and len(fullest) >= whole:
            if split in (_by_echo, _by_dynamic):
                others = [frame for part in parts if part is not fullest for frame in part]
                return [(beat, rest + others) for beat, rest in _takes(fullest)]
            return [take for part in parts for take in _takes(part)]
    if 1 < len(parts := _by_series(frames)) <= len(frames) / 3:
        return [take for part in parts for take in _takes(part)]
    runs = _runs(frames, lambda before, frame: _ms(frame) < _ms(before))
    if not 1 < len(runs) <= 2 * len(frames) / MIN_PHASES:  # or else they are numbered at random
        return [(frames, [])]
    if {len(run) for run in runs} == {due}:
        return [(run, []) for run in runs]
    beat = _one_beat(runs)
    return [(beat, [frame for frame in frames if frame not in beat])]


def _ordering(frames: Frames, due: int) -> tuple[list[float], bool, bool] | None:
    """What puts the frames in cardiac order, whether it is time, and whether it is evenly spaced.

    `None` if they are a beat apart or all show one moment of the beat, as perfusion does.
    """
    if any(triggers := list(map(_ms, frames))):
        span_ms = max(triggers) - min(triggers)
        quick = span_ms <= max(BEAT_RANGE_MS[1], BEAT_RANGE_MS[0] * len(frames) / 2)
        is_cine = quick and (span_ms >= ONE_MOMENT_MS or len(frames) < due)
        return (triggers, True, True) if is_cine else None
    moments = sorted({frame.acquired_s for frame in frames if frame.acquired_s is not None})
    if len(moments) > 4 and 1000 * np.median(np.diff(moments)) > BEAT_RANGE_MS[0]:
        return None
    for keyword in ("NominalPercentageOfCardiacPhase", *DYNAMIC):
        numbers = [frame.header.number(keyword) or 0 for frame in frames]
        if len(set(numbers)) > 1:
            return numbers, False, True
    if len(moments) == len(frames) > 1:
        return [frame.acquired_s or 0 for frame in frames], False, True
    return [frame.rank for frame in frames], False, False


def _loop(frames: Frames, rest: Frames, copies: dict[Frame, Copies]) -> Loop | None:
    gating = read_gating(frames[0].header)
    if (ordering := _ordering(frames, gating.phases)) is None:
        return None
    keys, timed, counted = ordering
    phases: dict[float, Copies] = {key: [] for key in sorted(keys)}
    for key, frame in zip(keys, frames, strict=True):
        phases[key] += copies[frame]
    if len(phases) < (3 if timed else MIN_PHASES) and not gating.phases:
        return None
    surplus = tuple(copy for frame in rest for copy in copies[frame])
    loop = Loop(list(phases.values()), np.array(list(phases)), timed, counted, surplus)
    beat_ms = None if gating.retrospective else gating.measured_ms
    if beat_ms and loop.covered_ms and loop.covered_ms > SAME_BEAT * beat_ms:
        end_ms = loop.order[0] + beat_ms - loop.covered_ms / len(phases) / 2
        return loop.first_phases(max(1, int((loop.order < end_ms).sum())))
    return loop


def find_loops(frames: Frames) -> list[Loop]:
    """All cine loops, in the order in which they were acquired."""

    def owner(frame: Frame) -> Hashable:
        return frame.instance.identity.study_uid, frame.instance.identity.patient_id

    def image(frame: Frame) -> Hashable:
        claim = frame.claim, frame.position_mm, frame.trigger_ms
        return owner(frame), *claim, frame.trigger_ms is None and frame.rank

    copies = {same[-1]: same for same in grouped(frames, image)}
    places = [place for study in grouped(copies, owner) for place in _places(study)]
    loops = [loop for place in places for take in _takes(place) if (loop := _loop(*take, copies))]
    all_timed = all(loop.first.acquired_s is not None for loop in loops)
    return sorted(
        loops,
        key=lambda loop: (
            loop.first.acquired_s if all_timed else 0,
            loop.first.instance.series.number or 0,
            loop.first.header.number("AcquisitionNumber") or 0,
            loop.first.rank,
            loop.first.instance.series.uid,
        ),
    )
