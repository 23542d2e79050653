"""What may be measured at all, and the refusal of anything else."""

import math

MAX_SIDE = 1024
MAX_SLICES = 64
MAX_PHASES = 128
MAX_VOXELS = 250_000_000
PIXEL_RANGE_MM = (0.2, 4.0)
MAX_FIELD_MM = 1000.0
MIN_SLICES = 5
SLICE_SPACING_RANGE_MM = (1.0, 25.0)


class Refusal(Exception):
    """This input cannot be measured, so trying again is of no use.

    The message names the cause and the remedy, and never the patient.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def check_size(shape: tuple[int, int, int, int], spacing_mm: tuple[float, float]) -> None:
    """Refuse a `[phase, slice, row, column]` grid from its header, before pixels are decoded."""
    phases, slices, rows, columns = shape
    for count, limit, what in (
        (max(rows, columns), MAX_SIDE, "pixels along one side"),
        (slices, MAX_SLICES, "slices"),
        (phases, MAX_PHASES, "phases"),
        (math.prod(shape), MAX_VOXELS, "pixels in all"),
    ):
        if count > limit:
            raise Refusal(
                "too_large",
                f"The cine has {count:,} {what}; the limit is {limit:,}. "
                "Send a smaller reconstruction.",
            )
    finest, coarsest = PIXEL_RANGE_MM
    sides_mm = rows * spacing_mm[0], columns * spacing_mm[1]
    if not all(finest <= s <= coarsest for s in spacing_mm) or max(sides_mm) > MAX_FIELD_MM:
        raise Refusal(
            "bad_geometry",
            f"The images are {rows} x {columns} pixels of {spacing_mm[0]:.3g} x "
            f"{spacing_mm[1]:.3g} mm; pixels must measure {finest} to {coarsest} mm, and images "
            f"at most {MAX_FIELD_MM:.0f} mm. Send the series with its original headers.",
        )
