"""Goes through a file's elements once, only as far as they are asked for."""

import io
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import uid
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import (
    data_element_generator,
    read_dataset,
    read_preamble,
    read_sequence_item,
)
from pydicom.sequence import Sequence
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from dicom_io.reading.header import DAMAGED, Elements, Header, keep, raise_if_failure, tags_of
from dicom_io.reading.streams import MAX_READS, Inflating, Metered, check_inflated

HEAD_BYTES = 1 << 15
"""Most headers end within this, and parse faster from memory. So few bytes need no meter."""
DEFER_BYTES = 2048
"""Longer values are passed over. Nothing that selects or describes an image is so long."""
READS_PER_FRAME = 2000
"""Each frame's functional groups add this to their file's allowance."""
READS_PER_DOCUMENT = 500_000
READS_PER_WALK = 6_000_000
"""A walk keeps nothing, so this only bounds its time. A note that lists 100,000 images fits."""
ITEM_GROUP = 0xFFFE
META_GROUP, COMMAND_GROUP = 2, 0
UNDEFINED_LENGTH = 0xFFFFFFFF
META = tags_of("MediaStorageSOPClassUID", "MediaStorageSOPInstanceUID", "TransferSyntaxUID")
SHARED_GROUPS, FRAME_GROUPS, PIXELS = tags_of(
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "PixelData"
)
GROUPS = (SHARED_GROUPS, FRAME_GROUPS)
_STOPS = {*GROUPS, PIXELS}
_SEQUENCES = {tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ"}
_ABOUT_THE_FRAME = _SEQUENCES - {*tags_of("ReferencedImageSequence", "DerivationImageSequence")}

Element = DataElement | RawDataElement


class Parser:
    """One open file. `header` has the attributes that have been read so far."""

    def __init__(self, file: BinaryIO) -> None:
        read_preamble(file, force=True)
        self._stream = _metered(file)
        self.meta = self._read_meta()
        syntax = self.meta.uid("TransferSyntaxUID")
        self._deflated = syntax == uid.DeflatedExplicitVRLittleEndian
        self._little = syntax != uid.ExplicitVRBigEndian
        self.inflates_from = file.tell() if self._deflated else None
        body = Inflating(file) if self._deflated else file
        self._stream = _metered(body)
        if not self._deflated and self._peek(2) == bytes(2):
            read_dataset(self._stream, True, True, stop_when=_outside(COMMAND_GROUP))
        self._start, self._head = body.tell(), body.read(HEAD_BYTES)
        self._stream.seek(self._start)
        self._implicit = _is_implicit(self._head)
        plain = uid.ImplicitVRLittleEndian if self._implicit else uid.ExplicitVRLittleEndian
        self.syntax = syntax or plain
        self.pixel_data: RawDataElement | None = None
        """Its value is not read. `value_tell` says where it is."""
        self._kept: Elements = {}
        self._elements = self._top_level()

    def _peek(self, size: int) -> bytes:
        start, data = self._stream.tell(), self._stream.read(size)
        self._stream.seek(start)
        return bytes(data)

    def _read_meta(self) -> Header:
        implicit, end = _is_implicit(self._peek(6)), _outside(META_GROUP)
        return Header(
            keep(data_element_generator(self._stream, implicit, True, end, specific_tags=[*META]))
        )

    def _generate(self, stream: Any, stop_when: Any = None) -> Iterator[Element]:
        return data_element_generator(stream, self._implicit, self._little, stop_when, DEFER_BYTES)

    def _top_level(self) -> Iterator[Element]:
        """Up to the functional groups, or else to the end."""
        head, size, used = io.BytesIO(self._head), len(self._head), 0
        try:
            for element in self._generate(head):
                if (end := head.tell()) >= size or int(element.tag) >= SHARED_GROUPS:
                    break
                used = end
                yield element
        except DAMAGED as error:  # the head may end within an element, which is read again below
            raise_if_failure(error)
        self._stream.seek(self._start + used)
        yield from self._onward()

    def _next_tag(self) -> int | None:
        if len(start := self._peek(4)) < 4:
            return None
        group, number = struct.unpack("<HH" if self._little else ">HH", start)
        return int(group << 16 | number)

    def _onward(self) -> Iterator[Element]:
        yield from self._generate(self._stream, _at_frames)
        if self._next_tag() != PIXELS:
            return
        try:
            element = next(self._generate(self._stream), None)
            if isinstance(element, RawDataElement):
                self.pixel_data = element._replace(value=None)
            if not self._deflated:  # some tools append attributes; others, zeros
                yield from self._generate(self._stream, lambda tag, *_: not tag)
        except DAMAGED as error:  # what came before is whole
            raise_if_failure(error)

    def skim(self, tags: Collection[int]) -> Elements:
        """Only these, which is several times quicker. Empty if the head does not reach the last."""
        found, wanted = [], [*tags]
        last = max(wanted)
        try:
            for element in data_element_generator(
                io.BytesIO(self._head), self._implicit, self._little, specific_tags=wanted
            ):
                found.append(element)
                if int(element.tag) == last and _is_whole(element):
                    return keep(found)
        except DAMAGED as error:
            raise_if_failure(error)
        return {}

    def read_header(self, until: int = UNDEFINED_LENGTH) -> Header:
        """The attributes up to the first whose tag is `until` or later, with those read before."""
        self._kept |= keep(self._elements, until)
        return Header(self._kept)

    def read_frames(self) -> Iterator[Elements]:
        """Each frame's functional groups, laid over the shared ones. It finds `pixel_data` too."""
        self.read_header()
        shared: Elements = {}
        while self.pixel_data is None and (tag := self._next_tag()) in GROUPS:
            for item in self._items():
                if tag == SHARED_GROUPS:
                    shared = _flattened(item)
                else:
                    earned = self._stream.reads_left + READS_PER_FRAME
                    self._stream.reads_left = min(earned, MAX_READS)
                    yield shared | _flattened(item)
            self._kept |= keep(self._onward())
        if self._deflated and self.pixel_data:
            check_inflated(self.pixel_data.value_tell + self.pixel_data.length)

    def _items(self) -> Iterator[Dataset]:
        """Of the sequence that is next, one at a time: pydicom would hold all of them."""
        start = self._stream.read(8 if self._implicit else 12)
        length = int.from_bytes(start[-4:], "little" if self._little else "big")
        end = self._stream.tell() + length
        while self._stream.tell() < end:
            item = read_sequence_item(self._stream, self._implicit, self._little, "iso8859")
            if item is None:
                break
            yield item
        if length != UNDEFINED_LENGTH:
            self._stream.seek(end)

    def read_whole(self, last: int = PIXELS - 1) -> Dataset:
        """A document with its sequences, up to the tag `last`."""
        self._stream.reads_left = READS_PER_DOCUMENT
        return read_dataset(
            self._stream, self._implicit, self._little, stop_when=lambda tag, *_: tag > last
        )

    def walk(self) -> Iterator[tuple[int, bytes]]:
        """The rest of a document, at every depth. Sequences and long values come empty."""
        self._stream.reads_left, order = READS_PER_WALK, "<" if self._little else ">"
        while len(start := self._stream.read(8)) == 8:
            group, number, length = struct.unpack(f"{order}HHL", start)
            tag, vr = group << 16 | number, ""
            if not (self._implicit or group == ITEM_GROUP or _is_implicit(start)):
                vr, (length,) = start[4:6].decode(), struct.unpack(f"{order}H", start[6:])
            if vr in EXPLICIT_VR_LENGTH_32:
                (length,) = struct.unpack(f"{order}L", self._stream.read(4))
            if group == ITEM_GROUP or tag in _SEQUENCES or length == UNDEFINED_LENGTH:
                length = 0
            if length > DEFER_BYTES:
                self._stream.seek(self._stream.tell() + length)
            yield tag, self._stream.read(length) if 0 < length <= DEFER_BYTES else b""


def _metered(source: BinaryIO | Inflating) -> Any:
    """pydicom asks for a whole `BinaryIO`, and uses only `read`, `seek` and `tell`."""
    return Metered(source)


def _is_implicit(start: bytes) -> bool:
    """Some files are not what their transfer syntax says. An explicit VR is two capitals."""
    return not (start[4:6].isalpha() and start[4:6].isupper())


def _is_whole(element: Element) -> bool:
    return isinstance(element, RawDataElement) and len(element.value or b"") == element.length


def _outside(group: int) -> Any:
    return lambda tag, *_: tag >> 16 != group


def _at_frames(tag: int, *_: object) -> bool:
    return int(tag) in _STOPS


def _first_item(sequence: Element) -> Dataset | None:
    if not sequence.value:
        return None
    if isinstance(sequence, DataElement):
        return sequence.value[0] if isinstance(sequence.value, Sequence) else None
    value = _metered(io.BytesIO(sequence.value))
    return read_sequence_item(value, sequence.is_implicit_VR, sequence.is_little_endian, "iso8859")


def _flattened(functional_groups: Dataset) -> Elements:
    """The attributes inside one item of the shared or per-frame functional groups."""
    elements: Elements = {}
    for tag, group in functional_groups.items():
        if int(tag) in _ABOUT_THE_FRAME and (item := _first_item(group)) is not None:
            elements |= keep(item.values())
    return elements


@contextmanager
def parsing(path: Path) -> Iterator[Parser]:
    with path.open("rb") as file:
        try:
            yield Parser(file)
        except OSError as error:  # pydicom makes one of whatever it meets at the start of an item
            if isinstance(cause := error.__context__, MemoryError | OSError | ValueError):
                raise cause from None
            raise
