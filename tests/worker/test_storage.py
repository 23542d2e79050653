"""The file store and the database stay true to each other."""

import pytest

from db.queue import jobs
from db.queue.requests import Batch
from db.results import erasure
from tests.support.bench import Bench
from worker.settings import ConfigError
from worker.store import Store


def test_a_damaged_image_fails_the_job_and_is_mended_by_sending_it_again(bench, scan):
    bench.receive(scan.files())
    bench.stored_files()[0].write_bytes(b"")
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
        erasure.erase(session, 1, "test", any_bench.site.store.unlink)
    assert any_bench.stored_files() == []


def test_a_folder_that_had_a_database_url_gets_no_stray_database(tmp_path, postgres):
    with Bench(tmp_path, database_url=postgres.new_database()):
        pass
    with pytest.raises(ConfigError, match="CINEBEAT_DATABASE_URL"):
        Bench(tmp_path)
    assert not list(tmp_path.rglob("*.db"))


def test_an_archive_is_delivered_only_when_an_import_asks(bench, scan, pacs):
    for deliver, objects in ((False, 0), (False, 0), (True, 8), (True, 8)):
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


def test_a_database_is_not_opened_with_another_data_folder(tmp_path, postgres, cli, scan):
    with Bench(tmp_path / "service", database_url=postgres.new_database()) as bench:
        for files in ([], scan.files()[:2]):
            bench.receive(files)
            with pytest.raises(ConfigError, match=r"whose data_dir is .*service"):
                cli(bench, "erase", "SYNTHETIC", "--yes", data_dir=tmp_path / "default")
        assert len(bench.stored_files()) == 2
        assert "FAIL database: data_dir" in cli(bench, "doctor", data_dir=tmp_path / "default")
    with pytest.raises(ConfigError, match="does not belong to this database"):
        Bench(tmp_path / "service", database_url=postgres.new_database())


def test_a_folder_with_no_id_is_paired_only_if_it_has_the_databases_files(tmp_path, postgres, scan):
    url = postgres.new_database()
    with Bench(tmp_path / "service", database_url=url) as bench:
        bench.receive(scan.files()[:2])
        bench.sql("UPDATE installation SET data_dir = NULL")
    (tmp_path / "service" / "data" / "installation-id").unlink()
    for folder, database_url in (("default", url), ("service", postgres.new_database())):
        with pytest.raises(ConfigError, match="does not belong"):
            Bench(tmp_path / folder, database_url=database_url)
    with Bench(tmp_path / "service", database_url=url) as bench:
        assert bench.sql("SELECT id FROM installation") == [(bench.site.store.installation_id(),)]
