"""The one-page figure."""

from datetime import UTC, datetime

import numpy as np

from dicom_io.writing.edition import Edition, Signature
from worker.report.colours import BACKGROUND
from worker.report.slices import Slices
from worker.report.summary.layout import summary


def test_no_word_of_an_impression_in_capitals_runs_off_the_edge(cine, analysis):
    review = Signature(
        reviewer="Okafor",
        organisation="St Elsewhere",
        accepted=True,
        at=datetime(2027, 1, 5, tzinfo=UTC),
        impression="NO WALL MOTION ABNORMALITY. " * 8 + "W" * 90,
    )
    edition = Edition(software="1", model="m", review=review)
    figure = np.asarray(summary(Slices.of_cine(cine, analysis), analysis.result, edition))
    assert (figure[80:200, -400:] != BACKGROUND).any()
    assert (figure[:, -20:] == BACKGROUND).all()
