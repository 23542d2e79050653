"""Tolerant, quick access to attributes. A malformed value reads as a missing one."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache, lru_cache
from typing import Any, NamedTuple

from pydicom.charset import convert_encodings, default_encoding
from pydicom.datadict import DicomDictionary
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


class Encoded(NamedTuple):
    tag: int
    vr: str | None
    value: bytes
    little_endian: bool


type Elements = dict[int, Encoded | tuple[str, ...]]
"""By plain numbers, because pydicom's tags hash and compare slowly."""

_NOTHING: Elements = {}
_NOT_TEXT = ("SQ", "OB", "OW", "OB or OW", "OF", "OD", "OL", "OV", "UN")
_ATTRIBUTES = {tag for tag, entry in DicomDictionary.items() if entry[0] not in _NOT_TEXT}
_shared = lru_cache(maxsize=4096)(Encoded)
"""The files of a study repeat nearly all their values, which are then held and decoded once."""


@cache
def _tag(keyword: str) -> int:
    return int(Tag(keyword))


def tags_of(*keywords: str) -> tuple[int, ...]:
    return tuple(map(_tag, keywords))


def _strings(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, MultiValue | list) else [value]
    return tuple(str(v).strip(" \0") for v in values if v is not None)


@lru_cache(maxsize=4096)
@tolerant()
def _decoded(element: Encoded, encodings: tuple[str, ...]) -> tuple[str, ...]:
    tag, vr, value, little_endian = element
    raw = RawDataElement(Tag(tag), vr, len(value), value, 0, vr is None, little_endian)
    try:
        return _strings(convert_raw_data_element(raw, encoding=list(encodings)).value)
    except DAMAGED as error:
        raise_if_failure(error)
        return ()


@lru_cache(maxsize=64)
@tolerant()
def _encodings(character_set: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(convert_encodings(list(character_set)))


def keep(elements: Iterable[DataElement | RawDataElement], until: int = 1 << 32) -> Elements:
    """Those that a keyword can ask for. It takes no more after a tag of `until` or later."""
    kept: Elements = {}
    for element in elements:
        if (tag := int(element.tag)) in _ATTRIBUTES and element.value is not None:
            if isinstance(element, RawDataElement):
                encoded = _shared(tag, element.VR, element.value, element.is_little_endian)
                kept[encoded.tag] = encoded
            else:
                kept[tag] = _strings(element.value)
        if tag >= until:
            break
    return kept


def as_uid(text: str) -> str:
    """As it was sent, less what no reference to it could hold."""
    return re.sub(r"[^0-9A-Za-z._-]", "", text)[:64]


class Header:
    """The standard attributes of a file or of one frame. It holds no sequence and no bulk data."""

    __slots__ = ("_elements", "_encodings", "_overrides")

    def __init__(self, source: Dataset | Elements, overrides: Elements | None = None) -> None:
        self._elements = keep(source.values()) if isinstance(source, Dataset) else source
        self._overrides = overrides or _NOTHING
        self._encodings: tuple[str, ...] = (default_encoding,)
        if character_set := self.texts("SpecificCharacterSet"):
            self._encodings = _encodings(character_set)
        elif isinstance(source, Dataset) and (inherited := source.original_character_set):
            self._encodings = (inherited,) if isinstance(inherited, str) else tuple(inherited)

    def of_frame(self, functional_groups: Elements) -> Header:
        return Header(self._elements, functional_groups)

    def texts(self, keyword: str) -> tuple[str, ...]:
        tag = _tag(keyword)
        element = self._overrides[tag] if tag in self._overrides else self._elements.get(tag, ())
        return _decoded(element, self._encodings) if isinstance(element, Encoded) else element

    def text(self, *keywords: str) -> str:
        """The first of these attributes that has a value."""
        for keyword in keywords:
            if text := "\\".join(self.texts(keyword)):
                return text
        return ""

    def uid(self, keyword: str) -> str:
        return as_uid(self.text(keyword))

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
