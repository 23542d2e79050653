"""The shapes of each chart, and that the page and the summary draw the same ones."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request

from dicom_io.writing.edition import Edition
from pipeline.measurements import AHA_SEGMENTS
from worker.report.canvas import Canvas
from worker.report.charts.bullseyes import CENTRE, bullseye
from worker.report.charts.curves import curve_charts, ticks
from worker.report.colours import PANEL
from worker.report.slices import Slices
from worker.report.summary.layout import summary
from worker.web.plots import result_charts
from worker.web.rendering import page


def svgs_of_page(result):
    html = page(Request({"type": "http"}), "plots.html", **result_charts(result, {})).body.decode()
    root = ElementTree.fromstring(f"<page>{html}</page>")
    return {svg.get("aria-label"): svg for svg in root.iter("svg")}


@given(st.floats(-100, 900), st.floats(0, 900))
def test_ticks_span_the_values(low, span):
    levels = ticks(low, low + span)
    assert levels[0] <= low + 1e-9
    assert levels[-1] >= low + span
    assert 2 <= len(levels) <= 6


def test_the_volume_curve_is_lowest_at_the_es_mark(analysis):
    chart = curve_charts(analysis.result, width=400, height=300)["volume"]
    texts = {text.text: text for text in chart.texts}
    (lv,) = (line for line in chart.lines if line.colour == texts["LV"].colour)
    assert max(lv.points, key=lambda point: point[1])[0] == texts["ES"].x


def test_the_anterior_wall_is_up_and_the_septum_is_left(analysis):
    chart = bullseye(analysis.result, "thickness_mm")
    texts = {text.text: text for text in chart.texts}
    places = {
        segment.meaning.removeprefix("left ventricle ").removesuffix(" segment"): (
            np.sign(round(text.x - chart.width / 2)),
            np.sign(round(text.y - CENTRE[1])),
        )
        for segment, text in zip(AHA_SEGMENTS, chart.texts[:16], strict=True)
    }
    assert places["basal anterior"] == places["apical anterior"] == (0, -1)
    assert places["mid anteroseptal"] == (-1, -1)
    assert places["basal inferolateral"] == (1, 1)
    assert places["apical septal"] == (-1, 0)
    assert texts["anterior"].y < texts["inferior"].y
    assert texts["septal"].x < texts["lateral"].x
    assert {"2", "20"} <= texts.keys()


def test_the_page_and_the_image_show_each_segment_alike(analysis):
    values = (None, *range(3, 18))
    result = replace(analysis.result, segments={**analysis.result.segments, "thickness_mm": values})
    chart = bullseye(result, "thickness_mm")
    canvas = Canvas(chart.width, chart.height)
    canvas.chart(0, 0, replace(chart, texts=()))
    painted = [canvas.image.getpixel((round(text.x), round(text.y))) for text in chart.texts[:16]]
    svg = svgs_of_page(result)["Wall thickness (mm)"]
    assert [polygon.get("fill") for polygon in svg.iter("polygon")][:16] == [
        f"#{bytes(colour).hex()}" for colour in painted
    ]
    assert [text.text for text in svg.iter("text")][:16] == ["–", *(f"{n}.0" for n in range(3, 18))]
    assert (painted[0], len(set(painted))) == (PANEL, 16)


@pytest.mark.parametrize("nothing", [None, (None,) * 16])
def test_a_result_without_segments_or_curves_is_still_drawn(cine, analysis, nothing):
    segments = dict.fromkeys(analysis.result.segments, nothing)
    result = replace(analysis.result, segments=segments, curves={})
    svgs = svgs_of_page(result).values()
    assert [[text.text for text in svg.iter("text")][:16] for svg in svgs] == [["–"] * 16] * 3
    edition = Edition(software="0", model="m")
    bare, whole = (
        summary(Slices.of_cine(cine, analysis), r, edition) for r in (result, analysis.result)
    )
    assert bare.size == whole.size
    assert bare.tobytes() != whole.tobytes()
