"""A loop is one slice, acquired once, through one beat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dicom_io.reading.frames import Frame, Plane, Series
from dicom_io.reading.kinds import Gating, Protocol, read_gating, read_protocol
from pipeline.types import Refusal

MIN_PHASES = 8
MIN_CYCLE_SHARE = 0.8
"""Prospective gating leaves out the last tenth or so."""
SHORTEST_RESTING_BEAT_MS = 400
GAP_STEPS = 1.5
"""A step this many times the usual one, in time or along the stack, has something missing."""
SAME_BEAT = 1.1
"""The longer of two statements of one beat over the shorter."""

Copies = list[Frame]
"""Frames that claim to be the same image, in order of arrival."""


@dataclass(frozen=True, eq=False)
class Loop:
    phases: list[Copies]
    order: NDArray[np.float64]
    """What ordered the phases: trigger times, or some counter."""
    timed: bool
    counted: bool
    """Whether even steps in `order` can be expected."""
    surplus: tuple[Frame, ...] = ()
    """The other beats, echoes or dynamics of the same recording."""

    @property
    def first(self) -> Frame:
        return self.phases[0][-1]

    @property
    def plane(self) -> Plane:
        return self.first.plane

    @cached_property
    def frames(self) -> list[Frame]:
        return [*(frame for copies in self.phases for frame in copies), *self.surplus]

    @cached_property
    def series(self) -> set[Series]:
        return {frame.instance.series for frame in self.frames}

    @cached_property
    def protocol(self) -> Protocol:
        return read_protocol(self.first.header)

    @cached_property
    def gating(self) -> Gating:
        return read_gating(self.first.header)

    @cached_property
    def covered_ms(self) -> float | None:
        if not self.timed or len(self.order) < 2:
            return None
        return float(np.ptp(self.order)) * len(self.order) / (len(self.order) - 1)

    @cached_property
    def beat_ms(self) -> float | None:
        """A rate that was not measured may date from before the scan, and trigger times do not."""
        gating, covered_ms = self.gating, self.covered_ms
        spans_beat = gating.retrospective or bool(self.surplus)
        outlasts = covered_ms and gating.stated_ms and covered_ms > SAME_BEAT * gating.stated_ms
        from_triggers = outlasts or (spans_beat and not gating.measured_ms)
        return covered_ms if covered_ms and from_triggers else gating.stated_ms

    @property
    def pace_ms(self) -> float | None:
        """The beat or, to compare heart rates where it is unknown, the next best thing."""
        return self.beat_ms or self.covered_ms

    @cached_property
    def frame_of_reference(self) -> str | None:
        """`None` where it means nothing: some anonymisers give each file its own."""
        uids = {copies[-1].header.uid("FrameOfReferenceUID") for copies in self.phases}
        return uids.pop() or None if len(uids) == 1 else None

    def first_phases(self, count: int) -> Loop:
        rest = (frame for copies in self.phases[count:] for frame in copies)
        phases, order = self.phases[:count], self.order[:count]
        return Loop(phases, order, self.timed, self.counted, (*self.surplus, *rest))

    def _phases_due(self, fullest: Loop) -> int:
        """By its own header or, where that is silent, to cover as much of a beat as `fullest`."""
        if self.surplus or self.gating.phases:
            return 0 if self.surplus else self.gating.phases
        if not (self.covered_ms and fullest.covered_ms):
            return len(fullest.phases)
        slower = self.beat_ms / fullest.beat_ms if self.beat_ms and fullest.beat_ms else 1
        due = round(len(self.phases) * slower * fullest.covered_ms / self.covered_ms)
        return min(due, len(fullest.phases))

    def fault(self, name: str = "", fullest: Loop | None = None) -> Refusal | None:
        """Why this is not one whole beat. `fullest` is the stack's slice with the most phases."""
        count, due, steps = len(self.phases), self._phases_due(fullest or self), np.diff(self.order)
        beat_ms, covered_ms = self.beat_ms, self.covered_ms

        def refusal(code: str, cause: str) -> Refusal:
            remedy = "the series again" if code == "missing_phases" else "a cine of the whole cycle"
            where = f"{name} ({self.first.instance.series.name})"
            return Refusal(code, f"{where} {cause}. Send {remedy}.")

        if count < due:
            return refusal("missing_phases", f"has {count} of {due} phases")
        if self.counted and count > 1 and steps.max() > GAP_STEPS * np.median(steps):
            return refusal("missing_phases", f"has a gap after phase {steps.argmax()}")
        if count < MIN_PHASES:
            return refusal("too_few_phases", f"has {count} phases and needs {MIN_PHASES}")
        needed_ms = MIN_CYCLE_SHARE * beat_ms if beat_ms else SHORTEST_RESTING_BEAT_MS
        if covered_ms and covered_ms < needed_ms:
            beat = f"a {beat_ms:.0f} ms beat" if beat_ms else "the beat"
            return refusal("partial_cycle", f"covers only {covered_ms:.0f} ms of {beat}")
        if covered_ms and not self.gating.stated_ms and self.order[0] > GAP_STEPS * steps.max():
            return refusal("partial_cycle", f"starts only {self.order[0]:.0f} ms into the beat")
        return None
