"""The file store and the database stay true to each other."""

import pytest

from db.queue import jobs, studies
from db.queue.requests import Batch
from tests.support.bench import Bench
from worker.settings import ConfigError
from worker.store import Store


def stored_files(bench):
    return [path for path in (bench.site.store.root / "objects").rglob("*") if path.is_file()]


def test_a_damaged_image_fails_the_job_and_is_mended_by_sending_it_again(bench, scan):
    bench.receive(scan.files())
    stored_files(bench)[0].write_bytes(b"")
    row = bench.process([])
    assert (row["status"], "was altered" in row["error"]) == ("queued", True)
    assert bench.process(scan.files())["status"] == "analysed"
    assert bench.problems() == []


def test_erasure_finds_the_objects_of_an_attempt_that_never_committed(any_bench, scan, monkeypatch):
    any_bench.receive(scan.files())
    admit = Store.admit
    with monkeypatch.context() as patch:
        patch.setattr(Store, "admit", lambda *arguments: admit(*arguments) or 1 / 0)
        any_bench.work()
    assert any_bench.process([])["status"] == "analysed"
    with any_bench.write() as session:
        studies.erase(session, 1, "test", any_bench.site.store.unlink)
    assert stored_files(any_bench) == []


def test_a_folder_that_had_a_database_url_gets_no_stray_database(tmp_path, postgres):
    with Bench(tmp_path, database_url=postgres.new_database()):
        pass
    with pytest.raises(ConfigError, match="CINEBEAT_DATABASE_URL"):
        Bench(tmp_path)
    assert not list(tmp_path.rglob("*.db"))


def test_an_archive_is_delivered_only_when_an_import_asks(bench, scan, pacs):
    for deliver, objects in ((False, 0), (False, 0), (True, 6), (True, 6)):
        bench.receive(scan.files(), Batch(deliver=deliver))
        bench.process([])
        assert len(pacs.received) == objects


def test_retrying_an_imported_refusal_sends_nothing(tmp_path, scan, pacs):
    settings = {"destinations": [pacs.destination], "report": {"refusal_after_seconds": 1e-6}}
    with Bench(tmp_path, **settings) as bench:
        bench.receive(scan.files()[:20], Batch())
        bench.work()
        with bench.write() as session:
            jobs.retry(session, 1, "test")
        bench.work()
        bench.dispatcher.patrol()
        assert (bench.process([])["status"], pacs.received) == ("refused", [])
