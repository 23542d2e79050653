"""Builds datasets from keywords."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence
from pydicom.tag import BaseTag, Tag

CHARACTER_SET = "ISO_IR 192"
ENCODINGS = convert_encodings(CHARACTER_SET)

Element = DataElement | RawDataElement


def filled(dataset: Dataset, values: dict[str, Any]) -> Dataset:
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def element(keyword: str, value: Any) -> DataElement:
    return DataElement(*_entry(keyword), value)


def as_encoded(dataset: Dataset) -> Dataset:
    """Tells pydicom that it is in the encoding that we write, so it is not gone through again."""
    dataset.set_original_encoding(False, True, ENCODINGS)
    return dataset


def item(*elements: Element, **values: Any) -> Dataset:
    """An item of a sequence. It takes no element whose VR depends on others."""
    every = (*elements, *(element(*pair) for pair in values.items()))
    return as_encoded(Dataset({each.tag: each for each in every}, parent_encoding=ENCODINGS))


def encoded(keyword: str, items: Iterable[Dataset]) -> RawDataElement:
    """A sequence that is encoded now, once, however often it is then written."""
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_sequence(buffer, element(keyword, list(items)), ENCODINGS)
    value = buffer.getvalue()
    return RawDataElement(*_entry(keyword), len(value), value, 0, False, True)
