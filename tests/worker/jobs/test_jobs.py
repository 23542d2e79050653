"""Studies through the real intake, jobs and delivery, one step at a time."""

import logging
import stat

import pytest
from pydicom import uid

from db.database import Conflict
from db.queue import undelivered
from dicom_io.network.status import Status
from pipeline.measurements import MEASUREMENTS
from tests.support import forms, reports
from tests.support.bench import Bench
from tests.support.pacs import RESULT_CLASSES, Pacs
from tests.support.studies import Scan, encoded
from worker.audit.replay import replay
from worker.ingest.intake import Intake
from worker.logs import JsonLines
from worker.report import canvas
from worker.report.result import from_json


def test_every_number_agrees_in_the_report_the_json_the_database_and_the_figure(
    any_bench, pacs, scan, monkeypatch, request
):
    drawn, text = [], canvas.Canvas.text
    monkeypatch.setattr(
        canvas.Canvas,
        "text",
        lambda c, x, y, t, *a, **k: drawn.append(t) or text(c, x, y, t, *a, **k),
    )
    row = any_bench.process(scan.files())
    result = any_bench.result(row["id"])
    values = {key: value for key, value in from_json(result).values.items() if value is not None}
    assert dict(any_bench.sql("SELECT key, value FROM v_measurements")) == values
    groups = reports.groups(pacs.reports[0])
    reported = reports.numbers(
        i for name, items in groups.items() if "AHA" not in name for i in items
    )
    for key, value in values.items():
        m = MEASUREMENTS[key]
        assert reported[m.code.value, m.unit, m.phase] == [value]
        assert m.group not in ("lv", "rv") or m.unit == "ms" or m.text(value) in drawn
    assert all(f"{value:.1f}" in drawn for value in result["segments"]["thickness_mm"])
    assert [dataset.SOPClassUID for dataset in pacs.received][-1] == uid.Comprehensive3DSRStorage
    assert any_bench.problems() == []
    request.getfixturevalue("recomputed")
    assert replay(any_bench.site, row["id"], "auditor") == ([], [])


def test_our_own_results_and_unrelated_series_start_nothing_new(bench, pacs, scan):
    first = bench.process(scan.files())
    bench.receive(pacs.raw)
    assert bench.enqueue() == []
    localiser = forms.duplicate(scan, slice(1)).as_series(
        9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    forms.implicit_vr(scan)
    assert bench.process([*localiser.files(), *scan.files()[:9]]) == first
    assert len(pacs.received) == 8


def test_a_sender_that_pauses_gets_a_refusal_and_then_a_result_that_replaces_it(
    tmp_path, pacs, scan
):
    with Bench(
        tmp_path, destinations=[pacs.destination], report={"refusal_after_seconds": 0.001}
    ) as bench:
        files = scan.files()
        assert bench.process(files[:45])["refusal_code"] == "missing_phases"
        assert pacs.received == []
        for _ in range(2):
            bench.dispatcher.patrol()
            bench.process([])
        assert ["missing_phases: Slice 6 of 6" in reports.texts(r) for r in pacs.received] == [True]
        bench.process(files[30:])
        assert bench.statuses() == ["superseded", "analysed"]
        assert reports.predecessor(pacs.reports[1]) == pacs.reports[0].SOPInstanceUID
        assert "rev 2" in pacs.reports[1].SeriesDescription
        assert bench.problems() == []


def test_a_study_with_no_cine_sends_nothing(tmp_path, pacs, scan):
    with Bench(
        tmp_path, destinations=[pacs.destination], report={"refusal_after_seconds": 0.001}
    ) as bench:
        assert (
            bench.process(scan.update(ScanningSequence="SE").files()[:9])["refusal_code"]
            == "no_cine"
        )
        bench.dispatcher.patrol()
        bench.process([])
        assert pacs.received == []
        assert bench.sql("SELECT DISTINCT used FROM instances") == [(False,)]


def test_other_pixels_under_a_known_uid_are_kept_and_shown(bench, scan):
    bench.receive(scan.files())
    row = bench.process(forms.inverted(Scan(scan.slices[3:4])).files()[:1])
    history = bench.history(row["id"])
    assert (row["refusal_code"], len(history["instances"])) == ("conflicting_images", 81)
    assert "with other content" in history["conflicts"][0]["message"]


def test_a_full_disk_acknowledges_nothing(tmp_path, scan):
    with Bench(tmp_path, listener={"min_free_mb": 1e12}) as bench:
        assert (
            Intake(bench.site).take(encoded(scan.images[0]), "SCANNER") is Status.OUT_OF_RESOURCES
        )
        assert bench.sql("SELECT count(*) FROM instances") == [(0,)]


def test_hostile_values_become_no_path_and_files_are_private(tmp_path, scan):
    scan.update(PatientID="../../x", StudyInstanceUID="../../y", SOPInstanceUID="/tmp/z")
    with Bench(tmp_path, migrate=True) as bench:
        bench.receive(scan.files()[:2])
        root = bench.site.store.root
        files = {path: path.stat().st_mode for path in root.rglob("*") if path.is_file()}
    assert {len(path.name) for path in files if path.parent != root} == {64}
    assert {stat.S_IMODE(mode) & 0o077 for mode in (root.stat().st_mode, *files.values())} == {0}


def test_a_failure_is_retried_and_names_no_patient(bench, scan, monkeypatch, caplog):
    def broken(*_):
        raise ValueError("SYNTHETIC^PHANTOM")

    caplog.set_level(logging.INFO)
    with monkeypatch.context() as patch:
        patch.setattr("worker.steps.analyse", broken)
        row = bench.process(scan.files())
    assert (row["status"], row["error"].split()[0]) == ("queued", "ValueError")
    assert bench.process([])["status"] == "analysed"
    lines = [JsonLines().format(record) for record in caplog.records]
    assert any('"job": 1' in line for line in lines)
    assert "SYNTHETIC" not in row["error"] + "".join(lines)


def test_a_replay_says_what_is_missing(bench, scan):
    job = bench.process(scan.files()[:30])["id"]
    assert replay(bench.site, job, "auditor") == ([], [])
    model = bench.site.store.model_path(bench.rows()[0]["model"])
    (model / "fold0.flow.safetensors").unlink()
    with pytest.raises(Conflict, match=f"Model {model.name} is missing"):
        replay(bench.site, job, "auditor")
    assert bench.problems()[0].startswith(f"model {model.name}")
    lost = bench.history(job)["instances"][4]["sha256"]
    bench.site.store.unlink(lost)
    with pytest.raises(Conflict, match=f"{lost} is missing"):
        replay(bench.site, job, "auditor")


def abort(event, _):
    event.assoc.abort()
    return 0xC000


def test_every_kind_of_bad_destination_gets_its_results_in_the_end_and_holds_up_no_other(
    tmp_path, scan
):
    good, picky, down = Pacs("GOOD"), Pacs("PICKY", RESULT_CLASSES[2:]), Pacs("DOWN")
    unwell = {name: Pacs(name) for name in ("FULL", "ABORTS", "SLOW", "WARNS", "ABORTS_ON_SEG")}
    unwell["FULL"].answer = lambda *_: 0xA700
    unwell["WARNS"].answer = lambda *_: 0xB000
    unwell["ABORTS"].answer = abort
    unwell["ABORTS_ON_SEG"].answer = lambda event, dataset: (
        abort(event, 0) if dataset.Modality == "SEG" else 0
    )
    unwell["SLOW"].answer = lambda *_: unwell["SLOW"].closing.wait(30) and 0xC000
    destinations = [p.destination for p in (down, *unwell.values(), picky)]
    destinations[3] |= {"timeout_seconds": 1, "objects": ["sr"]}
    destinations.append(good.destination | {"objects": ["sr", "summary"]})
    running = [pacs.start() for pacs in (good, picky, *unwell.values())]
    try:
        with Bench(tmp_path, destinations=destinations) as bench:
            assert bench.process(scan.files())["delivery_error"]
            assert [
                len(p.received) for p in (good, picky, unwell["WARNS"], unwell["ABORTS_ON_SEG"])
            ] == [2, 4, 8, 6]
            with bench.read() as session:
                stuck = {row[1]: (row[3], row[-1]) for row in undelivered.by_result(session)}
            assert {name: count for name, (count, _) in stuck.items()} == {
                "DOWN": 8, "FULL": 8, "ABORTS": 8, "SLOW": 1, "PICKY": 4, "ABORTS_ON_SEG": 2,
            }  # fmt: skip
            assert "0xA700" in stuck["FULL"][1]
            bench.sql(
                "UPDATE deliveries SET attempt = 300 WHERE destination = 'DOWN'"
            )  # a day of tries
            bench.deliver()
            running.append(down.start())
            unwell["SLOW"].closing.set()
            for pacs in unwell.values():
                pacs.answer = lambda *_: 0
            del destinations[3]["timeout_seconds"]  # a busy host takes longer than that to answer
            with Bench(tmp_path, destinations=destinations) as restarted:
                restarted.deliver()
            assert bench.sql(
                "SELECT DISTINCT destination FROM deliveries WHERE state <> 'sent'"
            ) == [("PICKY",)]
            assert unwell["FULL"].raw[:8] == unwell["FULL"].raw[-8:] == down.raw
    finally:
        for pacs in running:
            pacs.__exit__()
