"""An outbox that an administrator can manage, against receivers on loopback."""

import numpy as np
import pytest
from pydicom import dcmread, uid

from db.database import Conflict
from db.queue import outbox, undelivered
from db.queue.requests import Batch
from db.queue.undelivered import Changed, Selection
from db.results.erasure import check_none_is_unsent
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.send import Peer
from tests.support.bench import Bench
from tests.support.pacs import RESULT_CLASSES, Pacs, jpeg_movie
from tests.support.servers import LOOPBACK
from worker.cli.terminal import Failure
from worker.service import doctor

ALL_BUT_SEG = [each for each in RESULT_CLASSES if each != uid.SegmentationStorage]


def failed_checks(bench):
    return {
        check.name: check.text for check in doctor.checks(bench.site.settings) if not check.passed
    }


def states(bench, kind):
    return bench.sql(f"SELECT DISTINCT state, attempt FROM v_deliveries WHERE kind = '{kind}'")


def test_a_refused_class_is_given_up_until_someone_asks(tiny, tmp_path, cli):
    with (
        Pacs(classes=ALL_BUT_SEG) as pacs,
        Bench(tmp_path, destinations=[pacs.destination]) as bench,
    ):
        bench.process(tiny.files())
        bench.deliver()
        assert (states(bench, "seg"), states(bench, "sr")) == ([("refused", 1)], [("sent", 1)])
        failed = failed_checks(bench)
        assert "PACS refused 1 object(s) of kind seg" in failed["outbox"]
        assert "does not take seg and slice_seg (Segmentation" in failed["destination PACS"]
        assert "does not accept Segmentation" in cli(bench, "outbox")
        cli(bench, "outbox", "retry", "--refused", destinations=[pacs.destination])
        bench.deliver()
        assert states(bench, "seg") == [("refused", 2)]
        with Bench(tmp_path, destinations=[pacs.destination | {"objects": ["sr"]}]) as changed:
            changed.deliver()
            assert states(changed, "seg") == [("cancelled", 2)]
            assert failed_checks(changed) == {}


def test_a_withdrawal_for_a_renamed_destination_is_reported_and_can_be_moved(any_bench, tiny, cli):
    bench = any_bench
    bench.process(tiny.files())
    bench.decide(1, accepted=False)
    bench.work()
    url = bench.site.settings.database_url
    with (
        Pacs("NEW") as new,
        Bench(
            bench.site.store.root.parent, destinations=[new.destination], database_url=url
        ) as now,
    ):
        with now.read() as session:
            (problem,) = undelivered.problems(session, now.site.settings.routes, only_urgent=True)
            with pytest.raises(Conflict, match="has not reached"):
                check_none_is_unsent(session, 1)
        assert "wait for PACS, which is not a destination" in problem
        with pytest.raises(Failure, match="need --decisions"):
            cli(now, "outbox", "cancel", "--to", "PACS")
        with pytest.raises(Conflict, match="NWE is not a destination"):
            cli(now, "outbox", "reroute", "--from", "PACS", "--to", "NWE")
        cli(
            now,
            "outbox",
            "reroute",
            "--from",
            "PACS",
            "--to",
            "NEW",
            destinations=[new.destination],
        )
        now.deliver()
        assert "withdrawn" in new.received[-1].SeriesDescription
        assert new.received[-1] is new.reports[0]
        with now.read() as session:
            check_none_is_unsent(session, 1)
            assert undelivered.summary(session) == []
        assert now.problems() == []


def test_rerouting_doubles_nothing_and_leaves_what_is_not_taken(tiny, tmp_path, pacs):
    old = Pacs("OLD").destination | {"objects": ["sr", "seg"]}
    with Bench(tmp_path, destinations=[old, pacs.destination | {"objects": ["sr"]}]) as bench:
        bench.process(tiny.files())
        chosen, routes = Selection(destination="OLD"), bench.site.settings.routes
        with bench.write() as session:
            assert undelivered.reroute(session, chosen, "PACS", routes, "x") == Changed(1, left=1)
            assert undelivered.cancel(session, chosen, "x") == Changed(1)
        bench.deliver()
        assert len(pacs.received) == 1


def test_withdrawals_and_fresh_results_pass_a_backlog(any_bench, tiny):
    bench = any_bench
    bench.process(tiny.files())
    bench.decide(1, accepted=False)
    for request in ({}, {}, {"request": Batch(deliver=True)}):
        bench.receive(tiny.copy().as_study().files(), **request)
        bench.work()
    bench.sql(
        """
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO deliveries (output_id, study_id, destination, state, attempt, priority,
            not_before, created_at)
        SELECT output_id, study_id, destination, state, 3, priority, '2020-01-01', created_at
        FROM deliveries, n WHERE id = (SELECT max(id) FROM deliveries WHERE study_id = 2)
        """
    )
    order = []
    for _ in range(4):
        with bench.read() as session:
            order.append(outbox.next_study(session, "PACS"))
        bench.sql(f"UPDATE deliveries SET state = 'sent' WHERE study_id = {order[-1]}")
    assert order == [1, 3, 2, 4]


@pytest.mark.parametrize("syntaxes", [None, [uid.ImplicitVRLittleEndian], [uid.JPEGBaseline8Bit]])
def test_a_compressed_object_is_decompressed_only_for_a_peer_that_needs_it(syntaxes, tmp_path):
    path = jpeg_movie(tmp_path)
    both = [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit]
    with Pacs(syntaxes=syntaxes or both) as pacs:
        peer = Peer(ae_title="PACS", host=LOOPBACK, port=pacs.port, calling_ae_title="CINEBEAT")
        with DimseArchive(peer).storing([path]) as storage:
            storage.store(path)
    (got,), sent = pacs.received, dcmread(path)
    assert got.file_meta.TransferSyntaxUID == (syntaxes or both)[-1]
    assert got.SOPInstanceUID == sent.SOPInstanceUID
    assert np.array_equal(got.pixel_array, sent.pixel_array)


def test_a_fresh_result_does_not_wait_for_the_rest_of_a_slow_study(bench, tiny, pacs, monkeypatch):
    monkeypatch.setattr("worker.service.delivery.TURN_SECONDS", 0)
    bench.receive(tiny.files(), Batch(deliver=True))
    bench.work()
    fresh = tiny.copy().as_study(PatientID="FRESH")

    def meanwhile(event, dataset):
        if len(pacs.raw) == 1:
            bench.receive(fresh.files())
            bench.work()
        return 0

    pacs.answer = meanwhile
    bench.deliver()
    bench.deliver()
    assert [each.PatientID == "FRESH" for each in pacs.received] == [False, True, True, False]
