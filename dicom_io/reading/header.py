"""Tolerant, quick access to attributes. A malformed value reads as a missing one."""

import math
import re
from collections.abc import Sequence
from datetime import date
from functools import cache, lru_cache
from typing import Any

from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from dicom_io.tolerance import tolerant

# pydicom and its codecs answer damaged input with errors of almost any type.
DAMAGED = Exception


def raise_if_failure(error: Exception) -> None:
    """An error of the host says nothing about the file. pydicom's own `OSError`s have no number."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
        raise error


Elements = dict[int, DataElement | RawDataElement]

_NOT_ABOUT_THE_FRAME = {
    Tag(keyword) for keyword in ("ReferencedImageSequence", "DerivationImageSequence")
}


@cache
def _tag(keyword: str) -> int:
    """Plain numbers, because pydicom's tags compare slowly."""
    return int(Tag(keyword))


def _strings(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, MultiValue | list) else [value]
    return tuple(str(v).strip(" \0") for v in values if v is not None)


@lru_cache(maxsize=4096)
@tolerant()
def _decoded(
    tag: int, vr: str | None, value: bytes, little_endian: bool, encodings: tuple[str, ...]
) -> tuple[str, ...]:
    """Cached, because the files of a study repeat nearly all their values."""
    raw = RawDataElement(Tag(tag), vr, len(value), value, 0, vr is None, little_endian)
    try:
        return _strings(convert_raw_data_element(raw, encoding=list(encodings)).value)
    except DAMAGED as error:
        raise_if_failure(error)
        return ()


def _by_number(dataset: Dataset) -> Elements:
    return {int(tag): element for tag, element in dataset.items()}


def flattened(functional_groups: Dataset) -> Elements:
    """The attributes inside one item of the shared or per-frame functional groups."""
    elements: Elements = {}
    for tag in functional_groups.keys():  # noqa: SIM118 - iterating would decode private groups
        if not tag.is_private and tag not in _NOT_ABOUT_THE_FRAME:
            group = functional_groups[tag]
            if group.VR == "SQ" and group.value:
                elements |= _by_number(group.value[0])
    return elements


class Header:
    """A dataset, or one frame of it if `overrides` holds the frame's functional groups."""

    def __init__(self, dataset: Dataset, overrides: Elements | None = None) -> None:
        self._elements: Elements = _by_number(dataset) | (overrides or {})
        encodings = dataset.original_character_set or "iso8859"
        self._encodings = (encodings,) if isinstance(encodings, str) else tuple(encodings)

    def texts(self, keyword: str) -> tuple[str, ...]:
        element = self._elements.get(tag := _tag(keyword))
        if element is None or element.value is None:
            return ()
        if isinstance(element, RawDataElement):
            return _decoded(
                tag, element.VR, element.value, element.is_little_endian, self._encodings
            )
        return _strings(element.value)

    def text(self, *keywords: str) -> str:
        """The first of these attributes that has a value."""
        for keyword in keywords:
            if text := "\\".join(self.texts(keyword)):
                return text
        return ""

    def uid(self, keyword: str) -> str:
        """As it was sent, less what no reference to it could hold."""
        return re.sub(r"[^0-9A-Za-z._-]", "", self.text(keyword))[:64]

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        try:
            values = tuple(map(float, self.texts(keyword)))
        except ValueError:
            return None
        sane = len(values) == count and all(math.isfinite(v) and abs(v) < 1e10 for v in values)
        return values if sane else None

    def number(self, *keywords: str) -> float | None:
        for keyword in keywords:
            if values := self.numbers(keyword, 1):
                return values[0]
        return None

    def day(self, keyword: str) -> date | None:
        return _day(self.text(keyword))

    def moment_s(self, choices: Sequence[tuple[str, ...]]) -> float | None:
        """Seconds on one scale, from the first `(date-time,)` or `(date, time)` that is usable."""
        for choice in choices:
            day, time = self.text(choice[0]), self.text(choice[-1])
            if len(choice) == 1:
                day, time = day[:8], time[8:]
            if clock := re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?", time):
                hours, minutes, seconds = (float(part or 0) for part in clock.groups())
                days = (_day(day) or date.min).toordinal()
                return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return None


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", "-"))
    except ValueError:
        return None
