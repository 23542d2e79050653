"""What cannot be measured is refused, by its cause."""

import numpy as np
import pytest
from pydicom import uid

from dicom_io.exam import read_exam
from pipeline.types import Refusal, check_size
from tests.support import forms
from tests.support.acquisitions import another
from tests.support.studies import Scan, assemble, encoded
from worker.ingest.folders import files_under


def keep_phases(scan, phases, **values):
    scan.slices = [[loop[phase] for phase in phases if phase < len(loop)] for loop in scan.slices]
    scan.update(**values)


def replace_file(scan, damage, slice_index=4):
    scan.extra.append(damage(encoded(scan.slices[slice_index].pop(3))))


def long_axis_only(scan):
    for index, loop in enumerate(scan.slices):
        Scan([loop]).update(
            ImageOrientationPatient=forms.decimals([0.75, -0.66, 0, 0, 0, -1]),
            ImagePositionPatient=forms.decimals([6.6 * index, 7.5 * index, 0]),
        )


def perfusion(scan):
    for loop in scan.slices:
        for beat, image in enumerate(loop):
            image.TriggerTime = 900 * beat


def half_a_cycle(scan):
    for image in scan.images:
        image.TriggerTime = round(float(image.TriggerTime) / 2, 2)


def a_phase_lost_everywhere(scan):
    for loop in scan.slices:
        for image in loop[4:]:
            image.TriggerTime = round(float(image.TriggerTime) + float(loop[1].TriggerTime), 2)
    scan.update(CardiacNumberOfImages=None)


def garbled_stream(scan):
    image = scan.slices[4][3]
    image.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    image.PixelData = image.PixelData[:40] + bytes(len(image.PixelData) - 40)


def basal_series_cut_in_its_headers(scan):
    forms.a_series_for_each_slice(scan)
    scan.extra += [encoded(image)[:420] for image in scan.slices.pop(0)]


def basal_object_cut_before_its_header(scan):
    forms.enhanced_slices(scan)
    scan.extra.append(encoded(scan.slices.pop(0)[0])[:150])


def other_pixels_under_one_uid(scan):
    scan.extra += forms.inverted(forms.duplicate(scan, slice(4, 5))).images[:1]


def unmarked_echoes(scan):
    scan.extra += forms.inverted(Scan([list(map(another, scan.images))])).images


def hole_with_a_stress_cine_to_hand(scan):
    forms.followed_by_a_stress_cine(scan)
    del scan.slices[4]


def end_slice_incomplete_and_another_repeated(scan):
    forms.a_slice_acquired_again(scan)
    scan.slices[0].pop()


def middle_of_a_beat_of_unknown_length(scan):
    unknown = dict.fromkeys(["NominalInterval", "HeartRate", "CardiacNumberOfImages"])
    for image in scan.update(**unknown).images:
        image.TriggerTime = round(150 + 0.7 * float(image.TriggerTime), 2)


def basal_files_left_empty(scan):
    scan.extra += [b""] * len(scan.slices.pop(0))


def two_people_with_one_name(scan):
    scan.extra += forms.duplicate(scan, slice(3)).as_series(2, PatientSex="F").images
    scan.as_series(1, PatientSex="M")


def patient_moved_between_short_series(scan):
    del scan.slices[8:]
    for number, part in enumerate((scan.slices[:4], scan.slices[4:]), 1):
        Scan(part).as_series(number, FrameOfReferenceUID=f"1.2.{number}")


def sixty_five_slices(scan):
    start = np.array(scan.images[0].ImagePositionPatient, float)
    step = (np.array(scan.slices[1][0].ImagePositionPatient, float) - start) / 4
    loop = Scan(scan.slices[:1]).update(PixelData=bytes(2))
    scan.slices = [
        loop.copy().as_study(ImagePositionPatient=forms.decimals(start + n * step)).slices[0]
        for n in range(65)
    ]
    scan.update(StudyInstanceUID="1.2", SeriesInstanceUID="1.3")


CASES = {
    "single phase": (lambda s: keep_phases(s, [0], CardiacNumberOfImages=1), "no_cine"),
    "perfusion": (perfusion, "no_cine"),
    "long axis only": (long_axis_only, "no_short_axis_cine"),
    "four slices": (lambda s: s.slices.__delitem__(slice(4, None)), "too_few_slices"),
    "five phases": (lambda s: keep_phases(s, range(5), CardiacNumberOfImages=5), "too_few_phases"),
    "half a cycle": (half_a_cycle, "partial_cycle"),
    "one image lost": (lambda s: s.slices[6].pop(2), "missing_phases"),
    "last phases still to come": (lambda s: keep_phases(s, range(7)), "missing_phases"),
    "a phase lost everywhere": (a_phase_lost_everywhere, "missing_phases"),
    "one lost, and a repeat": (end_slice_incomplete_and_another_repeated, "missing_phases"),
    "a hole": (lambda s: s.slices.pop(4), "missing_slice"),
    "a hole, and a stress cine": (hole_with_a_stress_cine_to_hand, "missing_slice"),
    "cut in the pixels": (lambda s: replace_file(s, lambda f: f[:-500]), "unreadable_image"),
    "cut in the header": (lambda s: replace_file(s, lambda f: f[:500]), "unreadable_image"),
    "garbled stream": (garbled_stream, "unreadable_image"),
    "basal series cut": (basal_series_cut_in_its_headers, "unreadable_image"),
    "basal object cut": (basal_object_cut_before_its_header, "unreadable_image"),
    "two patients": (lambda s: Scan(s.slices[5:]).update(PatientID="OTHER"), "mixed_studies"),
    "two names, one id": (lambda s: Scan(s.slices[5:]).update(PatientName="B"), "mixed_studies"),
    "two studies": (
        lambda s: s.extra.extend(forms.duplicate(s).as_study().images),
        "mixed_studies",
    ),
    "other pixels": (other_pixels_under_one_uid, "conflicting_images"),
    "two unmarked echoes": (unmarked_echoes, "ambiguous_phases"),
    "middle of a beat": (middle_of_a_beat_of_unknown_length, "partial_cycle"),
    "empty files": (basal_files_left_empty, "unreadable_image"),
    "two sexes": (two_people_with_one_name, "mixed_studies"),
    "patient moved": (patient_moved_between_short_series, "too_few_slices"),
    "too wide": (lambda s: s.update(Rows=1025), "too_large"),
    "too many slices": (sixty_five_slices, "too_large"),
    "spacing in metres": (lambda s: s.update(PixelSpacing=[0.0018, 0.0018]), "bad_geometry"),
}


@pytest.fixture(scope="module", params=["phantom", "real"])
def source(request, phantom_scan):
    if request.param == "phantom":
        return phantom_scan
    return Scan.of_folder(request.getfixturevalue("data") / "dicom" / "ge-SCD0000301")


@pytest.mark.parametrize("case", CASES)
def test_refusal_names_the_cause_and_the_remedy(case, source, tmp_path):
    change, code = CASES[case]
    scan = source.copy()
    change(scan)
    with pytest.raises(Refusal) as refusal:
        assemble(scan.write(tmp_path))
    assert refusal.value.code == code
    assert "send" in refusal.value.message.lower()


def test_a_mixed_study_is_refused_again_from_the_files_that_it_names(scan, tmp_path):
    two_people_with_one_name(scan)
    reading = read_exam(files_under(scan.write(tmp_path)))
    assert (len(reading.used_paths), reading.cine_file) == (len(scan.files()), None)
    assert read_exam(reading.used_paths).exam.code == reading.exam.code == "mixed_studies"


def test_a_missing_phase_is_placed_exactly(scan, tmp_path):
    scan.slices[6].pop(2)
    with pytest.raises(Refusal, match=r"Slice 7 of 10 \(series 1\) has 7 of 8 phases"):
        assemble(scan.write(tmp_path))


def test_the_size_limit_is_applied_before_any_pixel_is_read(scan, tmp_path):
    scan.update(Rows=60000, Columns=60000, PixelData=bytes(2))
    with pytest.raises(Refusal, match="too_large"):
        assemble(scan.write(tmp_path))


def test_a_study_of_other_things_holds_no_cine(data):
    with pytest.raises(Refusal, match="no_cine"):
        assemble(data / "dicom" / "not-cine")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((129, 10, 64, 64), "129 phases"), ((100, 40, 512, 512), "pixels in all")],
)
def test_the_other_size_limits(shape, cause):
    check_size((128, 64, 128, 128), (1, 1))
    with pytest.raises(Refusal, match=cause):
        check_size(shape, (1, 1))
