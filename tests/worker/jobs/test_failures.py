"""Faults of the host are failures, to be tried again. They are never taken for anything else."""

import errno
import re
import sys

import pytest
import torch

from db.queue import jobs
from tests.support.installation import Installation
from tests.support.servers import storescu

FAR = "'2999-01-01 00:00:00.000000'"


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), MemoryError()], ids=repr)
@pytest.mark.parametrize(
    "place", ["frames._source_file", "frames._add_frames", "pixels._stored_values"]
)
def test_a_fault_while_reading_is_no_refusal(place, error, bench, tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(f"dicom_io.reading.{place}", raising(error))
        assert bench.process(tiny.files())["status"] == "queued"
    assert bench.process([])["status"] == "analysed"


def test_nor_is_the_time_limit(scan, tmp_path):
    with Installation(tmp_path, worker={"time_limit_seconds": 0.01, "lease_seconds": 1}) as site:
        site.start("serve")
        assert storescu(site.port, scan.write(tmp_path / "study")).returncode == 0
        site.wait(lambda: re.search("time limit", site.log.read_text(), re.I))
        (row,) = site.wait(lambda: [row for row in site.rows() if row["error"]])
        assert (row["refusal_code"], "time limit" in row["error"]) == (None, True)


def fail(bench, files, error, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("worker.steps.write", raising(error))
        bench.receive(files)
        for _ in range(jobs.ATTEMPTS):
            bench.work()
    assert bench.statuses() == ["failed"]
    bench.sql("UPDATE jobs SET not_before = created_at")
    bench.dispatcher.patrol()


def test_a_job_that_a_full_disk_failed_runs_again_by_itself(any_bench, tiny, monkeypatch):
    fail(any_bench, tiny.files(), OSError(errno.ENOSPC, "No space left on device"), monkeypatch)
    assert any_bench.process([])["status"] == "analysed"


def test_any_other_runs_again_when_the_study_is_sent_again(bench, tiny, monkeypatch):
    fail(bench, tiny.files(), ValueError(), monkeypatch)
    assert bench.process([])["status"] == "failed"
    bench.process(tiny.files())
    assert bench.statuses() == ["analysed"]


def test_an_altered_object_is_neither_delivered_nor_shown(bench, tiny, pacs, clients):
    bench.receive(tiny.files())
    bench.work()
    for (sha256,) in bench.sql("SELECT sha256 FROM outputs WHERE kind <> 'seg'"):
        path = bench.site.store.path(sha256)
        path.write_bytes(path.read_bytes().replace(b"not reviewed", b"was reviewed") + b"\0\0")
    assert "was altered" in bench.process([])["delivery_error"]
    assert (len(pacs.segs), pacs.reports) == (1, [])
    response = clients(bench.site)["auditor"].get("/results/1/images")
    assert (response.status_code, "was altered" in response.text) == (500, True)


def test_work_that_was_stamped_ahead_of_the_clock_is_seen_and_done(any_bench, tiny, clients):
    bench, client = any_bench, clients(any_bench.site)["auditor"]
    bench.receive(tiny.files())
    bench.sql(f"UPDATE studies SET last_arrival = {FAR}")
    assert "Still arriving" in client.get("/").text
    assert "cinebeat_arriving_studies 1" in client.get("/metrics").text
    bench.dispatcher.patrol()
    assert bench.enqueue() == [1]
    bench.sql(f"UPDATE jobs SET not_before = {FAR}")
    bench.dispatcher.patrol()
    with bench.write() as session:
        assert jobs.take_for_publishing(session, 1) == [1]
    bench.work()
    bench.sql(f"UPDATE deliveries SET not_before = {FAR}, leased_until = {FAR}")
    bench.dispatcher.patrol()
    assert bench.sql(f"SELECT id FROM deliveries WHERE {FAR} IN (not_before, leased_until)") == []


def test_a_lost_device_ends_the_process_and_leaves_the_job_to_the_next(bench, tiny, monkeypatch):
    lost = torch.AcceleratorError("CUDA error: unspecified launch failure")
    with monkeypatch.context() as patch:
        patch.setattr("worker.steps.analyse_exam", raising(lost))
        patch.setattr("torch.ones", raising(lost))
        patch.setattr("os._exit", sys.exit)
        with pytest.raises(SystemExit):
            bench.process(tiny.files())
    assert bench.statuses() == ["queued"]
    assert bench.process([])["status"] == "analysed"
