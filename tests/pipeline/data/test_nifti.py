"""NIfTI files as converters really write them."""

import nibabel
import numpy as np
import pytest

from pipeline.data.nifti import find_cine, find_info, read_nifti, write_labels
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


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1), (0, 1, 2)])
def test_slices_may_lie_along_any_axis_and_labels_go_back_the_same_way(order, tmp_path):
    voxels = VOXELS.transpose(*order, 3)
    exam = read_nifti(saved(tmp_path / "cine.nii", voxels, AFFINE[:, [*order, 3]]), None)
    assert np.array_equal(exam.short_axis.pixels, VOXELS.T)
    assert (exam.short_axis.spacing_mm, exam.short_axis.slice_spacing_mm) == ((1.25, 1.5), 10)
    write_labels((exam.short_axis.pixels % 4).astype(np.uint8), exam, tmp_path / "labels.nii")
    labels = nibabel.load(tmp_path / "labels.nii")
    assert np.array_equal(labels.get_fdata(), voxels % 4)
    assert np.array_equal(labels.affine, exam.image.affine)


@pytest.mark.parametrize(
    ("ed", "es", "others"),
    [
        ("p1_frame09.nii.gz", "p1_frame02.nii.gz", ["p1_frame09_gt.nii.gz", "p1_frame05.nii.gz"]),
        ("001_SA_ED.nii", "001_SA_ES.nii", ["001_SA_ES_gt.nii"]),
    ],
)
def test_a_pair_of_volumes_is_a_cine_of_two_phases(ed, es, others, tmp_path):
    for name, phase in ((ed, 0), (es, 1), *((other, 0) for other in others)):
        saved(tmp_path / name, VOXELS[..., phase])
    (tmp_path / "info.cfg").write_text("ed: 9\nEs: 2\nHEIGHT: 180\nweight: 80\n")
    exam = read_nifti(find_cine(tmp_path), find_info(tmp_path))
    assert np.array_equal(exam.short_axis.pixels, VOXELS.T)
    assert exam.subject.body_surface_m2 == 2


@pytest.mark.parametrize(
    ("es", "rows", "code"), [("b_ES.nii", 30, "mixed_studies"), ("a_ES.nii", 20, "bad_geometry")]
)
def test_volumes_that_are_no_pair_are_refused(es, rows, code, tmp_path):
    saved(tmp_path / "a_ED.nii", VOXELS[..., 0])
    saved(tmp_path / es, VOXELS[:, :rows, :, 1])
    with pytest.raises(Refusal, match=code):
        read_nifti(find_cine(tmp_path), None)


def test_a_pair_whose_slices_run_opposite_ways_is_refused(tmp_path):
    for name, slice_mm in (("ED.nii", 10), ("ES.nii", -10)):
        image = nibabel.Nifti1Image(np.ones((30, 30, 6), np.int16), np.diag([2, 2, slice_mm, 1]))
        nibabel.save(image, tmp_path / name)
    with pytest.raises(Refusal, match="bad_geometry"):
        read_nifti(tmp_path, None)
