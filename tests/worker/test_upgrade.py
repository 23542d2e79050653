"""What the first release stored opens whole, and its decisions stand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import reports
from tests.support.bench import Bench
from tests.support.stand_ins import capture, localiser

HERE = Path(__file__).parent


def test_a_data_folder_of_the_first_release(
    release, phantom_scan, pacs, database_url, clients, tmp_path
):
    patients = "ACCEPTED", "REJECTED", "UNREVIEWED", "ERASED"
    scans = {name: phantom_scan.copy().as_study(PatientID=name) for name in patients}
    del scans["ERASED"].slices[3:]
    for name, scan in scans.items():
        scan.write(tmp_path / name)
    (tmp_path / "ACCEPTED" / "capture").write_bytes(
        *capture(scans["ACCEPTED"], PatientName="JONES")
    )
    arguments = tmp_path, json.dumps(pacs.destination), database_url or ""
    subprocess.run(
        [sys.executable, "-P", HERE / "release_site.py", *arguments],
        env=os.environ | {"PYTHONPATH": str(release)},
        check=True,
    )
    sent = len(pacs.received)
    assert sent == 6 + 6 + 6 + 2 + 6

    with Bench(tmp_path, destinations=[pacs.destination], database_url=database_url) as bench:
        rows = bench.rows()[::-1]
        assert [(r["patient_id"], r["status"], r["review_state"]) for r in rows] == [
            ("ACCEPTED", "superseded", "unreviewed"),
            ("ACCEPTED", "analysed", "accepted"),
            ("REJECTED", "analysed", "rejected"),
            ("UNREVIEWED", "analysed", "unreviewed"),
            ("", "refused", "unreviewed"),
        ]
        client = clients(bench.site)["reviewer"]
        for row, text in zip(
            rows,
            ("not the current one", "Agreed.", "Wrong contours.", "Not reviewed", "Erased study"),
            strict=True,
        ):
            assert text in client.get(f"/results/{row['id']}").text
        for path in ("", "audit", "stats", "api/predictions.csv", "metrics", "api/predictions/1"):
            assert client.get(f"/{path}").status_code == 200
        for row in rows[:-1]:
            for name in ("images", "report.pdf"):
                assert client.get(f"/results/{row['id']}/{name}").status_code == 200
        assert bench.problems() == []

        assert "JONES" not in re.search("<h1>.*</h1>", client.get("/results/1").text, re.S)[0]

        for name in ("ACCEPTED", "REJECTED", "UNREVIEWED"):
            bench.process(localiser(scans[name]))
        bench.process(scans["REJECTED"].update(PatientName="RENAMED").files())
        assert (bench.rows()[::-1], len(pacs.received)) == (rows, sent)

        old = rows[3]["id"]
        earlier = pacs.reports[-1]
        body = {"es_phase": 2}
        new = client.post(f"/api/predictions/{old}/corrections", json=body).json()["id"]
        bench.process([])
        assert bench.result(new)["lv"]["esv_ml"] == pytest.approx(
            bench.result(old)["curves"]["lv_volume_ml"][2], rel=0.1
        )
        client.post(f"/api/predictions/{new}/decision", json={"accepted": True})
        bench.process([])
        assert pacs.reports[-1].VerificationFlag == "VERIFIED"
        assert reports.lv_ef(pacs.reports[-1]) == bench.result(new)["lv"]["ef_percent"]
        assert reports.predecessor(pacs.reports[-1]) == earlier.SOPInstanceUID
        assert bench.problems() == []
