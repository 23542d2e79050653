"""NIfTI files as converters really write them."""

import nibabel
import numpy as np
import pytest

from pipeline.data.nifti import read_nifti
from pipeline.types import Refusal

VOXELS = np.random.default_rng(0).integers(0, 900, (40, 30, 6, 2), np.int16)
AFFINE = np.diag([1.5, 1.25, 10, 1])


def saved(path, voxels=VOXELS, affine=AFFINE, zooms=None):
    image = nibabel.Nifti1Image(voxels, affine)
    if zooms:
        image.header.set_zooms(zooms)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("name", ["cine.nii", "cine.nii.gz"])
@pytest.mark.parametrize("voxels", [VOXELS, VOXELS[..., None], VOXELS[:, :, :, None]])
def test_axes_of_length_one_are_passed_over(voxels, name, tmp_path):
    cine = read_nifti(saved(tmp_path / name, voxels), None).short_axis
    assert np.array_equal(cine.pixels, VOXELS.T)
    assert (cine.spacing_mm, cine.slice_spacing_mm) == ((1.25, 1.5), 10)


def test_an_affine_of_unit_scale_gives_way_to_the_zooms(tmp_path):
    path = saved(tmp_path / "cine.nii", affine=np.eye(4), zooms=(1.5, 1.25, 10, 1))
    assert read_nifti(path, None).short_axis.spacing_mm == (1.25, 1.5)


def test_zooms_that_were_never_set_are_refused(tmp_path):
    with pytest.raises(Refusal, match="bad_geometry"):
        read_nifti(saved(tmp_path / "cine.nii", zooms=(1, 1, 10, 1)), None)


def test_a_wrong_checksum_is_refused(tmp_path):
    data = bytearray(saved(tmp_path / "cine.nii.gz").read_bytes())
    data[-6] ^= 1
    (tmp_path / "cine.nii.gz").write_bytes(data)
    with pytest.raises(Refusal, match="unreadable_image"):
        read_nifti(tmp_path / "cine.nii.gz", None)


@pytest.mark.parametrize("dtype", [np.complex64, [("R", "u1"), ("G", "u1"), ("B", "u1")]])
def test_what_is_no_magnitude_image_is_refused(dtype, tmp_path):
    with pytest.raises(Refusal, match="magnitude"):
        read_nifti(saved(tmp_path / "cine.nii", np.zeros(VOXELS.shape, dtype)), None)
