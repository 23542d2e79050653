"""Many senders at once share commits, and each still gets its own true answer."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from pydicom import uid

from db.queue.studies import lock_study
from dicom_io.network.status import Status
from tests.support.bench import Bench
from tests.support.servers import wait_until
from tests.support.studies import encoded
from worker.ingest.intake import Intake
from worker.store import Store


def take_together(bench, files):
    intake = Intake(bench.site)
    with ThreadPoolExecutor(8) as senders:
        return list(senders.map(lambda file: intake.take(file, "SCANNER"), files))


def test_interleaved_studies_and_repeats_are_each_counted_once(any_bench, scan):
    studies = [scan.copy(slice(4)).as_study(PatientID=str(n)).files() for n in range(3)]
    files = [file for study in studies for file in study] * 2
    random.Random(0).shuffle(files)
    assert set(take_together(any_bench, files)) == {Status.SUCCESS}
    for number, study in enumerate(studies):
        rows = any_bench.sql(
            "SELECT i.generation, s.generation, sha256 FROM instances i "
            f"JOIN studies s ON s.id = study_id WHERE patient_id = '{number}' ORDER BY 1"
        )
        assert [row[:2] for row in rows] == [(n + 1, len(study)) for n in range(len(study))]
        assert {any_bench.site.store.path(row[2]).read_bytes() for row in rows} == set(study)


def test_a_commit_that_fails_acknowledges_none_of_its_files(any_bench, scan, monkeypatch):
    files = scan.files()
    any_bench.receive(files[:1])
    admit = Store.admit

    def failing(store, *staged):
        if any(file.sha256[0] in "012" for file in staged):
            raise OSError("the disk failed")
        admit(store, *staged)

    monkeypatch.setattr(Store, "admit", failing)
    statuses = [Status.SUCCESS, *take_together(any_bench, files[1:])]
    acknowledged = {
        (hashlib.sha256(file).hexdigest(),)
        for file, status in zip(files, statuses, strict=True)
        if status is Status.SUCCESS
    }
    assert Status.OUT_OF_RESOURCES in statuses
    assert set(any_bench.sql("SELECT sha256 FROM instances")) == acknowledged


def test_a_misplaced_element_does_not_hide_whose_file_it_is(bench, scan):
    file = encoded(scan.update(PatientID="P7").images[0])
    start = file.index(b"\x10\x00\x10\x00PN")
    bench.receive([file[:start] + b"\x29\x00\x10\x00LO\x02\x00AB" + file[start:]])
    assert bench.sql("SELECT patient_id, study_uid FROM studies") == [
        ("P7", scan.images[0].StudyInstanceUID)
    ]


@pytest.mark.parametrize("garbage", [b"", bytes(4000), b"Dear colleague, " * 99])
def test_bytes_that_name_nothing_are_not_acknowledged(garbage, bench, scan):
    file = scan.files()[0]
    meta = file[: 144 + int.from_bytes(file[140:144], "little")]
    assert Intake(bench.site).take(meta + garbage, "SCANNER") is Status.CANNOT_UNDERSTAND
    assert bench.enqueue() == []


def test_a_locked_study_holds_up_no_other(tmp_path, postgres, scan):
    locked, free = scan.files()[:2], scan.as_study().files()[:2]
    with Bench(tmp_path, database_url=postgres.new_database()) as bench:
        bench.receive([locked[0], free[0]])
        take = partial(Intake(bench.site).take, sender="SCANNER")
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        with ThreadPoolExecutor(2) as pool, bench.write() as session:
            lock_study(session, 1)
            blocked = pool.submit(take, locked[1])
            wait_until(lambda: bench.sql(waiting))
            assert pool.submit(take, free[1]).result(30) is Status.SUCCESS
        assert blocked.result() is Status.SUCCESS


def test_a_file_that_only_mentions_the_deflated_syntax_is_taken(bench, scan):
    scan.update(DerivationDescription=f"Was {uid.DeflatedExplicitVRLittleEndian}")
    assert Intake(bench.site).take(scan.files()[0], "SCANNER") is Status.SUCCESS
