"""Decodes frames to real-world values. Of a file, only the frames that are asked for are read."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom.encaps import get_frame
from pydicom.pixels import get_decoder

from dicom_io.reading.decompression import decompress
from dicom_io.reading.frames import Frame
from dicom_io.reading.header import DAMAGED, raise_if_failure
from dicom_io.reading.streams import BYTES_PER_READ, MAX_READS, Inflating, Metered
from dicom_io.tolerance import tolerant

BITS = (8, 16, 32)
FRAGMENT_READS = 20
LAYOUT = {
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
}


def _options(frame: Frame) -> dict[str, Any]:
    """Colour images never get this far, so two attributes that anonymisers drop are known."""
    layout = {name: int(frame.header.text(keyword)) for name, keyword in LAYOUT.items()}
    if layout["bits_allocated"] not in BITS:
        raise ValueError("no MR image has so many bits")
    return layout | {
        "rows": frame.plane.shape[0],
        "columns": frame.plane.shape[1],
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_keyword": "PixelData",
        "pixel_vr": frame.pixel_data.vr or "OW",
    }


def _stored_values(frame: Frame, file: BinaryIO | Inflating) -> NDArray[np.integer]:
    where, syntax, options = frame.pixel_data, frame.instance.syntax, _options(frame)
    count, index = int(frame.header.number("NumberOfFrames") or 1), (frame.number or 1) - 1
    if frame.number is None and count != 1:
        raise ValueError("a single image says that it has several frames")
    decoder, size = get_decoder(syntax), options["rows"] * options["columns"]
    size *= options["bits_allocated"] // 8
    if decoder.is_encapsulated:
        file.seek(where.offset)
        # With no offset table, pydicom looks at every fragment, and may read every frame.
        fragments: Any = Metered(
            file, MAX_READS + count * (size // BYTES_PER_READ + FRAGMENT_READS)
        )
        return decompress(get_frame(fragments, index, number_of_frames=count), syntax, options)
    if where.length // size != count:
        raise ValueError("the pixels do not match the frames")
    file.seek(where.offset + index * size)
    return decoder.as_array(file.read(size), **options)[0]


def _decode_into(frame: Frame, file: BinaryIO | Inflating, out: NDArray[np.float32]) -> bool:
    try:
        stored = _stored_values(frame, file).reshape(out.shape)
    except DAMAGED as error:
        raise_if_failure(error)
        return False
    slope = frame.header.number("RescaleSlope") or 1
    intercept = frame.header.number("RescaleIntercept") or 0
    out[:] = stored if (slope, intercept) == (1, 0) else stored * slope + intercept
    if frame.header.text("PhotometricInterpretation") == "MONOCHROME1":
        out[:] = out.max() - out
    return True


@tolerant()
def decode(frames: Sequence[Frame]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The frames, which share one size, and whether each could be decoded."""
    images = np.empty((len(frames), *frames[0].plane.shape), np.float32)
    good = np.zeros(len(frames), np.bool_)
    # In the order of their bytes, because a deflated file can only be read forward.
    order = sorted((str(f.instance.path), f.number or 0, index) for index, f in enumerate(frames))
    for _, of_one_file in groupby(order, key=lambda place: place[0]):
        indices = [index for *_, index in of_one_file]
        first = frames[indices[0]]
        with first.instance.path.open("rb") as file:
            source: BinaryIO | Inflating = file
            if (start := first.pixel_data.inflates_from) is not None:
                file.seek(start)
                source = Inflating(file)
            for index in indices:
                good[index] = _decode_into(frames[index], source, images[index])
    return images, good
