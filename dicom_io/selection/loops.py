"""A loop is one slice, acquired once, through one beat."""

from dataclasses import replace

import numpy as np

from dicom_io.reading.frames import Frame
from dicom_io.reading.grid import Floats, Grid
from dicom_io.reading.kinds import Gating, read_protocol
from pipeline.types import Refusal, check_size

MIN_PHASES = 8
MIN_CYCLE_SHARE = 0.8
"""Prospective gating leaves out the last tenth or so."""
SHORTEST_RESTING_BEAT_MS, USUAL_BEAT_MS = 400, 1000
GAP_STEPS = 1.5
"""A step this many times the usual one, in time or along the stack, has something missing."""
SAME_BEAT = 1.1
"""The longer of two statements of one beat over the shorter."""

type Frames = list[Frame]


class Loop:
    """Each of `phases` holds the frames that claim to show it, in order of arrival.

    `order` is what sorted the phases: trigger times, or else some counter. `recording` is all
    the frames, with those of any other beats, echoes or dynamics.
    """

    def __init__(self, phases: list[Frames], order: Floats, gating: Gating, recording: Frames):
        self.phases, self.order, self.gating, self.recording = phases, order, gating, recording
        self.first = first = phases[0][-1]
        self.protocol = read_protocol(first.header)
        self.series = frozenset(frame.instance.series for frame in recording)
        self.grid = grid = Grid.of(first.plane, first.position_mm)
        self.middle_mm: Floats = grid.origin_mm + (np.array(grid.shape) - 1) / 2 @ grid.steps_mm
        """Of the image, where rounded orientations matter least."""
        self.timed = len(phases) > 1 and any(copies[-1].trigger_ms for copies in phases)
        self.step_ms = float(np.diff(order).mean()) if self.timed else 0
        self.covered_ms = covered_ms = self.step_ms * len(phases)
        # A rate that was not measured may date from before the scan, and trigger times do not.
        stated_ms = gating.measured_ms or gating.stated_ms
        self.outlasts = bool(stated_ms and covered_ms > SAME_BEAT * stated_ms)
        spans_beat = covered_ms and gating.retrospective and not gating.measured_ms
        self.beat_ms = covered_ms if self.outlasts or spans_beat else stated_ms
        whole_ms = self.step_ms * max(len(phases), gating.phases)
        may_run_on = not spans_beat and whole_ms >= GAP_STEPS * (stated_ms or USUAL_BEAT_MS)
        self.pace_ms = stated_ms if may_run_on else gating.measured_ms or whole_ms or stated_ms
        """To compare heart rates by: a prescribed one may be stale at rest and at stress alike."""

    def as_beat(self, count: int) -> Loop:
        """Its first phases, which are known to span one whole beat."""
        gating = replace(self.gating, phases=count, measured_ms=count * self.step_ms)
        return Loop(self.phases[:count], self.order[:count], gating, self.recording)

    def _phases_due(self, fullest: Loop) -> int:
        """By its own header or, where that is silent, to cover as much of a beat as `fullest`."""
        if self.gating.phases or not (self.covered_ms and fullest.covered_ms):
            return self.gating.phases or len(fullest.phases)
        slower = self.beat_ms / fullest.beat_ms if self.beat_ms and fullest.beat_ms else 1
        due = round(len(self.phases) * slower * fullest.covered_ms / self.covered_ms)
        return min(due, len(fullest.phases))

    def fault(self, fullest: Loop, slices: int, name: str = "") -> Refusal | None:
        """Why this cannot be one of so many slices, of which `fullest` has the most phases."""
        count, due, steps = len(self.phases), self._phases_due(fullest), np.diff(self.order)
        gating, covered_ms = self.gating, self.covered_ms
        try:
            check_size((len(fullest.phases), slices, *self.grid.shape), self.grid.spacing_mm)
        except Refusal as too_large:
            return too_large

        def refusal(code: str, cause: str) -> Refusal:
            remedy = "the series again" if code == "missing_phases" else "a cine of the whole cycle"
            where = f"{name} ({self.first.instance.series.name})"
            return Refusal(code, f"{where} {cause}. Send {remedy}.")

        if count < due:
            return refusal("missing_phases", f"has {count} of {due} phases")
        if count > 1 and steps.max() > GAP_STEPS * np.quantile(steps, 0.25):
            return refusal("missing_phases", f"has a gap in time after phase {steps.argmax() + 1}")
        if count < MIN_PHASES:
            return refusal("too_few_phases", f"has {count} phases and needs {MIN_PHASES}")
        if gating.measured_ms and 0 < covered_ms < MIN_CYCLE_SHARE * gating.measured_ms:
            cause = f"covers only {covered_ms:.0f} ms of a {gating.measured_ms:.0f} ms beat"
            return refusal("partial_cycle", cause)
        partial = covered_ms < SHORTEST_RESTING_BEAT_MS or self.order[0] > GAP_STEPS * max(steps)
        if self.timed and not gating.stated_ms and partial:
            return refusal("partial_cycle", f"spans {self.order[0]:.0f} to {self.order[-1]:.0f} ms")
        return None
