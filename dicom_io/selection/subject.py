"""Height, weight, age, sex and heart rate, from headers that people typed into."""

import re
from datetime import date

import numpy as np

from dicom_io.reading.header import Header
from dicom_io.selection.loops import Loop
from pipeline.types import Subject

UNITS_PER_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}


def _agreed(headers: list[Header], keyword: str) -> float | None:
    values = {value for h in headers if (value := h.number(keyword)) and value > 0}
    return values.pop() if len(values) == 1 else None


def _day_of_scan(header: Header) -> date | None:
    """Anonymisers may leave only the year. Its first day makes no child an adult."""
    days = map(header.day, ("StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"))
    year = re.match(r"(19|20)[0-9]{2}", header.text("StudyDate"))
    return next(filter(None, days), date(int(year[0]), 1, 1) if year else None)


def _age_years(header: Header) -> float | None:
    """Anonymisers write an age of zero, or the study's date as the birth date."""
    stated = re.fullmatch(r"([0-9]{1,3})([DWMY]?)", header.text("PatientAge").upper())
    if stated and int(stated[1]):
        return int(stated[1]) / UNITS_PER_YEAR[stated[2]]
    born, day = header.day("PatientBirthDate"), _day_of_scan(header)
    if not (born and day and born < day):
        return None
    years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return years if years <= 115 else None


def read_subject(loops: list[Loop]) -> Subject:
    headers = [loop.first.header for loop in loops]
    height = _agreed(headers, "PatientSize")
    rates = [60_000 / loop.beat_ms for loop in loops if loop.beat_ms]
    sex = headers[0].text("PatientSex").upper()[:1]
    return Subject(
        # DICOM asks for metres, and nobody is 3 m or 3 cm tall.
        height_cm=100 * height if height and height < 3 else height,
        weight_kg=_agreed(headers, "PatientWeight"),
        age_years=_age_years(headers[0]),
        sex=sex if sex in ("M", "F") else None,
        heart_rate_bpm=float(np.median(rates)) if rates else None,
    )
