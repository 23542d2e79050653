"""Small deflated files that inflate to a great deal."""

import io
import struct
import zlib

from pydicom import Dataset, uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset, write_file_meta_info

from tests.support.acquisitions import another

MB = 1 << 20
EMPTY_ITEM, SEQUENCE_END = b"\xfe\xff\x00\xe0" + bytes(4), b"\xfe\xff\xdd\xe0" + bytes(4)
PLACES = {
    "pixels": (0x7FE00010, b"OW"),
    "private value": (0x00091001, b"OB"),
    "name": (0x00100010, b"UN"),
    "sequence": (0x00081140, b"SQ"),
}


def _deflated(data, end=zlib.Z_FULL_FLUSH):
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return deflater.compress(data) + deflater.flush(end)


def _body(elements):
    file = DicomBytesIO()
    file.is_little_endian, file.is_implicit_VR = True, False
    write_dataset(file, Dataset(dict(elements)))
    return file.getvalue()


def bomb(image, place, megabytes):
    """A copy of the image that is no part of its cine, with one element of that size."""
    image = another(image, SeriesInstanceUID=uid.generate_uid(), SeriesNumber=99)
    image.ImagePositionPatient, image.CardiacNumberOfImages = [500, 500, 500], None
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    tag, vr = PLACES[place]
    length, filling, end = megabytes * MB, bytes(MB), b""
    if vr == b"SQ":
        length, filling, end = 0xFFFFFFFF, EMPTY_ITEM * (MB // len(EMPTY_ITEM)), SEQUENCE_END
    start = struct.pack("<HH2sxxL", tag >> 16, tag & 0xFFFF, vr, length)
    meta = io.BytesIO()
    write_file_meta_info(meta, image.file_meta)
    return b"".join(
        (
            bytes(128) + b"DICM" + meta.getvalue(),
            _deflated(_body(pair for pair in image.items() if pair[0] < tag) + start),
            _deflated(filling) * megabytes,
            _deflated(end + _body(pair for pair in image.items() if pair[0] > tag), zlib.Z_FINISH),
        )
    )
