"""The objects that go back, as other programs read them."""

import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest

from dicom_io.writing.edition import Edition
from pipeline.measurements import (
    AHA_SEGMENTS,
    DISCLAIMER,
    MEASUREMENTS,
    SEGMENTAL,
    STRUCTURE_COLOURS,
)
from pipeline.types import LV, MYOCARDIUM, RV
from tests.support import forms, reports, segs
from tests.support.readers import CODES, errors_in, labels_by_dcmqi
from tests.support.servers import program
from worker import steps
from worker.settings.report import Report


@pytest.fixture(scope="module")
def write(models, analysis, tmp_path_factory):
    """Objects for a scan, from the phantom's one analysis. Returns the exam and its folder."""

    def written(scan, result=analysis, **report):
        folder = tmp_path_factory.mktemp("objects")
        reading = steps.read(scan.write(folder / "in"))
        target = steps.Target(folder=folder, edition=Edition(software="1.2.3", model="abc"))
        steps.write(reading, result, models, Report(**report), target)
        return reading.exam, folder

    return written


@pytest.fixture(scope="module")
def folder(write, phantom_scan):
    return write(phantom_scan.copy())[1]


def test_dciodvfy_finds_no_error(folder):
    assert errors_in(folder) == []


def test_dsrdump_reads_the_report(folder):
    done = subprocess.run(
        [program("dsrdump"), folder / "report.dcm"], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Left Ventricular Ejection Fraction by MR" in done.stdout
    assert "E:" not in done.stderr


def test_every_object_says_what_it_is(folder, phantom_scan):
    objects = [pydicom.dcmread(file) for file in folder.glob("*.dcm")]
    assert len({dataset.SeriesInstanceUID for dataset in objects}) == 8
    for dataset in objects:
        notice = (
            dataset.get("ImageComments") or dataset.get("DocumentTitle") or reports.texts(dataset)
        )
        assert f"{DISCLAIMER}. Algorithm output, not reviewed." in notice
        assert dataset.StudyInstanceUID == phantom_scan.images[0].StudyInstanceUID
        assert dataset.SoftwareVersions == ["1.2.3", "model abc"]


def test_the_report_holds_every_number_and_no_finding_of_health(folder, analysis):
    report = pydicom.dcmread(folder / "report.dcm")
    groups = reports.groups(report)
    whole = reports.numbers(i for name, items in groups.items() if "AHA" not in name for i in items)
    for key, m in MEASUREMENTS.items():
        assert whole.get((m.code.value, m.unit, m.phase), [None]) == [analysis.result.values[key]]
    for index, site in enumerate(AHA_SEGMENTS):
        items = groups[f"AHA segment {index + 1}"]
        assert items[2].ConceptCodeSequence[0].CodeValue == site.value
        for key, m in SEGMENTAL.items():
            found = reports.numbers(items).get((m.code.value, m.unit, m.phase), [None])
            assert found == [analysis.result.segments[key][index]]
    for position, step in enumerate(analysis.result.diagnosis.steps, 1):
        numbers = reports.numbers(groups[f"Cascade step {position}"])
        assert 0 <= 100 * step.probability - numbers["122157", "%", None][0] < 0.1
        start, shares, score = (numbers[code, "1", None] for code in ("START", "SHARE", "SCORE"))
        assert [sum(start + shares)] == pytest.approx(score)
        assert (score[0] >= 0) == step.matched
    coded = {
        i.ConceptCodeSequence[0].CodeValue for i in reports.walk(report) if i.ValueType == "CODE"
    }
    assert f"PATTERN_{analysis.result.diagnosis.label}" in coded
    assert not coded & {"17621005", "22298006"}
    assert (report.VerificationFlag, report.ContentTemplateSequence[0].TemplateIdentifier) == (
        "UNVERIFIED",
        "1500",
    )


def test_the_report_leads_with_the_impression_and_gives_ranges_and_the_method(folder, analysis):
    result, report = analysis.result, pydicom.dcmread(folder / "report.dcm")
    groups = reports.groups(report)
    assert list(groups)[:3] == ["Impression", "LV function", "RV function"]
    assert groups["Impression"][2].TextValue == result.impression
    ef = {reports.name_of(each): each for each in groups["LV function"][3].ContentSequence}
    limits = [
        ef[f"Normal Range {end} Limit"].MeasuredValueSequence[0] for end in ("Lower", "Upper")
    ]
    reference = result.ranges["lv_ef_percent"]
    assert [each.NumericValue for each in limits] == [reference.low, reference.high]
    for name, muscles in (("LV cavity ED", "122621"), ("LV myocardium ED", "122620")):
        items = {each.ConceptNameCodeSequence[0].CodeValue: each for each in groups[name]}
        assert items["122670"].ConceptCodeSequence[0].CodeValue == muscles
        assert items["370129005"].RelationshipType == "HAS CONCEPT MOD"


def test_highdicom_finds_the_volumes_in_the_report(folder, analysis):
    content = hd.sr.srread(folder / "report.dcm").content
    first, *_ = content.get_volumetric_roi_measurement_groups()
    assert first.referenced_segment.referenced_segment_numbers == [3]
    assert first.get_measurements()[0].value == analysis.result.values["lv_edv_ml"]


def test_the_movie_beats_with_its_contours(folder, cine, analysis):
    movie = pydicom.dcmread(folder / "movie.dcm")
    assert (movie.NumberOfFrames, movie.FrameTime) == (8, pytest.approx(cine.phase_ms, abs=0.01))
    orange = np.abs(movie.pixel_array - np.array(STRUCTURE_COLOURS[LV])).max(-1) < 50
    lengths = orange.sum((1, 2))
    assert 0 < lengths[analysis.es_phase] < 0.8 * lengths[analysis.ed_phase]


@pytest.mark.parametrize("form", [forms.a_series_for_each_slice, forms.enhanced_slices])
def test_each_series_has_a_seg_of_its_own_and_together_they_hold_every_mask(
    form, scan, write, analysis, tmp_path
):
    form(scan)
    exam, folder = write(scan)

    def masks(path, suffix=""):
        return {
            (
                label + suffix,
                source.ReferencedSOPInstanceUID,
                source.get("ReferencedFrameNumber"),
            ): mask.tobytes()
            for label, source, _, mask in segs.frames(pydicom.dcmread(path))
        }

    parts, found = sorted(folder.glob("seg_part_*.dcm")), {}
    for path in parts:
        (series,) = pydicom.dcmread(path).ReferencedSeriesSequence
        listed = {each.ReferencedSOPInstanceUID for each in series.ReferencedInstanceSequence}
        assert listed == {uid for _, uid, _ in masks(path)}
        found |= masks(path)
    assert found == masks(folder / "seg_ed.dcm", " at ED") | masks(folder / "seg_es.dcm", " at ES")
    for moment, phase in (("ED", analysis.ed_phase), ("ES", analysis.es_phase)):
        read = labels_by_dcmqi(parts[2], exam, tmp_path / moment, f" at {moment}")
        (index,) = np.flatnonzero(read.any((1, 2)))
        assert np.array_equal(read[index], analysis.labels[phase, index])


def test_a_stack_of_one_series_needs_no_more_segs(folder):
    assert sorted(path.name for path in folder.glob("seg_*")) == ["seg_ed.dcm", "seg_es.dcm"]


def test_the_reports_volume_is_that_of_the_segment_it_names_and_the_cut(folder, analysis):
    items = reports.groups(pydicom.dcmread(folder / "report.dcm"))["LV cavity ES"]
    named = next(
        i for i in items if reports.name_of(i) == "Referenced Segment"
    ).ReferencedSOPSequence[0]
    seg = pydicom.dcmread(folder / "seg_es.dcm")
    assert named.ReferencedSOPInstanceUID == seg.SOPInstanceUID
    label = seg.SegmentSequence[named.ReferencedSegmentNumber - 1].SegmentLabel
    pixels = sum(mask.sum() for name, _, _, mask in segs.frames(seg) if name == label)
    cut_ml = analysis.result.bases["lv"].cut_ml["cavity"][analysis.es_phase]
    assert reports.numbers(items)["8823-7", "ml", "ES"] == [
        round(pixels * 1.8 * 1.8 * 10 / 1000 + cut_ml, 1)
    ]


def test_the_parametric_map_holds_the_saliency(folder, analysis):
    dataset = pydicom.dcmread(folder / "saliency_ed.dcm")
    slope = (
        dataset.SharedFunctionalGroupsSequence[0]
        .RealWorldValueMappingSequence[0]
        .RealWorldValueSlope
    )
    assert (dataset.pixel_array * slope).sum() == pytest.approx(
        analysis.saliency[0].sum(), rel=0.002
    )


@pytest.mark.parametrize(
    "form",
    [
        forms.a_series_for_each_slice,
        forms.enhanced_stack,
        forms.enhanced_slices,
        forms.transposed,
        forms.anonymised_badly,
    ],
)
def test_each_frame_lies_on_the_image_that_it_names(form, scan, write, cine, analysis):
    form(scan)
    folder = write(scan)[1]
    seg, sources = (
        pydicom.dcmread(folder / "seg_es.dcm"),
        {i.SOPInstanceUID: i for i in scan.images},
    )
    drawn = {}
    for label, reference, _, mask in segs.frames(seg):
        source = sources[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
        frames = source.pixel_array.reshape(-1, source.Rows, source.Columns)
        drawn[CODES[label]] = (
            drawn.get(CODES[label], 0)
            + frames[reference.get("ReferencedFrameNumber", 1) - 1][mask].sum()
        )
    pixels, labels = cine.pixels[analysis.es_phase], analysis.labels[analysis.es_phase]
    assert drawn == {
        code: pixels[labels == code].sum(dtype=np.float64) for code in (RV, MYOCARDIUM, LV)
    }
    true = {(image.SeriesInstanceUID, image.SOPInstanceUID) for image in scan.images}
    listed = {
        (s.SeriesInstanceUID, i.ReferencedSOPInstanceUID)
        for s in seg.ReferencedSeriesSequence
        for i in s.ReferencedInstanceSequence
    }
    assert listed <= true <= reports.evidence(pydicom.dcmread(folder / "report.dcm"))
    if form is not forms.anonymised_badly:
        assert errors_in(folder) == []


@pytest.mark.parametrize(
    "form", [forms.apex_first, forms.transposed, forms.one_slice_turned_and_one_padded]
)
def test_dcmqi_recovers_our_labels_in_the_right_place(form, scan, write, analysis, tmp_path):
    form(scan)
    exam, folder = write(scan)
    found = labels_by_dcmqi(folder / "seg_ed.dcm", exam, tmp_path / "dcmqi")
    assert np.array_equal(found, analysis.labels[analysis.ed_phase])


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller-Lüdenscheidt^Jürgen"),
        ("ISO_IR 144", "Иванов^Пётр"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
    ],
)
def test_names_arrive_intact(character_set, name, scan, write):
    folder = write(scan.update(SpecificCharacterSet=character_set, PatientName=name))[1]
    assert {str(pydicom.dcmread(file).PatientName) for file in folder.glob("*.dcm")} == {name}


def test_a_site_can_have_every_phase(scan, write):
    folder = write(scan, seg_every_phase=True, saliency_every_phase=True)[1]
    assert [len(list(folder.glob(f"{kind}_*.dcm"))) for kind in ("seg", "saliency")] == [8, 8]
    assert pydicom.dcmread(folder / "saliency_006.dcm").pixel_array.max() == 4095


def test_a_structure_that_failed_its_checks_is_left_out(scan, write, analysis):
    layout = replace(analysis.result.cine, trusted_labels=(MYOCARDIUM, LV))
    folder = write(scan, replace(analysis, result=replace(analysis.result, cine=layout)))[1]
    assert {label for label, *_ in segs.frames(pydicom.dcmread(folder / "seg_ed.dcm"))} == {
        "LV myocardium",
        "LV cavity",
    }
    assert errors_in(folder) == []


def test_the_report_gives_each_interval_and_what_it_is_against(folder, analysis):
    report, result = pydicom.dcmread(folder / "report.dcm"), analysis.result
    assert len(result.intervals) == 21
    assert reports.intervals(reports.walk(report)) == {
        (MEASUREMENTS[key].unit, result.values[key], *ends)
        for key, ends in result.intervals.items()
    }
    assert "against the readers of the ACDC" in reports.texts(report)
    assert "LV EF rests most on slice" in reports.texts(report)


def test_an_rv_with_its_own_es_gets_a_seg_of_that_phase_and_a_cut_is_coded(scan, write, analysis):
    late = analysis.es_phase + 1
    rv = replace(analysis.result.bases["rv"], es_phase=late, cut_ml={"cavity": (0, *[2.5] * 7)})
    result = replace(analysis.result, bases={**analysis.result.bases, "rv": rv})
    folder = write(scan, replace(analysis, result=result))[1]
    groups = reports.groups(pydicom.dcmread(folder / "report.dcm"))
    items = {
        name: {reports.name_of(item): item for item in groups[f"RV cavity {name}"]}
        for name in ("ED", "ES")
    }
    referenced = items["ES"]["Referenced Segment"].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    assert referenced == pydicom.dcmread(folder / "seg_rv_es.dcm").SOPInstanceUID
    methods = [
        each["Measurement Method"].ConceptCodeSequence[0].CodeValue for each in items.values()
    ]
    assert methods == ["126030", "CUT_DISCS"]
