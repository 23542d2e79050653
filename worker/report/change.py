"""How the main values differ from those of the patient's last study."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from pipeline.measurements import MEASUREMENTS, Measurement
from pipeline.types import Result

COMPARED = (
    "lv_ef_percent",
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_mass_g",
    "lv_max_wall_mm",
    "rv_ef_percent",
    "rv_edv_ml",
    "rv_esv_ml",
)


@dataclass(frozen=True, kw_only=True)
class Previous:
    day: date
    result: Result
    signed: bool

    @property
    def name(self) -> str:
        return f"{self.day} ({'signed' if self.signed else 'not reviewed'})"


class Change(NamedTuple):
    measurement: Measurement
    before: float
    now: float
    exceeds: bool | None
    """Whether the two intervals lie apart; `None` if either value has none."""

    @property
    def difference(self) -> str:
        m = self.measurement
        unit = "points" if m.unit == "%" else m.shown_unit
        return f"{self.now - self.before:+.{m.decimals}f} {unit}"

    @property
    def verdict(self) -> str:
        if self.exceeds is None:
            return "no interval to judge by"
        return "exceeds the intervals" if self.exceeds else "within the intervals"


def changes(result: Result, earlier: Result) -> list[Change]:
    found = []
    for key in COMPARED:
        before, now = earlier.values.get(key), result.values.get(key)
        if before is not None and now is not None:
            one, other = earlier.intervals.get(key), result.intervals.get(key)
            apart = (one[1] < other[0] or other[1] < one[0]) if one and other else None
            found.append(Change(MEASUREMENTS[key], before, now, apart))
    return found


def sentences(result: Result, previous: Previous | None) -> list[str]:
    if previous is None:
        return []
    return [
        f"{each.measurement.name} was {each.measurement.quantity(each.before)} on {previous.name}: "
        f"{each.difference}, {each.verdict}."
        for each in changes(result, previous.result)
    ]
