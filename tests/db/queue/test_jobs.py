"""The rules for jobs, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import IntegrityError

from db.database import SCHEMA_REVISION, Conflict, Database
from db.queue import jobs, outbox
from db.queue.requests import Batch
from db.results import reviews
from db.tables import Base
from tests.support.bench import NOW

BACKGROUND = Batch()


@pytest.fixture
def bench(any_bench):
    return any_bench


@pytest.fixture(scope="module")
def files(phantom_scan):
    return phantom_scan.copy(slice(1)).files()


def other_study(phantom_scan, **values):
    return phantom_scan.copy(slice(1)).as_study(**values).files()[:1]


def accept(bench, prediction, **options):
    with bench.write() as session:
        decision = {"accepted": True, "label": None, "comment": "", "seen_review": None} | options
        reviews.decide(session, prediction, reviewer="reviewer", **decision)
    return bench.enqueue()[0]


def test_the_migrations_make_the_schema_that_the_code_uses(bench):
    assert bench.sql("SELECT version_num FROM alembic_version") == [(SCHEMA_REVISION,)]
    with bench.site.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_study_waits_for_quiet_and_repeats_start_nothing(bench, files):
    bench.receive(files[:3])
    with bench.read() as session:
        assert jobs.quiet_studies(session, timedelta(seconds=60)) == []
    assert bench.enqueue() == [1]
    bench.pretend(1)
    bench.receive(files[:3])
    assert bench.enqueue() == []


def test_one_uid_with_two_patients_is_two_studies_and_a_shown_conflict(bench, phantom_scan, files):
    bench.receive([files[0], phantom_scan.copy(slice(1)).update(PatientID="OTHER").files()[0]])
    assert bench.enqueue() == [1, 2]
    assert [c["study_id"] for job in (1, 2) for c in bench.history(job)["conflicts"]] == [2, 1]


def test_racing_listeners_dispatchers_and_workers_each_do_a_thing_once(bench, files):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: bench.receive(files[n % 2 :] + files[:1]), range(6)))
        list(pool.map(lambda _: bench.enqueue(), range(6)))
        (job,) = bench.enqueue()
        leases = list(pool.map(lambda _: bench.claim(job), range(6)))
    assert bench.sql("SELECT generation FROM studies") == [(len(files),)]
    assert sum(lease is not None for lease in leases) == 1


def test_only_the_highest_generation_becomes_current(bench, files):
    bench.receive(files[:2])
    slow = bench.claim(*bench.enqueue())
    bench.receive(files[2:])
    bench.pretend(*bench.enqueue(), ef=60)
    bench.pretend(slow, ef=20)
    assert bench.statuses() == ["superseded", "analysed"]
    assert bench.sql("SELECT prediction_id FROM v_deliveries") == [(2,)]
    with pytest.raises(IntegrityError):
        bench.sql("UPDATE predictions SET is_current = true")
    assert bench.problems() == []


def test_superseding_cancels_what_is_unsent_and_the_same_selection_adds_nothing(bench, files):
    for index, selection in enumerate("abb"):
        bench.receive([files[index]])
        bench.pretend(*bench.enqueue(), selection=selection)
    assert bench.statuses() == ["superseded", "analysed"]
    assert bench.sql("SELECT state FROM deliveries ORDER BY id") == [("cancelled",), ("pending",)]


def test_a_frozen_worker_cannot_commit_once_its_lease_has_passed_on(bench, files):
    bench.receive(files[:1])
    frozen = bench.claim(*bench.enqueue(), duration=-timedelta(seconds=1))
    bench.dispatcher.patrol()
    second = bench.claim(frozen.job_id)
    assert not bench.pretend(frozen, ef=1)
    assert bench.pretend(second, ef=2)
    assert not bench.pretend(frozen, ef=1)
    assert bench.sql("SELECT lv_ef_percent FROM v_predictions") == [(2,)]


def test_a_job_that_keeps_losing_its_worker_fails_visibly_and_can_be_retried(bench, files):
    bench.receive(files[:1])
    for _ in range(jobs.ATTEMPTS):
        bench.claim(*bench.enqueue(), duration=-timedelta(seconds=1))
        bench.dispatcher.patrol()
    assert (bench.enqueue(), bench.statuses()) == ([], ["failed"])
    assert "died" in bench.rows()[0]["error"]
    with bench.write() as session:
        jobs.retry(session, 1, "administrator")
    assert bench.pretend(*bench.enqueue())


def test_imports_wait_behind_live_studies_and_are_not_delivered(bench, phantom_scan):
    bench.receive(other_study(phantom_scan), BACKGROUND)
    (imported,) = bench.enqueue()
    bench.receive(other_study(phantom_scan))
    live, _ = bench.enqueue()
    with bench.write() as session:
        assert jobs.take_for_publishing(session, 1) == [live]
    assert bench.claim(imported) is None
    assert bench.pretend(live)
    assert bench.pretend(imported)
    assert bench.sql("SELECT prediction_id FROM v_deliveries") == [(live,)]


def test_an_import_does_not_silence_a_live_study(bench, files):
    bench.receive(files[:1])
    bench.enqueue()
    bench.receive(files[1:2], BACKGROUND)
    bench.pretend(*bench.enqueue())
    assert bench.sql("SELECT state FROM v_deliveries") == [("pending",)]


def test_a_live_arrival_of_an_imported_study_is_delivered(bench, files):
    bench.receive(files[:1], BACKGROUND)
    bench.pretend(*bench.enqueue(), selection="same")
    bench.receive(files[:1])
    bench.pretend(*bench.enqueue(), selection="same")
    assert bench.sql("SELECT prediction_id, state FROM v_deliveries") == [(1, "pending")]


@pytest.mark.parametrize(
    ("asked", "statuses"), [(False, ["analysed", "superseded"]), (True, ["superseded", "analysed"])]
)
def test_a_reanalysis_displaces_an_accepted_result_only_if_asked(asked, statuses, bench, files):
    bench.receive(files[:1])
    bench.pretend(*bench.enqueue(), selection="1")
    bench.claim(accept(bench, 1))
    with bench.write() as session:
        job = jobs.reanalyse(session, 1, Batch(replace_reviewed=asked), "administrator")
    bench.pretend(job, selection="1", model="n")
    assert bench.statuses() == statuses


def test_a_stray_instance_after_a_change_of_model_undoes_no_review(bench, files):
    bench.receive(files[:1])
    bench.pretend(*bench.enqueue(), selection="same")
    bench.claim(accept(bench, 1, accepted=False))
    bench.receive(files[1:2])
    bench.pretend(*bench.enqueue(), selection="same", model="newer")
    assert [row["review_state"] for row in bench.rows()] == ["rejected"]


def test_no_reviewer_overwrites_what_they_have_not_seen(bench, files):
    bench.receive(files[:1])
    bench.pretend(*bench.enqueue())
    accept(bench, 1)
    with pytest.raises(Conflict, match="has reviewed this meanwhile"):
        accept(bench, 1, accepted=False)
    accept(bench, 1, label="HCM", seen_review=1)
    bench.receive(files[1:2])
    proposed = bench.enqueue()[-1]
    bench.pretend(proposed)
    with pytest.raises(Conflict, match="has reviewed this meanwhile"):
        accept(bench, proposed, seen_review=1)
    accept(bench, proposed, seen_review=2)
    with pytest.raises(Conflict, match="newer result"):
        accept(bench, 1, seen_review=3)
    assert bench.sql("SELECT final_label FROM v_reviews ORDER BY id") == [
        ("NOR",),
        ("HCM",),
        ("HCM",),
    ]


def test_a_study_in_flight_to_a_destination_is_not_sent_twice_at_once(bench, files):
    bench.receive(files[:1])
    bench.pretend(*bench.enqueue())
    with bench.write() as session:
        assert len(outbox.take(session, "PACS", 1, timedelta(minutes=1))) == 1
    bench.receive(files[1:2])
    bench.pretend(*bench.enqueue())
    with bench.write() as session:
        assert outbox.take(session, "PACS", 1, NOW) == []


def test_processes_may_migrate_at_once(database_url, tmp_path):
    databases = [Database(database_url or f"sqlite:///{tmp_path}/new.db") for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Database.migrate, databases))
    with databases[0].engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM chain_head").scalar() == 1
    for database in databases:
        database.engine.dispose()
