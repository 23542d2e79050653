"""A result's page."""

import pytest


def test_a_refusal_shows_its_reason_and_no_chart(bench, scan, clients):
    row = bench.process(scan.copy(slice(3)).files())
    page = clients(bench.site)["reviewer"].get(f"/results/{row['id']}")
    assert (page.status_code, "too_few_slices" in page.text) == (200, True)
    assert 'class="chart"' not in page.text


@pytest.mark.parametrize("scores", [["normal"] * 15, ["stunned"] * 16, [1] * 16])
def test_wall_motion_is_a_known_score_for_each_of_16_segments(bench, tiny, clients, scores):
    bench.process(tiny.files())
    body = {"accepted": True, "wall_motion": scores}
    response = clients(bench.site)["reviewer"].post("/api/predictions/1/decision", json=body)
    assert (response.status_code, bench.latest_review()) == (422, None)
