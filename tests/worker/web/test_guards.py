"""What a reviewer's or an operator's click must not undo, hide or sign."""

import json

import pytest

from db.queue import jobs
from tests.support.bench import Bench
from tests.support.installation import cinebeat, write_config


@pytest.fixture
def with_stray_series(bench, scan, clients):
    """Result 1, in a study whose second series cannot be measured; the reviewer's client."""
    bench.process([*scan.files(), *scan.copy(slice(1)).as_series(9, SliceThickness=4).files()])
    return clients(bench.site)["reviewer"]


def decide(client, decision, prediction=1, **form):
    form = {"accepted": decision == "accept", "comment": "Seen.", **form}
    return client.post(f"/api/predictions/{prediction}/decision", json=form)


def choose_unused_series(bench, client, **seen):
    used = [series["used"] for series in bench.history(1)["predictions"][0]["series"]]
    body = {"series": [used.index(False)], **seen}
    assert client.post("/api/predictions/1/corrections", json=body).status_code == 200
    bench.work()


def test_series_that_cannot_be_measured_leave_the_result_in_place(bench, with_stray_series):
    choose_unused_series(bench, with_stray_series)
    assert bench.statuses() == ["analysed", "superseded"]
    assert "Not measured" in with_stray_series.get("/results/2").text
    assert bench.problems() == []


def test_resending_a_later_refusal_keeps_an_unsent_withdrawal(bench, scan, pacs, clients):
    bench.process(scan.copy(slice(9)).files())
    client, pacs.answer = clients(bench.site)["reviewer"], lambda *_: 0xA700
    decide(client, "reject")
    bench.process([])
    refused = bench.process(scan.copy(slice(9, None)).files()[:3])
    assert client.post(f"/results/{refused['id']}/resend").status_code == 409
    pacs.answer = lambda *_: 0
    bench.deliver()
    assert (refused["status"], refused["refusal_code"]) == ("proposed", "missing_phases")
    assert "withdrawn" in pacs.reports[-1].SeriesDescription


def test_a_result_cannot_be_accepted_while_newer_images_are_unmeasured(bench, scan, clients):
    bench.process(scan.copy(slice(9)).files())
    client = clients(bench.site)["reviewer"]
    bench.receive(scan.copy(slice(9, None)).files())
    assert decide(client, "accept").status_code == 409
    (job_id,) = bench.enqueue()
    for _ in range(jobs.ATTEMPTS):
        lease = bench.claim(job_id)
        with bench.write() as session:
            jobs.release(session, lease, "out of memory")
    assert bench.statuses() == ["analysed", "failed"]
    assert decide(client, "accept").status_code == 409
    assert "not measured yet" in client.get("/results/1").text
    assert decide(client, "reject").status_code == 200


def test_a_result_whose_images_expired_is_accepted_once_they_are_back(tmp_path, scan, clients):
    with Bench(tmp_path, retention={"used_days": 1}) as bench:
        bench.process(scan.files())
        client = clients(bench.site)["reviewer"]
        bench.sql("UPDATE instances SET received_at = '2020-01-01 00:00:00.000000'")
        bench.dispatcher.keep_house()
        assert "expired" in decide(client, "accept").text
        bench.process(scan.files())
        assert decide(client, "accept").status_code == 200
        assert bench.process([])["review_state"] == "accepted"


def test_a_new_decision_closes_the_failed_report_of_the_last(bench, scan, clients):
    bench.process(scan.files())
    client = clients(bench.site)["reviewer"]
    decide(client, "accept")
    bench.sql("UPDATE jobs SET status = 'failed' WHERE kind = 'review'")
    decide(client, "reject", seen_review=1)
    bench.process([])
    assert bench.statuses() == ["analysed"]
    assert client.post("/results/1/resend").status_code == 303


def test_lists_show_and_find_the_label_that_was_signed(any_bench, scan, clients):
    any_bench.receive(scan.files()[:1])
    any_bench.pretend(*any_bench.enqueue(), label="DCM")
    client = clients(any_bench.site)["reviewer"]
    decide(client, "accept", label="HCM")
    (row,) = client.get("/api/predictions?label=HCM").json()
    assert (row["label"], row["final_label"]) == ("DCM", "HCM")
    assert all(">HCM</abbr>" in client.get(path).text for path in ("/", "/audit"))
    decide(client, "reject", seen_review=1)
    assert client.get("/api/predictions?label=HCM").json() == []
    assert any_bench.rows(label="DCM")[0]["final_label"] is None


def test_the_auditor_sees_who_exported_a_prediction(bench, scan, clients, tmp_path):
    bench.receive(scan.files()[:1])
    bench.pretend(*bench.enqueue())
    by_role = clients(bench.site)
    by_role["reviewer"].get("/api/predictions.csv")
    by_role["auditor"].get("/api/predictions.csv?label=HCM")
    config = write_config(tmp_path / "site.toml", data_dir=bench.site.settings.data_dir)
    filters = "--kind", "exported", "--prediction", "1"
    listed = cinebeat("audit", "events", "--json", *filters, "--config", config).stdout
    assert [event["actor"] for event in json.loads(listed)] == ["reviewer"]
    assert bench.sql("SELECT count(*) FROM v_events WHERE kind = 'exported'") == [(2,)]


def test_a_study_with_no_patient_id_is_not_erased_by_one_click(bench, scan, clients):
    bench.process(scan.update(PatientID="").files()[:3])
    client = clients(bench.site)["administrator"]
    assert client.post("/results/1/erase").status_code == 422
    assert (
        client.post("/results/1/erase", data={"patient_id": "no id", "study": 1}).status_code == 200
    )
