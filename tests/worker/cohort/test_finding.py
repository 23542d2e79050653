"""Which files make which study."""

import os
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.support import stand_ins
from tests.support.studies import SUBJECT, Scan, assemble
from worker.cohort.finding import find


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(folder, files, stem="i"):
    paths = [Path(folder, f"{stem}{number:03}") for number in range(len(files))]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    return paths


def put_nifti(name, *phases):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 3, *phases), np.uint8), np.eye(4)), name)


def cohort(*paths, out="out"):
    return find([*map(Path, paths)], Path(out), 2, lambda _: None)


def studies(*paths, **options):
    return {str(member.folder): member.files() for member in cohort(*paths, **options).members}


@pytest.fixture(scope="module")
def one(tiny_phantom):
    return tiny_phantom.copy().files()


@pytest.fixture(scope="module")
def other(tiny_phantom):
    return tiny_phantom.copy().as_study(PatientID="OTHER").files()


def test_studies_are_found_at_any_depth_and_in_any_form(one, other):
    first = put("lab/p1/dicom/base", one[:24]) + put("lab/p1/dicom/rest", one[24:])
    second = put("lab/site/p2", other)
    put("lab/site/p2", [b"a note"], "readme")
    put("lab/.snapshot/p1", one[:2])
    put("lab/papers", [b"%PDF"])
    put_nifti("lab/site/p3/p3_4d.nii.gz", 2)
    for name in ("p4.nii", "p4_gt.nii", "p5.nii"):
        put_nifti(f"lab/flat/{name}", 2)
    put_nifti("lab/flat/still.nii")
    Path("lab/site/loop").symlink_to("..")
    assert studies("lab") == {
        "lab/p1/dicom": first,
        "lab/site/p2": second,
        "lab/site/p3": [Path("lab/site/p3/p3_4d.nii.gz")],
        "lab/flat/p4.nii": [Path("lab/flat/p4.nii")],
        "lab/flat/p5.nii": [Path("lab/flat/p5.nii")],
    }
    assert cohort("lab").empty == [Path("lab/papers")]


def test_a_study_keeps_its_own_name_when_others_or_links_to_it_are_added():
    for name in ("lab/north/p1/p1_4d.nii", "lab/south/p2/p2_4d.nii"):
        put_nifti(name, 2)
    assert list(studies("lab")) == ["lab/north/p1", "lab/south/p2"]
    put_nifti("lab/north/p3/p3_4d.nii", 2)
    Path("lab/latest").symlink_to("north/p3")
    put_nifti("elsewhere/p4_4d.nii", 2)
    Path("lab/p4").symlink_to("../elsewhere")
    assert list(studies("lab")) == ["lab/north/p1", "lab/north/p3", "lab/p4", "lab/south/p2"]


def test_what_may_hold_a_study_gets_a_row_or_is_named(one):
    put("lab/p1", one)
    for name in ("p1/converted.nii", "flat/a_4d.nii", "flat/b.nii", "c/c_4d.nii", "c/crop.nii"):
        put_nifti(f"lab/{name}", 2)
    for name in ("c/Info.cfg", "p2.ZIP"):
        Path("lab", name).touch()
    Path("lab/p3").symlink_to("unmounted")
    assert list(studies("lab")) == ["lab/c", "lab/flat/a_4d.nii", "lab/flat/b.nii", "lab/p1"]
    named = {str(path.relative_to("lab")) for path in cohort("lab").passed_over}
    assert named == {"p1/converted.nii", "c/crop.nii", "p2.ZIP", "p3"}


def test_studies_in_one_folder_are_parted_by_their_headers(one, other):
    files = [put("dump", one, "a"), put("dump", other, "b")]
    found = cohort("dump").members
    assert sorted(member.files() for member in found) == files
    assert all(m.folder == Path(f"dump/study-{m.identity.study_uid}") for m in found)


def test_separate_paths_never_merge_and_get_folders_of_their_own(one):
    base, rest = put("lab/a/dicom", one[:24]), put("lab/b/dicom", one[24:])
    assert studies("lab/a/dicom", "lab/b/dicom", "lab/a/dicom") == {
        "a/dicom": base,
        "b/dicom": rest,
    }
    put("results.csv", one[:1])
    assert list(studies("results.csv")) == ["results.csv-2"]


@pytest.mark.parametrize(
    "differing",
    [
        {"PatientID": "B"},
        {"PatientSex": "F"},
        {"PatientWeight": 99},
        {"StudyTime": "2359"},
        {"FrameOfReferenceUID": "1.2", "PixelSpacing": [2, 2]},
        {},
    ],
)
def test_patients_that_an_anonymiser_gave_one_uid_stay_apart(tiny_phantom, differing):
    usual = {"PatientSex": "M", "StudyTime": "0800"}
    first = put("lab/a", tiny_phantom.copy().update(**usual).files())
    number = 2 if differing else 1
    second = put("lab/b", tiny_phantom.copy().as_series(number, **differing).files())
    assert studies("lab") == {"lab/a": first, "lab/b": second}


def test_patients_whose_every_uid_is_the_same_are_told_apart_by_their_images(tiny_phantom):
    def patient(seed):
        scan, same = (
            tiny_phantom.copy(),
            Scan.of_exam(replace(stand_ins.TINY, seed=seed).exam(SUBJECT)),
        )
        for image, other in zip(scan.images, same.images, strict=True):
            image.PixelData = other.PixelData
        return scan.files()

    names = "lab/north/a", "lab/north/b", "lab/south/c"
    expected = {name: put(name, patient(seed)) for seed, name in enumerate(names, 1)}
    assert studies("lab") == expected


@pytest.mark.parametrize("own_series", [False, True])
def test_two_halves_of_a_stack_are_one_study_though_each_could_be_read(own_series):
    scan = Scan.of_exam(replace(stand_ins.TINY, slices=12, slice_spacing_mm=8).exam(SUBJECT))
    base, apex = scan.copy(slice(6)), scan.copy(slice(6, None)).update(FrameOfReferenceUID="1.2")
    if own_series:
        apex.as_series(2)
    files = put("exam/1", base.files()) + put("exam/2", apex.files())
    assert all(assemble(Path("exam", half)) for half in "12")
    assert studies("exam") == {"exam": files}


def test_a_repeated_stack_a_copy_and_a_stray_image_make_no_second_study(tiny_phantom, one):
    files = put("exam/1", one) + put("exam/2", tiny_phantom.copy().as_series(2).files())
    files += put("exam/copy", one)
    files += put("exam/stray", stand_ins.localiser(tiny_phantom.copy().as_study()))
    assert studies("exam") == {"exam": files}


def test_a_folder_with_nothing_usable_is_a_study_so_that_it_gets_its_refusal(tiny_phantom, one):
    put("lab/whole", one)
    put_nifti("lab/also.nii", 2)
    cut = put("lab/cut", [one[0][:200]])
    captures = put("lab/captures", stand_ins.capture(tiny_phantom.copy().as_study()))
    Path("empty").mkdir()
    found = studies("lab", "empty")
    assert (found["lab/cut"], found["lab/captures"], found["empty"]) == (cut, captures, [])


@pytest.mark.parametrize("out", ["exam", "exam/results"])
def test_results_inside_the_input_are_not_input(one, other, out):
    files = put("exam", one)
    put(f"{out}/exam", other)
    assert studies("exam", out=out) == {"exam": files}


def test_a_pattern_that_takes_in_the_results_adds_no_row(one):
    files = put("lab/p1", one)
    put("lab/results", [b"path"], "results.csv")
    assert studies("lab/p1", "lab/results", out="lab/results") == {"p1": files}


def test_a_folder_that_cannot_be_read_is_a_failure_and_not_passed_over(one, monkeypatch):
    put("lab/open", one)
    put_nifti("lab/also.nii", 2)
    Path("lab/closed").mkdir()
    scandir = os.scandir

    def guarded(path):
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    errors = {member.path.name: member.error for member in cohort("lab").members}
    assert errors == {
        "also.nii": None,
        "open": None,
        "closed": "[Errno 13] Permission denied: 'lab/closed'",
    }
