"""Every accepted form gives the clean study's cine, from a folder and through the listener."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.fileset import FileSet

from db.queue.studies import instance_hashes
from dicom_io.exam import read_exam
from dicom_io.selection.fingerprint import of_exam
from pipeline.analyse import analyse
from tests.support import forms
from tests.support.pacs import through_listener
from tests.support.studies import Scan, assemble
from worker.ingest.folders import files_under


@pytest.fixture(scope="module", params=["phantom", "real"])
def clean(request, phantom_scan, tmp_path_factory):
    scan = phantom_scan
    if request.param == "real":
        scan = Scan.of_folder(request.getfixturevalue("data") / "dicom" / "ge-SCD0000301")
    return scan, assemble(scan.copy().write(tmp_path_factory.mktemp("clean")))


@pytest.fixture(scope="module")
def clean_values(clean, models):
    return analyse(clean[1], models).result.values


def assert_same(cine, expected):
    assert np.array_equal(cine.pixels, expected.pixels)
    assert cine.spacing_mm == pytest.approx(expected.spacing_mm, abs=1e-5)
    assert cine.slice_positions_mm == pytest.approx(expected.slice_positions_mm, abs=0.002)
    assert cine.orientation == pytest.approx(expected.orientation, abs=1e-4)


def as_received(bench, scan, folder):
    """The transport depends only on class and syntax, so plain MR may go straight to the intake."""
    kinds = {(i.SOPClassUID, i.file_meta.TransferSyntaxUID) for i in (*scan.images, *scan.extra)}
    if kinds != {(uid.MRImageStorage, uid.ExplicitVRLittleEndian)}:
        return through_listener(bench, folder)
    bench.receive(path.read_bytes() for path in files_under(folder))
    with bench.read() as session:
        return list(map(bench.site.store.path, instance_hashes(session, 1)))


@pytest.fixture
def read_form(clean, phantom_scan, request, tmp_path):
    """The phantom's files go through the listener too, and must give the same exam there."""

    def read(form):
        form(scan := clean[0].copy())
        exam = assemble(folder := scan.write(tmp_path / "study"))
        if clean[0] is phantom_scan:
            received = as_received(request.getfixturevalue("bench"), scan, folder)
            assert of_exam(assemble(received)) == of_exam(exam)
        return exam

    return read


@pytest.mark.parametrize("form", forms.IDENTICAL)
def test_form_gives_the_same_cine(form, clean, read_form):
    assert_same(read_form(forms.IDENTICAL[form]).short_axis, clean[1].short_axis)


@pytest.mark.parametrize("form", forms.CLOSE)
def test_form_gives_the_same_volumes(form, read_form, clean_values, models):
    values = analyse(read_form(forms.CLOSE[form]), models).result.values
    assert values["lv_edv_ml"] == pytest.approx(clean_values["lv_edv_ml"], rel=0.03)
    assert values["lv_ef_percent"] == pytest.approx(clean_values["lv_ef_percent"], abs=2)


@given(
    turns=st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=5, max_size=5),
    order=st.randoms(use_true_random=True),
)
def test_any_order_and_orientation_gives_the_same_cine(
    turns, order, phantom_scan, cine, tmp_path_factory
):
    scan = phantom_scan.copy(slice(5))
    for loop, turn in zip(scan.slices, turns, strict=True):
        for image in loop:
            forms.turn(image, *turn)
            image.InstanceNumber = order.randrange(1000)
    files = files_under(scan.write(tmp_path_factory.mktemp("turned")))
    order.shuffle(files)
    assert np.array_equal(assemble(files).short_axis.pixels, cine.pixels[:, :5])


def test_other_files_in_the_folder_are_ignored(scan, cine, tmp_path):
    folder = scan.write(tmp_path / "cd" / "DICOM" / "0001")
    (tmp_path / "cd" / "README.TXT").write_text("Start the viewer.")
    (tmp_path / "cd" / "viewer.exe").write_bytes(b"MZ" + bytes(500))
    (folder / "empty").touch()
    index = FileSet()
    index.write(tmp_path / "cd")
    assert (tmp_path / "cd" / "DICOMDIR").exists()
    assert np.array_equal(assemble(tmp_path / "cd").short_axis.pixels, cine.pixels)


def test_files_with_no_preamble_and_no_uids_are_read(scan, cine, tmp_path):
    scan.update(SOPInstanceUID=None, SeriesInstanceUID=None, StudyInstanceUID=None, PatientID=None)
    for number, image in enumerate(scan.images):
        del image.file_meta
        image.preamble = None
        image.save_as(tmp_path / str(number), implicit_vr=True)
    assert np.array_equal(assemble(tmp_path).short_axis.pixels, cine.pixels)


def test_a_truncated_copy_does_no_harm_beside_a_whole_one(scan, cine, tmp_path):
    scan.extra += [scan.files()[30][:-999], scan.files()[31][:700]]
    assert np.array_equal(assemble(scan.write(tmp_path)).short_axis.pixels, cine.pixels)


def test_each_series_has_its_reason(scan, tmp_path):
    forms.among_other_series(scan)
    reading = read_exam(files_under(scan.write(tmp_path)))
    assert [(note.used, note.reason) for note in reading.series] == [
        (False, "a localiser"),
        (False, "inversion recovery"),
        (False, "a parameter map"),
        (False, "not a cine by its timing"),
        (False, "not a magnitude image"),
        (False, "phase contrast"),
        (False, "tagging"),
        (False, "not an MR image"),
        (False, "a result of cinebeat"),
        (False, "a cine, but not part of a short-axis stack"),
        (True, "the short-axis cine"),
    ]


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        (forms.a_slice_acquired_again, "acquired_again"),
        (forms.the_stack_acquired_again, "acquired_again"),
        (lambda scan: forms.faster(Scan(scan.slices[3:5]), 0.7), "heart_rate_varies"),
        (
            lambda scan: (
                forms.faster(Scan(scan.slices[3:5]), 0.7),
                forms.a_series_for_each_slice(scan),
            ),
            "heart_rate_varies",
        ),
        (lambda scan: scan.update(SeriesDescription="SAX dobutamine 20"), "maybe_not_at_rest"),
        (lambda scan: scan.update(SOPInstanceUID="1.2.3"), "reused_uid"),
        (
            lambda scan: scan.extra.extend(forms.duplicate(scan).update(PatientName="NEW").images),
            "identity_changed",
        ),
    ],
)
def test_what_the_reader_should_know_is_flagged(change, flag, scan, cine, tmp_path):
    change(scan)
    found = assemble(scan.write(tmp_path))
    assert [f.code for f in found.flags] == [flag]
    assert np.array_equal(found.short_axis.pixels, cine.pixels)


@pytest.mark.parametrize(
    ("size", "weight", "surface"),
    [
        (1.8, 80, 2.0),
        (180, 80, 2.0),
        (0.018, 80, None),
        (5.9, 80, None),
        (71, 80, None),
        (1.8, 8, None),
        (1.8, 800, None),
        (80, 180, None),
        (0, 80, None),
        (1.8, None, None),
    ],
)
def test_body_surface_is_right_or_unknown(size, weight, surface, phantom_scan, tmp_path):
    scan = phantom_scan.copy(slice(5)).update(PatientSize=size, PatientWeight=weight)
    assert assemble(scan.write(tmp_path)).subject.body_surface_m2 == pytest.approx(surface)


@pytest.mark.parametrize(
    ("values", "age"),
    [
        ({"PatientAge": "017Y"}, 17),
        ({"PatientAge": "018M"}, 1.5),
        ({"PatientBirthDate": "20080602", "StudyDate": "20260601"}, 17),
        ({"PatientBirthDate": "20080601", "StudyDate": "20260601"}, 18),
        ({"PatientBirthDate": "20030601", "StudyDate": "", "SeriesDate": "20120701"}, 9),
        ({"PatientAge": "000Y", "PatientBirthDate": "20260601", "StudyDate": "20260601"}, None),
    ],
)
def test_age_comes_from_the_header_or_the_dates(values, age, phantom_scan, tmp_path):
    scan = phantom_scan.copy(slice(5)).update(**values)
    assert assemble(scan.write(tmp_path)).subject.age_years == age


def test_the_siemens_stack_is_found_among_long_axis_cines(data):
    cine = assemble(data / "dicom" / "siemens-xa50").short_axis
    assert cine.pixels.shape[:2] == (25, 6)
    assert cine.slice_spacing_mm == pytest.approx(17.7, abs=0.01)


def test_the_siemens_long_axis_cines_cross_the_stack_where_their_images_agree(data):
    exam = assemble(data / "dicom" / "siemens-xa50")
    stack = exam.short_axis
    assert [len(view.pixels) for view in exam.long_axis] == [25] * 5
    for view in exam.long_axis:
        points = view.origin_mm + np.indices(view.pixels.shape[1:]).reshape(2, -1).T @ view.steps_mm
        depth_mm, *in_plane_mm = ((points - stack.origin_mm) @ stack.orientation.T).T
        pixels = (np.transpose(in_plane_mm) / stack.spacing_mm).round().astype(int)
        inside = ((pixels >= 0) & (pixels < stack.pixels.shape[2:])).all(1)
        likeness = np.zeros(3)
        for index, position_mm in enumerate(stack.slice_positions_mm):
            for place, error_mm in enumerate((-10, 0, 10)):
                line = inside & (abs(depth_mm - position_mm - error_mm) < 1)
                both = view.pixels[0].ravel()[line], stack.pixels[0, index, *pixels[line].T]
                likeness[place] += np.corrcoef(both)[0, 1]
        assert likeness.argmax() == 1
