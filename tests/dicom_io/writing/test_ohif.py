"""What a reader sees in OHIF. It takes minutes, so it runs only as docs/viewers.md says."""

import os

import numpy as np
import pydicom
import pytest

from dicom_io.writing.edition import Edition
from pipeline.measurements import STRUCTURE_COLOURS
from pipeline.types import LV, MYOCARDIUM
from tests.support import forms, ohif
from tests.support.readers import pdf_pages
from tests.support.servers import Orthanc, wait_until
from worker import steps
from worker.settings.report import Report

DIST = os.environ.get("CINEBEAT_TEST_OHIF")
pytestmark = pytest.mark.skipif(not DIST, reason="set CINEBEAT_TEST_OHIF to @ohif/app's dist/")
BYTES_OF = "async pdf => [...new Uint8Array(await (await fetch(pdf.data)).arrayBuffer())]"


def one_series(scan):
    pass


@pytest.fixture(scope="module")
def orthanc():
    with Orthanc() as running:
        yield running


@pytest.fixture(scope="module")
def viewer(orthanc):
    with ohif.viewer(DIST, orthanc) as opened:
        yield opened


@pytest.mark.parametrize(
    ("form", "seg"),
    [
        (one_series, "SEG ED"),
        (forms.a_series_for_each_slice, "SEG slice 4"),
        (forms.enhanced_stack, "SEG ED"),
        (forms.enhanced_slices, "SEG slice 4"),
    ],
)
def test_the_contours_the_movie_and_the_report_show(
    form, seg, scan, analysis, models, orthanc, viewer, tmp_path
):
    form(scan.as_study(PatientName="Doe^Jan"))
    target = steps.Target(folder=tmp_path, edition=Edition(software="1", model="m"))
    steps.write(steps.read(scan.write(tmp_path / "in")), analysis, models, Report(), target)
    orthanc.put([*scan.files(), *(path.read_bytes() for path in tmp_path.glob("*.dcm"))])
    viewer.open(scan.images[0].StudyInstanceUID, tmp_path)

    viewer.show(f"cinebeat {seg}")
    wall, cavity = (
        np.argwhere(viewer.wait_for_colour(STRUCTURE_COLOURS[label], 200))
        for label in (MYOCARDIUM, LV)
    )
    assert (wall.min(0) < cavity.mean(0)).all()
    assert (cavity.mean(0) < wall.max(0)).all()

    pane = viewer.page.locator('[data-cy="viewport-pane"]').first
    viewer.show("cinebeat PDF report")
    first = pdf_pages(bytes(pane.locator("object").evaluate(BYTES_OF)))[0]
    assert "Doe Jan" in first
    assert analysis.result.impression in first
    viewer.wait_for_colour((255, 255, 255), 200_000)

    # A pane that has shown a 4D volume cannot show a colour picture, so the movie gets a new one.
    movie = pydicom.dcmread(tmp_path / "movie.dcm")
    viewer.open(movie.StudyInstanceUID, tmp_path, movie.SeriesInstanceUID)
    pane.get_by_text("cinebeat movie").wait_for()
    full = viewer.wait_for_colour(STRUCTURE_COLOURS[LV], 200).sum()
    for _ in range(analysis.es_phase):
        viewer.page.keyboard.press("ArrowDown")
        viewer.page.wait_for_timeout(500)
    wait_until(lambda: viewer.wait_for_colour(STRUCTURE_COLOURS[LV], 200).sum() < 0.8 * full)
