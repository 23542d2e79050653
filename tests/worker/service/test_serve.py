"""`cinebeat serve` and `cinebeat demo` as real processes."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import reports, segs
from tests.support.installation import Installation, cinebeat
from tests.support.readers import errors_in, labels_by_dcmqi
from tests.support.servers import storescu, wait_until
from tests.support.studies import REAL, assemble
from worker.report import overlays

EXPERT_ML = {"ge-SCD0000101": (191, 141), "ge-SCD0000301": (230, 180)}
ATRIAL_SLICES = {"ge-SCD0000101": 2, "ge-SCD0002001": 2, "siemens-xa50": 1}


def survivors(config):
    def mentions(process):
        try:
            return str(config).encode() in (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if mentions(process)]


def test_the_demo_shows_a_result_and_leaves_nothing_running(tmp_path):
    (tmp_path / "worker").mkdir()
    (tmp_path / "worker" / "__init__.py").write_text("raise SystemExit('another package')")
    environment = os.environ | {
        "TMPDIR": str(tmp_path),
        "CINEBEAT_DATA_DIR": str(tmp_path / "real"),
    }
    done = cinebeat("demo", "--exit", cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("synthetic", "LV EF", "1. RVA", "cinebeat report"))
    assert not (tmp_path / "real").exists()
    assert survivors(tmp_path) == []


def test_the_real_studies_from_storescu_to_a_receiver(data, pacs, tmp_path):
    with Installation(
        tmp_path, destinations=[pacs.destination], listener={"quiet_seconds": 3}
    ) as site:
        service = site.start("serve")
        for name in REAL:
            assert storescu(site.port, data / "dicom" / name / "dicom").returncode == 0
        site.settle(400)
        listed = json.loads(site.run("audit", "list", "--json").stdout)
        assert [entry["status"] for entry in listed] == ["analysed"] * 4
        for name, entry in zip(REAL, reversed(listed), strict=True):
            check_real_study(data / "dicom" / name, entry, site, pacs, tmp_path / name)
        assert "SCD0" not in site.log.read_text()
        service.send_signal(signal.SIGTERM)
        assert service.wait(60) == 0
        assert survivors(site.config) == []


def check_real_study(study, entry, site, pacs, folder):
    folder.mkdir()
    own = [dataset for dataset in pacs.received if dataset.StudyInstanceUID == entry["study_uid"]]
    for number, dataset in enumerate(own):
        dataset.save_as(folder / f"{number}.dcm")
    faults = errors_in(folder)
    assert [
        e
        for e in faults
        if not (study.name.startswith("ge") and ("UI" in e or "invalid data values" in e))
    ] == []

    assembled, history = (
        assemble(study),
        json.loads(site.run("audit", "show", entry["id"], "--json").stdout),
    )
    result, outputs = (history["predictions"][0][key] for key in ("result", "outputs"))
    instances = {
        (f.instance.series.uid, f.instance.sop_uid) for phase in assembled.frames for f in phase
    }
    assert instances <= reports.evidence(own[-1])
    assert reports.lv_ef(own[-1]) == entry["lv_ef_percent"]
    for seg, phase in zip(own, ("ed_phase", "es_phase"), strict=False):
        true = {f.instance.sop_uid: f.position_mm for f in assembled.frames[result["cine"][phase]]}
        for _, source, position, _ in segs.frames(seg):
            assert position == pytest.approx(true[source.ReferencedSOPInstanceUID])

    stored = next(output["sha256"] for output in outputs if output["name"] == overlays.NAME)
    labels = overlays.Overlays(site.site.store.path(stored)).whole_labels()
    assert result["cine"]["trusted_labels"] == [1, 2, 3]
    assert (
        labels_by_dcmqi(folder / "0.dcm", assembled, folder / "dcmqi")
        == labels[result["cine"]["ed_phase"]]
    ).all()
    assert not labels[:, : ATRIAL_SLICES.get(study.name, 0)].any()
    if study.name in EXPERT_ML:
        assert segs.lv_dice(study, own[:2])[0] >= 0.9


def test_killing_serve_takes_its_worker_and_a_restart_finishes_the_study(pacs, scan, tmp_path):
    with Installation(tmp_path, destinations=[pacs.destination]) as site:
        service = site.start("serve")
        assert storescu(site.port, scan.write(tmp_path / "study")).returncode == 0
        site.wait(lambda: site.vitals().jobs["running"])
        service.kill()
        wait_until(lambda: not survivors(site.config), 30)
        service = site.start("serve")
        assert [row["status"] for row in site.settle()] == ["analysed"]
        assert len(pacs.reports) == 1
        site.kill(service, signal.SIGINT)
        assert service.wait(60) == 0
        assert "Traceback" not in site.log.read_text()
