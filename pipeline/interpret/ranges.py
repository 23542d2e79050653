"""Reference ranges: those that ship, a site's own, and which of them hold for a patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.types import Range, Subject

ADULT_YEARS = 18
SOURCE = (
    "Healthy Hearts Consortium, White adults (Raisi-Estabragh et al., "
    "JACC Cardiovasc Imaging 2024;17:746-762)"
)
BANDS = ((ADULT_YEARS, 29), (30, 39), (40, 49), (50, 59), (60, 69), (70, None))
"""The first and last year of age of each column of `LIMITS`."""
LIMITS = {
    "M": {
        "lv_edv_ml_m2": ((65, 119), (61, 116), (58, 112), (54, 109), (51, 106), (48, 102)),
        "lv_esv_ml_m2": ((22, 54), (21, 52), (19, 50), (18, 49), (16, 47), (14, 46)),
        "lv_sv_ml_m2": ((36, 72), (34, 70), (32, 68), (31, 66), (29, 64), (27, 63)),
        "lv_ef_percent": ((46, 71), (46, 71), (47, 72), (47, 72), (47, 72), (48, 73)),
        "lv_mass_g_m2": ((42, 69), (41, 68), (40, 67), (39, 66), (38, 65), (37, 64)),
        "rv_edv_ml_m2": ((70, 128), (66, 124), (62, 120), (58, 116), (54, 112), (50, 108)),
        "rv_esv_ml_m2": ((26, 60), (24, 58), (22, 56), (20, 53), (17, 51), (15, 49)),
        "rv_sv_ml_m2": ((36, 76), (34, 74), (32, 72), (31, 71), (29, 69), (27, 67)),
        "rv_ef_percent": ((43, 69), (44, 70), (45, 71), (45, 71), (46, 72), (46, 72)),
    },
    "F": {
        "lv_edv_ml_m2": ((60, 102), (57, 99), (54, 96), (51, 93), (48, 90), (46, 87)),
        "lv_esv_ml_m2": ((20, 44), (19, 42), (17, 41), (15, 39), (14, 38), (12, 36)),
        "lv_sv_ml_m2": ((34, 64), (33, 62), (32, 61), (30, 59), (29, 58), (27, 57)),
        "lv_ef_percent": ((49, 72), (49, 72), (50, 73), (51, 74), (51, 74), (52, 75)),
        "lv_mass_g_m2": ((32, 52), (32, 52), (32, 51), (31, 51), (31, 51), (31, 50)),
        "rv_edv_ml_m2": ((60, 104), (57, 102), (54, 99), (51, 96), (48, 93), (46, 91)),
        "rv_esv_ml_m2": ((21, 46), (19, 44), (17, 43), (15, 41), (14, 39), (12, 37)),
        "rv_sv_ml_m2": ((33, 65), (32, 64), (31, 63), (30, 62), (29, 61), (28, 60)),
        "rv_ef_percent": ((47, 71), (48, 72), (49, 73), (50, 74), (51, 75), (52, 76)),
    },
}
"""95% prediction intervals, with papillary muscles in the cavity. docs/results.md has caveats."""


@dataclass(frozen=True, kw_only=True)
class ReferenceRange:
    """One row of a table of ranges. Ages are whole years, and include both ends."""

    measurement: str
    low: float
    high: float
    source: str
    sex: str | None = None
    min_age: int | None = None
    max_age: int | None = None

    def holds_for(self, sex: str, age: int) -> bool:
        young_enough = self.max_age is None or age <= self.max_age
        return self.sex in (None, sex) and (self.min_age or 0) <= age and young_enough

    @property
    def specificity(self) -> tuple[bool, bool]:
        return self.sex is not None, (self.min_age, self.max_age) != (None, None)


SHIPPED = tuple(
    ReferenceRange(
        measurement=key, low=low, high=high, source=SOURCE, sex=sex, min_age=first, max_age=last
    )
    for sex, table in LIMITS.items()
    for key, row in table.items()
    for (first, last), (low, high) in zip(BANDS, row, strict=True)
)


def _adult_ages(rows: Iterable[ReferenceRange]) -> list[int]:
    """One from each stretch of adult life in which no row begins or ends."""
    edges = {age for row in rows for age in (row.min_age or 0, (row.max_age or 0) + 1)}
    return sorted(age for age in edges if age >= ADULT_YEARS)


def _widest(rows: Sequence[ReferenceRange]) -> Range:
    return Range(
        low=float(min(row.low for row in rows)),
        high=float(max(row.high for row in rows)),
        source="; ".join(dict.fromkeys(row.source for row in rows)),
    )


def ranges_for(site: Iterable[ReferenceRange], subject: Subject) -> dict[str, Range]:
    """A site's row wins over a shipped one, and its more specific row over a general one.

    Where sex or age is unknown, the limits span those of every adult that the patient could be.
    """
    rows = [*SHIPPED, *sorted(site, key=lambda row: row.specificity)]
    sexes = [subject.sex] if subject.sex in LIMITS else list(LIMITS)
    ages = _adult_ages(rows) if subject.age_years is None else [int(subject.age_years)]
    tables = [
        {row.measurement: row for row in rows if row.holds_for(sex, age)}
        for sex in sexes
        for age in ages
    ]
    return {
        key: _widest([table[key] for table in tables])
        for key in tables[0]
        if all(key in table for table in tables)
    }
