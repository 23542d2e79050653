"""A rejection note is read for all that it lists, however long it is and however encoded."""

import io
import struct

import pydicom
import pytest
from pydicom import uid

from dicom_io.reading.files import read_start
from dicom_io.reading.rejections import QUALITY, RejectionNote, note_in
from tests.support.pacs import rejection_note


@pytest.fixture
def note(tiny):
    document = pydicom.dcmread(io.BytesIO(rejection_note(tiny.slices[0], QUALITY)))
    return document, frozenset(image.SOPInstanceUID for image in tiny.slices[0])


def read(path):
    return note_in(path, read_start(path))


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian],
)
def test_a_note_lists_its_images_and_not_its_own_copies(syntax, note, tmp_path):
    document, listed = note
    copy = pydicom.Dataset()
    copy.ReferencedSOPInstanceUID = "1.2.3"
    document.IdenticalDocumentsSequence = [copy]
    document.file_meta.TransferSyntaxUID = syntax
    document.save_as(path := tmp_path / "note", enforce_file_format=True)
    assert read(path) == RejectionNote(QUALITY, listed)


def test_a_note_on_a_whole_large_study_is_read_to_its_end(note, tmp_path):
    document, listed = note
    del document.ContentSequence
    document.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    document.save_as(path := tmp_path / "note", enforce_file_format=True)

    def element(group, number, value):
        return struct.pack("<HHL", group, number, len(value)) + value

    def item(sop_uid):
        reference = element(0xFFFE, 0xE000, element(0x0008, 0x1155, sop_uid.encode()))
        return element(0xFFFE, 0xE000, element(0x0008, 0x1199, reference))

    more = [f"1.2.{100_000 + number}" for number in range(60_000)]
    content = element(0x0040, 0xA730, b"".join(map(item, more)))
    path.write_bytes(path.read_bytes() + content)
    assert read(path) == RejectionNote(QUALITY, listed | set(more))
