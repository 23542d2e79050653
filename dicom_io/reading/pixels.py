"""Decodes frames to real-world values."""

import errno
import mmap
import os
import resource
import signal
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import pixel_array

from dicom_io.reading.frames import Frame
from dicom_io.reading.header import DAMAGED, raise_if_failure
from dicom_io.tolerance import tolerant

PLUGINS: dict[str, str] = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "gdcm"),
    uid.RLELossless: "pydicom",
}
DECODER_SECONDS = 20


def _plugin(frame: Frame) -> str:
    return PLUGINS.get(frame.instance.syntax, "")


def _stored_values(frame: Frame) -> NDArray[np.integer]:
    """Colour images never get this far, so two attributes that anonymisers drop are known."""
    return pixel_array(
        frame.instance.dataset,
        index=None if frame.number is None else frame.number - 1,
        decoding_plugin=_plugin(frame),
        samples_per_pixel=1,
        photometric_interpretation="MONOCHROME2",
    )


def _decode_into(frame: Frame, out: NDArray[np.float32]) -> bool:
    try:
        stored = _stored_values(frame)
    except DAMAGED as error:
        raise_if_failure(error)
        return False
    if stored.shape != out.shape:
        return False
    out[:] = stored
    slope = frame.header.number("RescaleSlope") or 1
    intercept = frame.header.number("RescaleIntercept") or 0
    if (slope, intercept) != (1, 0):
        out[:] = stored * slope + intercept
    if frame.header.text("PhotometricInterpretation") == "MONOCHROME1":
        out[:] = out.max() - out
    return True


def _wait_for(child: int) -> None:
    """A codec's crash blames its frame. The kernel kills for want of memory, which does not."""
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (os.EX_OSERR, -signal.SIGKILL):
        raise OSError(errno.EIO, "the decoder ran out of memory, or could not read a file")


def _decode_apart(
    frames: Sequence[Frame], shape: tuple[int, ...]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """In a child process, because a damaged stream can make a C codec abort or spin."""
    size = int(np.prod(shape))
    shared = mmap.mmap(-1, 4 * size + 2 * len(frames))
    images = np.frombuffer(shared, np.float32, size).reshape(shape)
    tried, good = np.frombuffer(shared, np.bool_, offset=4 * size).reshape(2, -1)
    while not tried.all():
        first = int(tried.argmin())
        tried[first] = True
        if child := os.fork():
            _wait_for(child)
            continue
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold patient data
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            for index in range(first, len(frames)):
                tried[index] = True
                signal.alarm(DECODER_SECONDS)
                good[index] = _decode_into(frames[index], images[index])
        except OSError, MemoryError:
            os._exit(os.EX_OSERR)
        finally:
            os._exit(0)
    return images, good


@tolerant()
def decode(frames: Sequence[Frame]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The frames, which share one size, and whether each could be decoded."""
    shape = (len(frames), *frames[0].plane.shape)
    if any(_plugin(frame) not in ("", "pydicom") for frame in frames):
        return _decode_apart(frames, shape)
    images = np.empty(shape, np.float32)
    return images, np.array([_decode_into(*pair) for pair in zip(frames, images, strict=True)])
