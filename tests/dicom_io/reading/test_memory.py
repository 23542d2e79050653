"""What a file may cost, and whose fault it is when it cannot be read."""

import io
import os
import random
import resource
import signal
import tracemalloc
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, get_frame

from dicom_io.reading import decompression
from dicom_io.reading.files import read_start
from dicom_io.reading.frames import read_frames
from dicom_io.reading.pixels import decode
from dicom_io.reading.streams import Inflating, Metered
from pipeline.types import Refusal
from tests.support import forms
from tests.support.bombs import bomb
from tests.support.studies import encoded


@pytest.fixture
def image(phantom_scan):
    return phantom_scan.copy(slice(1)).images[0]


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / uid.generate_uid()
        path.write_bytes(content if isinstance(content, bytes) else encoded(content))
        return path

    return write


@contextmanager
def within_megabytes(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit * 1e6
    finally:
        tracemalloc.stop()


def test_inflating_in_pieces_reads_like_the_whole():
    rng = random.Random(0)
    whole = b"".join(rng.randbytes(rng.randrange(40)) * rng.randrange(900) for _ in range(200))
    deflated = zlib.compress(whole, wbits=-zlib.MAX_WBITS)
    ours, plain = Inflating(io.BytesIO(deflated + b"\0")), io.BytesIO(whole)
    for _ in range(300):
        place = max(rng.choice([rng.randrange(len(whole) + 9), plain.tell() - 12]), 0)
        size = rng.choice([0, 8, 70_000, 300_000])
        assert ours.seek(place) == plain.seek(place)
        assert (ours.read(size), ours.tell()) == (plain.read(size), plain.tell())


@pytest.mark.parametrize("place", ["pixels", "private value", "name"])
def test_a_bomb_is_never_held(place, image, written):
    path = written(bomb(image, place, 100))
    with within_megabytes(5):
        assert read_start(path).text("StudyInstanceUID") == image.StudyInstanceUID
        assert decode(read_frames([path]).frames)[1].tolist() == [place != "pixels"]


def test_endless_items_are_refused(image, written):
    path = written(bomb(image, "sequence", 100))
    with within_megabytes(30), pytest.raises(ValueError, match="header is larger"):
        read_start(path)


def test_a_file_past_the_limit_is_refused_from_its_length(image, written):
    path = written(bomb(image, "pixels", 1100)[:5000])
    with pytest.raises(Refusal, match=r"too_large.*inflates to over 1 GiB"):
        read_frames([path])
    assert len(read_frames([path, written(image)]).frames) == 1


def test_frames_keep_neither_pixels_nor_private_values(image, written):
    block = image.private_block(0x0019, "A VENDOR", create=True)
    for offset in range(50):
        block.add_new(offset, "OB", bytes(1000))
    paths = [written(image)] * 100
    read_frames(paths[:1])
    with within_megabytes(1.5):
        assert all(decode([frame])[1].all() for frame in read_frames(paths).frames)


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("undefined", [False, True])
def test_functional_groups_are_read_in_each_encoding(implicit, undefined, phantom_scan, written):
    images = phantom_scan.copy(slice(1)).images
    whole = forms.enhanced(images)
    for element in whole.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined
            for item in element.value:
                item.is_undefined_length_sequence_item = undefined
    syntax = uid.ImplicitVRLittleEndian if implicit else uid.DeflatedExplicitVRLittleEndian
    whole.file_meta.TransferSyntaxUID = syntax
    frames = read_frames([written(whole)]).frames[::-1]
    assert [frame.trigger_ms for frame in frames] == [each.TriggerTime for each in images[::-1]]
    assert np.array_equal(decode(frames)[0], [each.pixel_array for each in images[::-1]])


def test_each_frame_of_a_compressed_object_is_found(phantom_scan, written):
    whole = forms.enhanced(phantom_scan.copy(slice(1)).images)
    expected = whole.pixel_array
    whole.compress(uid.JPEGLSLossless, encapsulate_ext=True)
    assert np.array_equal(decode(read_frames([written(whole)]).frames[::-2])[0], expected[::-2])


def test_a_header_may_be_long_and_go_on_after_the_pixels(image, written):
    reference = Dataset()
    reference.ReferencedSOPInstanceUID = uid.generate_uid()
    image.ReferencedImageSequence = [reference] * 600
    image["ReferencedImageSequence"].is_undefined_length = True
    del image.PatientID
    (frame,) = read_frames([written(encoded(image) + b"\x10\0\x20\0LO\2\0P1" + bytes(999))]).frames
    assert frame.instance.identity.patient_id == "P1"
    assert np.array_equal(decode([frame])[0][0], image.pixel_array)


def test_what_says_that_it_is_no_cine_is_not_read_further(image, written):
    image.ImageType = ["ORIGINAL", "PRIMARY", "PERFUSION"]
    file = encoded(image)
    contents = read_frames([written(file[: file.index(b"\x28\x00\x10\x00US")])])
    ((series, reason),) = contents.passed_over.items()
    assert (series.uid, reason, contents.damaged) == (image.SeriesInstanceUID, "perfusion", [])


def test_want_of_memory_within_a_sequence_is_not_damage(image, written, monkeypatch):
    path, read = written(bomb(image, "sequence", 1)), Metered.read

    def failing(self, size):
        data = read(self, size)
        if data.startswith(b"\xfe\xff\x00\xe0") and size == 8:
            raise MemoryError
        return data

    monkeypatch.setattr(Metered, "read", failing)
    for reader in (read_start, lambda path: read_frames([path])):
        with pytest.raises(MemoryError):
            reader(path)


def helper_pid():
    return decompression._helpers[os.getpid()]._process.pid


def test_the_decoder_is_no_fork_and_outlives_bad_frames(image, written, monkeypatch):
    monkeypatch.delattr(os, "fork")
    expected = image.pixel_array
    image.compress(uid.JPEGLSLossless)
    good, stream = written(image), get_frame(image.PixelData, 0)
    size = stream.index(b"\xff\xf7") + 5
    image.PixelData = encapsulate([stream[:size] + b"\x7f\xff\x7f\xff" + stream[size + 4 :]])
    frames = read_frames([written(image), good]).frames
    images, readable = decode(frames)
    assert (readable.tolist(), np.array_equal(images[1], expected)) == ([False, True], True)
    assert b"dicom_io.reading.decompression" in Path(f"/proc/{helper_pid()}/cmdline").read_bytes()
    os.kill(helper_pid(), signal.SIGKILL)
    os.waitid(os.P_PID, helper_pid(), os.WEXITED | os.WNOWAIT)
    assert decode(frames[1:])[1].all()


def test_a_decoder_without_memory_blames_no_frame(image, written):
    image.compress(uid.JPEGLSLossless)
    frames = read_frames([written(image)]).frames
    assert decode(frames)[1].all()
    resource.prlimit(helper_pid(), resource.RLIMIT_DATA, (decompression.FRAME_BYTES,) * 2)
    with pytest.raises(OSError, match="out of memory"):
        decode(frames)
