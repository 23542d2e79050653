"""What stored pixels mean, and when they cannot be read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from dicom_io.reading.frames import read_frames
from dicom_io.reading.pixels import decode
from tests.support.studies import encoded, set_pixels


@given(
    kind=st.sampled_from([np.uint16, np.int16]),
    bits=st.integers(8, 16),
    side=st.sampled_from([5, 64]),
    syntax=st.sampled_from(
        [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
    ),
)
def test_unused_bits_and_signs_are_read_as_the_standard_says(
    phantom_scan, tmp_path, kind, bits, side, syntax
):
    image = phantom_scan.copy(slice(1)).images[0]
    noise = np.random.default_rng(bits).integers(0, 1 << 16, (side, side + 2), np.uint16)
    set_pixels(image, noise.view(kind))
    image.BitsStored, image.HighBit, image.file_meta.TransferSyntaxUID = bits, bits - 1, syntax
    (tmp_path / "image").write_bytes(encoded(image))
    images, good = decode(read_frames([tmp_path / "image"]).frames)
    assert good.all()
    assert np.array_equal(images[0], noise.view(kind) << (16 - bits) >> (16 - bits))


@pytest.mark.parametrize("missing_bytes", [1, 2, 5000])
def test_a_frame_that_is_cut_short_is_not_read(scan, tmp_path, missing_bytes):
    (tmp_path / "image").write_bytes(encoded(scan.images[0])[:-missing_bytes])
    assert not decode(read_frames([tmp_path / "image"]).frames)[1].any()
