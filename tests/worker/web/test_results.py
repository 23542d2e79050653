"""A result's page."""


def test_a_refusal_shows_its_reason_and_no_chart(bench, scan, clients):
    row = bench.process(scan.copy(slice(3)).files())
    page = clients(bench.site)["reviewer"].get(f"/results/{row['id']}")
    assert (page.status_code, "too_few_slices" in page.text) == (200, True)
    assert 'class="chart"' not in page.text
