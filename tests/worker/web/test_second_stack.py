"""When the first stack is spoilt, everything that follows is about the one that was measured."""

from tests.support import acquisitions, forms, reports
from tests.worker.web.test_review import correct, decide
from worker.audit.replay import replay


def test_a_second_stack_is_measured_corrected_accepted_and_replayed(bench, scan, pacs, clients):
    first = acquisitions.spoilt(forms.duplicate(scan)).as_series(1, **acquisitions.SPOILED)
    assert bench.process(first.files())["status"] == "refused"
    row = bench.process(scan.as_series(2).files())
    assert row["status"] == "analysed"
    localiser = forms.duplicate(scan, slice(1)).as_series(3, ImageType=["ORIGINAL", "LOCALIZER"])
    sent = len(pacs.received)
    assert (bench.process(localiser.files())["id"], len(pacs.received)) == (row["id"], sent)

    client, measured = clients(bench.site)["reviewer"], bench.result(row["id"])
    corrected_id, corrected = correct(bench, client, row["id"], height_cm=180, weight_kg=80)
    assert (corrected["body"]["surface_m2"], corrected["flags"]) == (2, measured["flags"])
    assert corrected["lv"]["edv_ml"] == measured["lv"]["edv_ml"]
    assert "stack_passed_over" in [flag["code"] for flag in corrected["flags"]]
    decide(bench, client, corrected_id, "accept")
    sources = {series for series, _ in reports.evidence(pacs.reports[-1])}
    assert scan.images[0].SeriesInstanceUID in sources
    assert first.images[0].SeriesInstanceUID not in sources
    for prediction in (row["id"], corrected_id):
        assert replay(bench.site, prediction, "auditor") == ([], [])
