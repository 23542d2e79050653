"""Studies pulled from a real Orthanc, and their results returned to it."""

from contextlib import nullcontext
from dataclasses import replace
from datetime import date, timedelta
from itertools import count

import pytest
from pydicom import uid
from pynetdicom import build_context

from db.database import Conflict
from db.queue import jobs, orders, pulls
from db.queue.pulls import Origin
from db.queue.requests import Batch
from db.results.erasure import erase
from dicom_io.network.dimse import FIND, DimseArchive
from dicom_io.network.send import Peer, Rejected, Throttled, associated
from dicom_io.network.web import WebArchive
from tests.support.bench import Bench
from tests.support.pacs import rejection_note
from tests.support.servers import LOOPBACK, Orthanc
from tests.support.stand_ins import capture, localiser
from tests.support.studies import Scan
from worker.cli.demo import free_port
from worker.cli.terminal import Failure, console
from worker.ingest.intake import Intake
from worker.ingest.orders import ask, carry_out_next
from worker.ingest.pull import Fate, Puller
from worker.ingest.remotes import probe
from worker.ingest.search import Query
from worker.service.delivery import Sender
from worker.service.polling import Watcher
from worker.service.processes import listening

HOUR = timedelta(hours=1)
NUMBERS = count(1)


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def orthanc(port):
    with Orthanc(port) as running:
        yield running


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("worker.ingest.pull.PAUSES_SECONDS", (0.05, 0.05, 0.05))


def new_study(tiny, **values):
    """Of a patient of its own, in two series."""
    name = f"P{next(NUMBERS)}"
    usual = {"PatientID": name, "AccessionNumber": name, "StudyDate": "20200101"}
    scan = tiny.copy().as_study(**usual | values)
    Scan(scan.slices[:3]).update(SeriesInstanceUID=uid.generate_uid())
    return scan, scan.images[0]


def bench_of(tmp_path, remote, port=0, database_url=None, **source):
    listener = {"quiet_seconds": HOUR.total_seconds()} | ({"port": port} if port else {})
    sources = [remote | {"studies_per_minute": 6000} | source]
    return Bench(
        tmp_path,
        sources=sources,
        destinations=[remote],
        listener=listener,
        database_url=database_url,
    )


def puller_of(bench):
    return Puller(bench.site, bench.site.settings.sources[0])


def pull(bench, image, **request):
    puller = puller_of(bench)
    (study,) = puller.search(Query(study_uid=image.StudyInstanceUID))
    return puller.pull(study, Batch(**request))


def queued(bench):
    return bench.sql("SELECT priority FROM jobs WHERE status = 'queued'")


def at_call(monkeypatch, owner, name, number, action):
    original, calls = getattr(owner, name), count(1)

    def counted(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)


@pytest.mark.parametrize("way", ["get", "move", "dicomweb"])
def test_there_and_back_with_orthanc_restarted_on_each_way(
    way, orthanc, port, tiny, tmp_path, cli, monkeypatch
):
    scan, first = new_study(tiny)
    others = localiser(scan) + capture(scan)
    orthanc.put(scan.files() + others)
    before = orthanc.uids(first.StudyInstanceUID)
    remote = orthanc.dicomweb if way == "dicomweb" else orthanc.dimse
    source = remote | ({} if way == "dicomweb" else {"retrieve": way})
    at_call(monkeypatch, Intake, "take", 10, orthanc.stop)
    at_call(monkeypatch, console, "print", 1, orthanc.start)
    at_call(monkeypatch, Sender, "_send_one", 2, orthanc.stop)
    with bench_of(tmp_path, remote, port) as bench:
        with listening(bench.site) if way == "move" else nullcontext():
            words = "pull", "--accession", first.AccessionNumber, "--deliver"
            said = cli(bench, *words, sources=[source], listener={"min_free_mb": 1})
        assert said.startswith("Waiting for ORTHANC")
        assert "fetched, 48 new" in said
        held = sorted(sop_uid for (sop_uid,) in bench.sql("SELECT sop_uid FROM instances"))
        assert held == sorted(image.SOPInstanceUID for image in scan.images)
        assert queued(bench) == [(2,)]
        bench.work()
        bench.deliver()
        assert sorted(bench.sql("SELECT state FROM deliveries")) == [("pending",), ("sent",)]
        orthanc.start()
        bench.deliver()
        assert "1 here already" in cli(bench, *words, sources=[source])
        bench.work()
        made = {each for (each,) in bench.sql("SELECT sop_uid FROM outputs WHERE kind != 'page'")}
        assert (len(made), orthanc.uids(first.StudyInstanceUID)) == (2, before | made)
        assert (bench.statuses(), bench.problems()) == (["analysed"], [])


@pytest.fixture(scope="module")
def stored(orthanc, tiny_phantom):
    scan, first = new_study(tiny_phantom, StudyDate="20190304", StudyDescription="Cardiac MR")
    orthanc.put(scan.files())
    return first


def test_nothing_is_delivered_until_a_pull_asks_for_it(
    orthanc, stored, tiny, tmp_path, database_url
):
    with bench_of(tmp_path, orthanc.dimse, database_url=database_url) as bench:
        assert pull(bench, stored).fate is Fate.FETCHED
        bench.work()
        assert (bench.statuses(), bench.sql("SELECT id FROM deliveries")) == (["analysed"], [])
        assert pull(bench, stored, deliver=True).fate is Fate.HERE
        assert queued(bench) == [(2,)]
        bench.work()
        assert bench.sql("SELECT count(*), min(priority) FROM deliveries") == [(2, 2)]


@pytest.mark.parametrize("way", ["dimse", "dicomweb"])
def test_each_key_finds_its_study_and_no_other(way, orthanc, stored, tmp_path, cli):
    remote = getattr(orthanc, way)
    with bench_of(tmp_path, remote) as bench:
        assert "answers" in probe(bench.site.settings.sources[0], bench.site.settings)

        def found(*words, **source):
            return cli(bench, "pull", "--dry-run", *words, sources=[remote | source])

        days = "--study-from", "2019-03-04", "--study-to", "20190304"
        for words in (("--patient", stored.PatientID), ("--accession", stored.PatientID), days):
            assert [line.split()[-1] for line in found(*words).splitlines()[1:]] == [
                stored.StudyInstanceUID
            ]
        assert "no such study" in found("--patient", stored.PatientID.lower())
        assert "no such study" in found(*days, study_description="(?i)knee")
        for words in ((), ("--patient", "*"), ("--patient", ""), ("--study-to", "2020-01-01")):
            assert found(*words) == ""
        with pytest.raises(Conflict, match="among: ORTHANC"):
            found("--from", "OTHER", *days)
        with pytest.raises(Failure, match="doctor"):
            cli(bench, "pull", *days, sources=[orthanc.dimse | {"port": free_port()}])


def test_an_anonymised_date_is_found_by_its_year(orthanc, tiny, tmp_path):
    scan, first = new_study(tiny, StudyDate="20120000")
    orthanc.put(scan.files()[:1])
    with bench_of(tmp_path, orthanc.dimse) as bench:
        found = puller_of(bench).search(Query(days=(date(2011, 12, 31), date(2012, 12, 31))))
    assert [study.uid for study in found] == [first.StudyInstanceUID]


def test_a_study_that_is_still_growing_waits_out_the_quiet_period(
    orthanc, tiny, tmp_path, monkeypatch
):
    scan, first = new_study(tiny)
    orthanc.put(scan.files()[:8])
    at_call(monkeypatch, Intake, "take", 8, lambda: orthanc.put(scan.files()[8:16]))
    with bench_of(tmp_path, orthanc.dicomweb) as bench:
        assert pull(bench, first).instances == 16
        assert queued(bench) == []
        assert len(bench.enqueue()) == 1


def test_part_of_a_study_is_held_back_while_its_pull_may_go_on(
    orthanc, stored, tiny, tmp_path, monkeypatch
):
    def interrupt():
        raise KeyboardInterrupt

    with bench_of(tmp_path, orthanc.dicomweb) as bench:
        at_call(monkeypatch, Intake, "take", 11, interrupt)
        with pytest.raises(KeyboardInterrupt):
            pull(bench, stored)
        bench.dispatcher.patrol()
        assert bench.enqueue() == []
        monkeypatch.setattr(pulls, "HOLD", timedelta(0))
        bench.dispatcher.patrol()
        with bench.read() as session:
            assert jobs.quiet_studies(session, timedelta(0)) == [1]
        monkeypatch.setattr(pulls, "HOLD", HOUR)
        assert pull(bench, stored).instances == 38


@pytest.mark.parametrize("moment", [1, 2], ids=["before the first image", "midway"])
def test_a_study_that_is_pushed_during_its_move_is_live(
    moment, orthanc, port, tiny, tmp_path, monkeypatch
):
    scan, first = new_study(tiny)
    files = scan.files()
    orthanc.put(files[:2] + files[-2:])
    (pushed := tmp_path / "pushed").write_bytes(files[0])

    def push():
        peer = Peer(ae_title="CINEBEAT", host=LOOPBACK, port=port, calling_ae_title="ORTHANC")
        with DimseArchive(peer).storing([pushed]) as storage:
            storage.store(pushed)

    at_call(monkeypatch, DimseArchive, "retrieve", moment, push)
    with bench_of(tmp_path, orthanc.dimse, port, retrieve="move") as bench, listening(bench.site):
        assert pull(bench, first).fate is Fate.FETCHED
        bench.enqueue()
        assert bench.sql("SELECT request FROM jobs") == [("{}",)]


def test_ctrl_c_aborts_the_association(orthanc):
    peer = Peer(**orthanc.dimse, calling_ae_title="CINEBEAT")
    with pytest.raises(KeyboardInterrupt), associated(peer, [build_context(FIND)]) as association:
        raise KeyboardInterrupt
    assert association.is_aborted


@pytest.mark.parametrize(
    ("mover", "senders", "live"),
    [
        ("PACS", ["PACS", "PACS"], False),
        ("PACS", ["NODE1", "NODE2"], False),
        ("PACS", ["SCANNER", "PACS"], True),
        (None, ["PACS"], True),
    ],
)
def test_an_archive_that_marks_nothing_is_told_by_its_title(mover, senders, live, tiny, tmp_path):
    scan, first = new_study(tiny)
    with Bench(tmp_path) as bench:
        with bench.write() as session:
            pulls.hold(session, first.StudyInstanceUID, first.PatientID, Batch(), mover)
        for file, sender in zip(Scan(scan.slices[:1]).files(), senders, strict=False):
            Intake(bench.site).take(file, sender)
        bench.enqueue()
        assert queued(bench) == ([(1,)] if live else [])


def test_a_moved_image_that_comes_late_is_not_live_and_an_unasked_one_is_dropped(tiny, tmp_path):
    (asked, first), (unasked, _) = new_study(tiny), new_study(tiny)
    with Bench(tmp_path) as bench:
        with bench.write() as session:
            pulls.hold(session, first.StudyInstanceUID, first.PatientID, Batch(), "PACS")
            pulls.release(session, first.StudyInstanceUID, None)
        for scan in (asked, unasked):
            Intake(bench.site).take(Scan(scan.slices[:1]).files()[0], "PACS", origin=Origin.MOVED)
        bench.enqueue()
        assert (queued(bench), len(bench.stored_files())) == ([(2,)], 1)


@pytest.mark.parametrize("way", ["get", "move"])
def test_files_of_another_patient_than_the_index_names_are_not_taken(
    way, orthanc, port, tiny, tmp_path
):
    scan, first = new_study(tiny)
    orthanc.put(scan.files()[:1])
    with bench_of(tmp_path, orthanc.dimse, port, retrieve=way) as bench, listening(bench.site):
        puller = puller_of(bench)
        (study,) = puller.search(Query(study_uid=first.StudyInstanceUID))
        pulled = puller.pull(replace(study, patient_id="MERGED"), Batch(deliver=True))
        assert (pulled.fate, bench.sql("SELECT id FROM studies")) == (Fate.INCOMPLETE, [])
        assert ("another PatientID" if way == "get" else "listener's log") in pulled.problem


def test_part_of_a_study_is_not_delivered_even_if_only_a_count_tells(
    orthanc, tiny, tmp_path, monkeypatch
):
    scan, first = new_study(tiny)
    orthanc.put(scan.files()[:8])
    with bench_of(tmp_path, orthanc.dicomweb) as bench:
        puller = puller_of(bench)
        (study,) = puller.search(Query(study_uid=first.StudyInstanceUID))
        (series,) = puller.listing(study)
        unlisted = replace(series, sop_uids=frozenset(), exact=False, count=10)
        monkeypatch.setattr(puller, "listing", lambda _: [unlisted])
        assert "2 instance(s) did not come" in puller.pull(study, Batch(deliver=True)).problem
        bench.work()
        bench.work()
        assert (len(bench.statuses()), bench.sql("SELECT id FROM deliveries")) == (1, [])


def test_a_source_that_asks_for_a_pause_gets_one(orthanc, stored, tmp_path, monkeypatch):
    def throttle():
        raise Throttled(0)

    for call in ("find", "retrieve"):
        at_call(monkeypatch, WebArchive, call, 1, throttle)
    with bench_of(tmp_path, orthanc.dicomweb) as bench:
        said = []
        puller = Puller(bench.site, bench.site.settings.sources[0], said.append)
        (study,) = puller.search(Query(study_uid=stored.StudyInstanceUID))
        assert puller.pull(study, Batch()).instances == 48
        assert ["it is busy" in line for line in said] == [True, True]


def test_a_move_with_no_listener_says_so(orthanc, stored, tmp_path):
    with bench_of(tmp_path, orthanc.dimse, retrieve="move") as bench:
        pulled = pull(bench, stored)
        assert (pulled.fate, bench.sql("SELECT study_uid FROM pulls")) == ("incomplete", [(None,)])
        assert "48 instance(s) did not come" in pulled.problem
        assert "listener" in pulled.problem


def test_a_rejection_note_in_the_archive_comes_with_its_study(orthanc, tiny, tmp_path):
    scan, first = new_study(tiny)
    notes = [rejection_note(scan.slices[-1], code) for code in ("113001", "113039")]
    orthanc.put(scan.files() + notes)
    with bench_of(tmp_path, orthanc.dimse) as bench:
        assert pull(bench, first).instances == 49
        bench.work()
        assert bench.result(1)["cine"]["slices"] == 5


def test_a_span_of_days_with_too_many_matches_is_halved(orthanc, stored, tmp_path, monkeypatch):
    find = DimseArchive.find

    def limited(self, level, match, fields):
        if match.get("StudyDate", "").startswith("20190301-2019033"):
            raise Rejected("too many")
        return find(self, level, match, fields)

    monkeypatch.setattr(DimseArchive, "find", limited)
    with bench_of(tmp_path, orthanc.dimse) as bench:
        found = puller_of(bench).search(Query(days=(date(2019, 3, 1), date(2019, 3, 31))))
    assert [study.uid for study in found] == [stored.StudyInstanceUID]


def test_a_missed_study_is_fetched_with_the_previous_one_and_stays_erased(
    orthanc, stored, tiny, tmp_path
):
    scan, _ = new_study(tiny, PatientID=stored.PatientID, StudyDate=f"{date.today():%Y%m%d}")
    orthanc.put(scan.files())
    with bench_of(tmp_path, orthanc.dicomweb) as bench:
        source = bench.site.settings.sources[0]
        Watcher(bench.site, source).fetch_missed()
        assert queued(bench) == []
        bench.work()
        Watcher(bench.site, source).fetch_previous()
        bench.work()
        assert bench.sql("SELECT study_date FROM studies WHERE id > 1") == [("20190304",)]
        assert bench.statuses() == ["analysed", "analysed"]
        assert bench.sql("SELECT DISTINCT study_id, priority FROM deliveries") == [(1, 1)]
        with bench.write() as session:
            for study_id in (1, 2):
                erase(session, study_id, "administrator", bench.site.store.unlink)
        orthanc.put(Scan(scan.slices[:1]).as_series(7).files())
        Watcher(bench.site, source).fetch_missed()
        assert bench.sql("SELECT erased FROM studies") == [(1,), (1,)]
        assert bench.sql("SELECT study_uid, contents FROM pulls") == [(None, "erased")]


def test_the_service_carries_out_orders_and_then_forgets_whom_they_named(
    orthanc, stored, tmp_path, database_url
):
    with bench_of(tmp_path, orthanc.dicomweb, database_url=database_url) as bench:
        settings, day = bench.site.settings, date(2019, 3, 4)
        with bench.write() as session:
            with pytest.raises(Conflict, match="Give a study UID"):
                ask(session, settings, "admin", patient_id=" ", accession="")
            wanted = ask(session, settings, "admin", patient_id=stored.PatientID, last_day=day)
            orders.cancel(session, ask(session, settings, "admin", first_day=day), "admin")
            assert orders.claim(session, wanted)  # by a dispatcher that then dies
        step = bench.site, settings.sources[0], puller_of(bench)
        assert not carry_out_next(*step)
        bench.sql("UPDATE pull_orders SET touched_at = '2020-01-01 00:00:00'")
        assert (carry_out_next(*step), carry_out_next(*step)) == (True, False)
        with bench.read() as session:
            assert [(o.state, o.studies, o.counts, o.query) for o in orders.recent(session)] == [
                ("cancelled", None, {}, {}),
                ("done", 1, {"fetched": 1}, {}),
            ]
        with bench.write() as session:
            ask(session, settings, "admin", accession="MISTYPED")
        assert carry_out_next(*step)
        assert bench.sql("SELECT state FROM pull_orders WHERE id = 3") == [("failed",)]
        assert stored.PatientID not in str(bench.sql("SELECT details FROM events"))
        assert queued(bench) == [(2,)]
