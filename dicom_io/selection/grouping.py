"""Groups frames into loops, by place and time. A series only helps to tell two takes apart."""

from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise

import numpy as np

from dicom_io.reading.frames import Frame, Plane
from dicom_io.reading.kinds import BEAT_RANGE_MS, read_gating
from dicom_io.selection.loops import GAP_STEPS, MIN_PHASES, Frames, Loop

BREATH_HOLD_GAP_S = 3.0
SAME_PLACE_MM = 0.3
ONE_MOMENT_MS = 60
"""Images that are all triggered within this show one moment of the beat."""
ECHO = ("EchoNumbers", "EffectiveEchoTime", "EchoTime")
DYNAMIC = ("TemporalPositionIndex", "TemporalPositionIdentifier")


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def same_grid(one: Plane, other: Plane) -> bool:
    alike = one.shape == other.shape and np.allclose(one.spacing_mm, other.spacing_mm, rtol=0.002)
    return alike and np.allclose(one.cosines, other.cosines, atol=0.01)


def _places(frames: Frames) -> list[Frames]:
    """Frames by slice, allowing for rounding."""
    places: list[Frames] = []
    positions = np.empty((0, 3))
    for same in grouped(frames, lambda frame: (frame.position_mm, frame.plane)):
        close = np.flatnonzero(np.abs(positions - same[0].position_mm).max(1) <= SAME_PLACE_MM)
        if known := [index for index in close if same_grid(places[index][0].plane, same[0].plane)]:
            places[known[0]] += same
        else:
            places.append(same)
            positions = np.vstack([positions, same[0].position_mm])
    return places


def _ms(frame: Frame) -> float:
    return frame.trigger_ms or 0


def _made(frame: Frame) -> tuple[float, ...]:
    return frame.acquired_s or 0, frame.rank, frame.header.number(*DYNAMIC, "SeriesNumber") or 0


def _runs(frames: Frames, ends: Callable[[Frame, Frame], bool]) -> list[Frames]:
    """The frames in the order in which they were made, cut wherever a run `ends`."""
    ordered = sorted(frames, key=_made)
    cuts = [index for index, pair in enumerate(pairwise(ordered), 1) if ends(*pair)]
    return [ordered[start:end] for start, end in pairwise([0, *cuts, len(ordered)])]


def _by(frames: Frames, *keywords: str) -> list[Frames]:
    def key(frame: Frame) -> tuple[tuple[float, str], ...]:
        return tuple((frame.header.number(k) or 0, frame.header.text(k)) for k in keywords)

    return sorted(grouped(frames, key), key=lambda part: key(part[0]))


def _is_even(frames: Frames) -> bool:
    """Whether they follow each other through the beat, as those of one take do."""
    steps, due = np.diff(sorted(map(_ms, frames))), read_gating(frames[0].header).phases
    even = len(frames) < 2 or 0 < steps.max() <= GAP_STEPS * steps.min()
    return even and len(frames) <= (due or len(frames))


def _is_whole(frames: Frames) -> bool:
    return len(frames) >= max(MIN_PHASES, read_gating(frames[0].header).phases)


def _beats(frames: Frames) -> list[Frames]:
    """Cut where the trigger time starts again, unless the frames are numbered at random."""
    runs = _runs(frames, lambda before, frame: _ms(frame) < _ms(before))
    interleaved = all(map(_is_even, runs)) and len(_one_beat(runs)) < len(frames)
    several = len(runs) <= 2 * len(frames) / MIN_PHASES and (interleaved or not _is_even(frames))
    return runs if several else [frames]


def _first_echo_and_dynamic(frames: Frames) -> Frames:
    for keywords in (ECHO, DYNAMIC):
        frames = max(filter(_is_whole, _by(frames, *keywords)), key=len, default=frames)
    return frames


def _takes(frames: Frames) -> list[Frames]:
    """The frames of one place, split by the surest sign that leaves a whole beat together."""
    if _is_even(frames):
        return [frames]
    signs = [
        _by(frames, "ImageType", "FrameType", "SequenceName", "ProtocolName", "FlipAngle"),
        _runs(frames, lambda one, next_: _made(next_)[0] - _made(one)[0] > BREATH_HOLD_GAP_S),
        series := _by(frames, "SeriesInstanceUID"),
        *(_by(frames, key) for key in ("SeriesNumber", "SeriesDescription", "NominalInterval")),
    ]
    if len(_first_echo_and_dynamic(frames)) == len(frames):  # or else these count the echoes
        signs.append(_by(frames, "FrameAcquisitionNumber", "AcquisitionNumber"))
        signs.append(grouped(frames, lambda frame: frame.number and frame.instance))
        if set(map(len, beats := _beats(frames))) == {read_gating(frames[0].header).phases}:
            signs.append(beats)
    splits = [parts for parts in signs if len(parts) > 1 and any(map(_is_whole, parts))]
    if 1 < len(series) <= len(frames) / 3:  # takes that are all incomplete
        splits.append(series)
    return [take for part in splits[0] for take in _takes(part)] if splits else [frames]


def _one_beat(beats: list[Frames]) -> Frames:
    """One from R wave to R wave, or else the frames until the trigger time comes round again."""
    if whole := beats if len(beats) == 1 else beats[1:-1]:
        return sorted(whole, key=len)[len(whole) // 2]
    first, second = beats
    half_step_ms = np.median(np.diff([_ms(frame) for frame in first + second])) / 2
    return [frame for frame in second if _ms(frame) < _ms(first[0]) - half_step_ms] + first


def _cardiac_order(frames: Frames, due: int) -> list[float] | None:
    """`None` if the frames are a beat apart or all show one moment of it, as perfusion does."""
    if any(triggers := list(map(_ms, frames))):
        span_ms = max(triggers) - min(triggers)
        quick = span_ms <= max(BEAT_RANGE_MS[1], BEAT_RANGE_MS[0] * len(frames) / 2)
        return triggers if quick and (span_ms >= ONE_MOMENT_MS or len(frames) < due) else None
    moments = sorted({frame.acquired_s for frame in frames if frame.acquired_s is not None})
    if len(moments) > 4 and 1000 * np.median(np.diff(moments)) > BEAT_RANGE_MS[0]:
        return None
    for keyword in ("NominalPercentageOfCardiacPhase", *DYNAMIC):
        if len(set(numbers := [frame.header.number(keyword) or 0 for frame in frames])) > 1:
            return numbers
    places = {made: place for place, made in enumerate(sorted(set(map(_made, frames))))}
    return [places[_made(frame)] for frame in frames]


def _loop(take: Frames, copies: dict[Frame, Frames]) -> Loop | None:
    frames = _one_beat(beats := _beats(_first_echo_and_dynamic(take)))
    gating, fewest = read_gating(frames[0].header), 3 if any(map(_ms, frames)) else MIN_PHASES
    keys = _cardiac_order(frames, gating.phases)
    if keys is None or (len(set(keys)) < fewest and not gating.phases):
        return None
    phases: dict[float, Frames] = {key: [] for key in sorted(keys)}
    for key, frame in zip(keys, frames, strict=True):
        phases[key] += copies[frame]
    recording = [copy for frame in take for copy in copies[frame]]
    loop = Loop(list(phases.values()), np.array(list(phases), float), gating, recording)
    if gating.measured_ms and loop.covered_ms > 2 * gating.measured_ms:  # no rate is so stale
        return loop.as_beat(max(1, round(gating.measured_ms / loop.step_ms)))
    return loop.as_beat(len(phases)) if len(beats) > 1 else loop


def find_loops(frames: Frames) -> list[Loop]:
    """All cine loops, in the order in which they were acquired."""

    def image(frame: Frame) -> Hashable:
        moment = frame.rank if frame.trigger_ms is None else frame.trigger_ms
        return frame.claim, frame.position_mm, moment

    def turn(loop: Loop) -> tuple[object, ...]:
        frame, series = loop.first, loop.first.instance.series
        numbers = series.number or 0, frame.header.number("AcquisitionNumber") or 0, frame.rank
        return frame.acquired_s if all_timed else 0, *numbers, series.uid

    copies = {same[-1]: same for same in grouped(frames, image)}
    takes = [take for place in _places(list(copies)) for take in _takes(place)]
    loops = [loop for take in takes if (loop := _loop(take, copies))]
    all_timed = all(loop.first.acquired_s is not None for loop in loops)
    return sorted(loops, key=turn)
