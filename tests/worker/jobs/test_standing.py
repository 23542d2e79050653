"""A decision stands, a refusal displaces nothing, and a re-analysis does what it was asked."""

import pytest

from db.database import Conflict
from tests.support import forms
from tests.support.bench import Bench
from tests.support.stand_ins import DOUBT, localiser, model, said

NO_VALUES = {"es_phase": 7}


@pytest.fixture
def signed(bench, tiny):
    """Result 1, of five slices, is accepted as HCM; the sixth then gives proposed result 3."""
    bench.process(tiny.copy(slice(5)).files())
    bench.decide(1, label="HCM")
    bench.process([])
    bench.process(tiny.files())
    return bench


def test_new_images_wait_beside_the_signed_result(signed, pacs, clients):
    client = clients(signed.site)["reviewer"]
    assert [(row["id"], row["status"]) for row in signed.worklist()] == [
        (3, "proposed"),
        (1, "analysed"),
    ]
    assert [said(report) for report in pacs.reports] == ["not reviewed", "reviewed"]
    assert "a proposed revision" in client.get("/results/1").text
    page = client.get("/results/3").text
    assert all(text in page for text in ("Dismiss", 'value="accept"', 'value="HCM" selected'))
    signed.decide(3)
    signed.process([])
    assert signed.statuses() == ["superseded", "analysed"]
    assert [(d.NumberOfSlices, said(d)) for d in pacs.received[-2:]] == [(6, "reviewed")] * 2
    assert pacs.reports[-1].ImageComments == "HCM"
    assert signed.problems() == []


def test_a_dismissed_revision_sends_nothing_and_is_not_proposed_again(signed, tiny, pacs):
    signed.decide(3, accepted=False)
    signed.process(localiser(tiny))
    assert [(row["id"], row["final_label"]) for row in signed.worklist()] == [(1, "HCM")]
    assert len(pacs.reports) == 2
    assert signed.problems() == []


def test_a_proposed_revision_can_be_corrected(signed):
    corrected = signed.correct(3, es_phase=2)
    signed.process([])
    assert signed.statuses() == ["analysed", "superseded", "proposed"]
    signed.decide(corrected)
    assert signed.problems() == []


def test_new_images_do_not_displace_a_correction(bench, tiny, clients):
    bench.process(tiny.copy(slice(5)).files())
    bench.correct(1, es_phase=2)
    bench.process([])
    bench.process(tiny.files())
    assert bench.statuses() == ["superseded", "analysed", "proposed"]
    client = clients(bench.site)["reviewer"]
    assert DOUBT.message in client.get("/results/2").text
    assert "without the corrections in" in client.get("/results/3").text


@pytest.mark.parametrize("accepted", [False, True])
def test_a_refusal_never_replaces_a_result_whose_images_expired(accepted, bench, tiny, pacs):
    bench.process(tiny.files())
    if accepted:
        bench.decide(1)
    bench.process([])
    sent = len(pacs.received)
    bench.expire()
    bench.process(forms.long_axis_views(tiny).files())
    bench.wait(minutes=60)
    bench.dispatcher.patrol()
    bench.process([])
    assert (bench.statuses(), len(pacs.received)) == (["analysed", "superseded"], sent)
    assert bench.problems() == []


def test_a_refusal_is_not_reported_in_mid_exam_and_keeps_only_its_cines(bench, tiny, pacs):
    cines = forms.long_axis_views(tiny).files()
    bench.process(cines + localiser(tiny))
    for _ in range(2):
        bench.wait(minutes=60)
        bench.process(localiser(tiny))
        bench.dispatcher.patrol()
        bench.process([])
    assert pacs.received == []
    assert bench.sql("SELECT count(*) FROM instances WHERE used") == [(len(cines),)]
    bench.wait(minutes=60)
    bench.dispatcher.patrol()
    bench.receive(localiser(tiny))  # before its report is written
    bench.process([])
    assert pacs.received == []
    for _ in range(2):
        bench.wait(minutes=60)
        bench.dispatcher.patrol()
        bench.process([])
    assert len(pacs.received) == 1


def test_a_second_acceptance_keeps_the_chosen_pattern(bench, tiny):
    bench.process(tiny.files())
    for label, final in (("HCM", "HCM"), (None, "HCM"), ("suggested", "NOR"), (None, "NOR")):
        bench.decide(1, label=label)
        assert bench.process([])["final_label"] == final


def test_a_correction_does_not_hide_a_rejection(bench, tiny, clients):
    bench.process(tiny.files())
    bench.decide(1, accepted=False, comment="Wrong patient.")
    corrected = bench.correct(1, es_phase=2)
    bench.process([])
    page = clients(bench.site)["reviewer"].get(f"/results/{corrected}").text
    assert all(text in page for text in ("Wrong patient.", "overrules the rejection"))
    with pytest.raises(Conflict, match="reviewed this meanwhile"):
        bench.decide(corrected, seen_review=None)


def test_a_result_with_no_values_is_accepted_only_after_a_question(bench, tiny, clients):
    bench.process(tiny.files())
    empty = bench.correct(1, **NO_VALUES)
    bench.process([])
    assert "signs a report with no" in clients(bench.site)["reviewer"].get(f"/results/{empty}").text
    with pytest.raises(Conflict, match="has no lv_edv_ml"):
        bench.decide(empty)
    bench.decide(empty, confirm_missing_values=True)


def test_a_correction_is_credited_to_the_model_that_drew_its_contours(bench, tiny):
    bench.process(tiny.files())
    bench.runner.models = model("m2")
    bench.correct(1, es_phase=2)
    assert bench.process([])["model"] == "m"
    assert bench.reanalyse(replace_reviewed=True) == 1
    row = bench.process([])
    assert (row["model"], row["status"]) == ("m2", "analysed")


def test_a_reanalysis_delivers_when_asked_and_only_then(bench, tiny, pacs):
    def delivered():
        return [
            p
            for (p,) in bench.sql(
                "SELECT prediction_id FROM v_deliveries WHERE state = 'sent' ORDER BY id"
            )
        ]

    bench.receive(tiny.files())
    bench.work()
    bench.runner.models = model("m2")
    assert bench.reanalyse() == 1
    bench.process([])
    bench.process(localiser(tiny))
    assert (delivered(), bench.reanalyse()) == ([1, 1], 0)
    assert bench.reanalyse(deliver=True) == 1
    bench.process([])
    assert (delivered(), bench.reanalyse(deliver=True)) == ([1, 1, 2, 2], 0)


def test_rolling_a_model_back_restores_its_results(bench, tiny):
    bench.process(tiny.files())
    for name in ("m2", "m"):
        bench.runner.models = model(name)
        assert bench.reanalyse() == 1
        assert bench.process([])["model"] == name
    assert bench.statuses() == ["superseded", "superseded", "analysed"]


def test_new_ranges_and_new_software_are_reasons_to_reanalyse(tmp_path, scan, cli, monkeypatch):
    limits = {"measurement": "lv_ef_percent", "low": 90, "high": 99, "source": "This test"}
    with Bench(tmp_path) as bench:
        bench.process(scan.files())
        assert "0 studies" in cli(bench, "reanalyze", 1)
        with pytest.raises(Conflict, match="no prediction 99"):
            cli(bench, "reanalyze", 1, 99)
    with Bench(tmp_path, report={"ranges": [limits]}) as bench:
        assert "1 studies" in cli(bench, "reanalyze", report={"ranges": [limits]})
        assert "This test" in str(bench.result(bench.process([])["id"]))
        for module in ("worker.cli.admin", "worker.jobs.predict"):
            monkeypatch.setattr(f"{module}.__version__", "99")
        assert "1 studies" in cli(bench, "reanalyze", report={"ranges": [limits]})
        assert bench.process([])["software"] == "99"
