"""Sequence items as bytes, so that those which repeat are built and encoded only once.

Left to itself, pydicom spends longer on the few hundred items of a report than the flow takes.
"""

from collections.abc import Iterable

from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence_item
from pydicom.tag import Tag

from dicom_io.writing.edition import CHARACTER_SET

_ENCODINGS = convert_encodings(CHARACTER_SET)


def encode(item: Dataset) -> bytes:
    """In explicit little endian, which is how every object is saved."""
    file = DicomBytesIO()
    file.is_implicit_VR, file.is_little_endian = False, True
    write_sequence_item(file, item, _ENCODINGS)
    return bytes(file.getvalue())


def with_items(dataset: Dataset, **sequences: Iterable[bytes]) -> Dataset:
    """A copy with these sequences, which pydicom will write without parsing them."""
    elements = dict(dataset.items())
    for keyword, items in sequences.items():
        data = b"".join(items)
        elements[Tag(keyword)] = RawDataElement(Tag(keyword), "SQ", len(data), data, 0, False, True)
    copy = Dataset(elements, parent_encoding=_ENCODINGS)
    copy.set_original_encoding(False, True, _ENCODINGS)
    return copy
