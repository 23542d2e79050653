"""The PDF, as poppler reads it."""

import json
import subprocess
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pytest

from dicom_io.reading.files import Identity
from dicom_io.writing.edition import Edition, Signature
from pipeline.interpret.impression import interpreted
from pipeline.measurements import tabled
from pipeline.types import Analysed, Diagnosis, Subject
from tests.support.readers import pdf_pages
from tests.support.servers import program
from worker.report.change import Previous, changes
from worker.report.particulars import Particulars
from worker.report.pdf.document import Context, report
from worker.report.pdf.sections import wall_motion
from worker.report.result import from_json
from worker.report.slices import Slices

MAN = Subject(height_cm=180, weight_kg=80, age_years=55, sex="M")
SIGNED = Signature(
    reviewer="Okafor^Ada",
    organisation="St Elsewhere",
    accepted=True,
    at=datetime(2027, 1, 5, 9, 30, tzinfo=UTC),
)


def with_ef(result, ef, interval):
    intervals = {k: v for k, v in result.intervals.items() if k != "lv_ef_percent"}
    intervals |= {"lv_ef_percent": interval} if interval else {}
    changed = replace(result, lv={**result.lv, "ef_percent": ef}, intervals=intervals)
    return interpreted(changed, (), MAN)


@pytest.fixture(scope="module")
def drawn(cine, analysis):
    slices = Slices.of_cine(cine, analysis)

    def draw(result=analysis.result, name="Doe^Jan", review=None, **context):
        identity = Identity(
            study_uid="1.2",
            patient_id="P17",
            issuer="",
            patient_name=name,
            birth_date="19710203",
            study_date="20270104",
            accession="A9",
        )
        about = Particulars(identity=identity, subject=MAN, scanner="Acme Vida, 3 T")
        context.setdefault("edition", Edition(software="1", model="m", review=review))
        return report(result, slices, Context(about=about, **context))

    return draw


def test_the_first_page_says_who_what_and_that_nobody_has_signed(drawn, analysis):
    result = with_ef(analysis.result, 30.0, (26.0, 35.0))
    pages = pdf_pages(drawn(result))
    for fact in ("1971-02-03", "male, 55 years", "180 cm, 80 kg", "Acme Vida, 3 T", "Not signed"):
        assert fact in pages[0]
    assert "EF (%) 30.0 26.0 to 35.0 47 to 72 low" in pages[0]
    assert pages[0].index(result.impression) < pages[0].index("Suggested")
    assert all("Doe Jan" in page and "P17" in page and "Not reviewed" in page for page in pages)
    assert "papillary muscles" in " ".join(pages)


def test_a_signed_report_leads_with_the_reviewers_words(drawn, analysis):
    scores = ("normal",) * 3 + ("akinetic",) + (None,) * 12
    text = 'Old scar. #panic("x") *5 < 6* $a$ \\ // kept'
    review = replace(SIGNED, impression=text, label="MINF", wall_motion=scores)
    first, *rest = pdf_pages(drawn(review=review))
    assert text in first
    assert analysis.result.impression not in first
    assert "Reviewer's choice: reduced EF" in first
    assert "Suggested" not in first
    assert "akinetic in basal inferior; normal in 3 of 16 segments; 12 not scored" in first
    assert "Signed electronically by Okafor Ada on 2027-01-05 at 09:30 UTC" in first
    thickening = analysis.result.segments["thickening_percent"][3]
    assert f"4. Basal inferior akinetic {thickening:.0f}" in " ".join(rest)


def test_a_score_of_the_whole_wall_names_no_segment():
    (sentence,) = wall_motion(["hypokinetic"] * 16)
    assert sentence.endswith("hypokinetic in all 16 segments.")


@pytest.mark.parametrize(
    ("name", "found", "font"),
    [
        ("Yamada^Tarou=山田^太郎", "山田 太郎", "CJK"),
        ("حسن^عمر", "حسن", ""),
        ("कमल^नयन", "कमल नयन", "Devanagari"),
    ],
)
def test_a_name_in_another_script_is_text_in_a_font_that_has_it(drawn, name, found, font):
    pdf = drawn(name=name)
    assert found in pdf_pages(pdf)[0]
    fonts = subprocess.run([program("pdffonts"), "-"], input=pdf, capture_output=True, check=True)
    assert font in fonts.stdout.decode()


def test_a_name_of_any_length_or_content_leaves_the_report_whole(drawn, analysis):
    pages = pdf_pages(drawn(name="\u202e\0\ud800" + "W" * 5000))
    assert analysis.result.impression in pages[0]


@pytest.mark.parametrize(
    ("interval", "exceeds"), [((52.0, 64.0), True), ((44.0, 64.0), False), (None, None)]
)
def test_a_change_exceeds_the_intervals_only_if_they_lie_apart(analysis, interval, exceeds):
    now = with_ef(analysis.result, 40.0, (35.0, 45.0))
    before = with_ef(analysis.result, 58.0, interval)
    assert changes(now, before)[0].exceeds is changes(before, now)[0].exceeds is exceeds


def test_the_change_since_the_last_study_is_told(drawn, analysis):
    before = with_ef(analysis.result, 58.0, (52.0, 64.0))
    previous = Previous(day=date(2026, 3, 1), result=before, signed=True)
    pages = pdf_pages(drawn(with_ef(analysis.result, 40.0, (35.0, 45.0)), previous=previous))
    assert "Since 2026-03-01 (signed): LV EF -18.0 points (exceeds the intervals)" in pages[0]
    assert "LV EF 58.0% 40.0% -18.0 points exceeds the intervals" in " ".join(pages)


def test_a_result_of_the_first_release_has_a_report(drawn, analysis):
    stored = json.loads((Path(__file__).parent / "release" / "analysed.json").read_text())
    stored["lv"]["ef_percent"] = 43.0
    pages = pdf_pages(drawn(replace(from_json(stored), cine=analysis.result.cine)))
    assert "EF (%) 43.0" in pages[0]
    assert "LV ejection fraction is borderline low (43.0%)" in pages[0]
    assert "valve plane" not in " ".join(pages)


def test_a_later_revision_says_that_it_replaces_the_earlier(drawn):
    edition = Edition(software="1", model="m", revision=2, corrected=True, review=SIGNED)
    words = "revision 2, with a reviewer's corrections. It replaces"
    assert words in pdf_pages(drawn(edition=edition))[0]
    assert words not in pdf_pages(drawn(edition=edition, stamp="SUPERSEDED"))[0]


def test_contours_that_failed_their_checks_give_no_number_and_no_contour(cine, analysis):
    layout = replace(analysis.result.cine, trusted_labels=())
    empty = Analysed(**tabled({}, {}, {}, Diagnosis()), cine=layout, provenance={})
    failed = replace(analysis, result=interpreted(empty, (), MAN), saliency=None)
    slices = Slices.of_cine(cine, failed)
    context = Context(about=Particulars(subject=MAN), edition=Edition(software="1", model="m"))
    first = pdf_pages(report(failed.result, slices, context))[0]
    assert "Neither ventricle could be measured." in first
    assert "EF (%) – – EDV" in first
    tile = np.asarray(slices.tile(analysis.ed_phase, 4), int)
    assert np.ptp(tile, axis=2).max() < 20
