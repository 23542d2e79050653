"""Statistics against counts made by hand."""

import json
import random
import re

import pytest

from db.audit import statistics
from db.audit.statistics import Ledger
from db.results import erasure
from pipeline.measurements import MEASUREMENTS
from tests.support.clinic import NEW, OLD
from worker.report.charts import quality


def counted(clinic):
    return Ledger(clinic.bench.site.database).read()


def figures(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_reanalysis_leaves_the_month_and_the_old_model_as_they_were(any_clinic):
    clinic = any_clinic
    clinic.today("2025-12-10")
    studies = [clinic.study(refusal="missing_phases"), *(clinic.study() for _ in range(4))]
    clinic.study(refusal="no_cine")
    (december,) = counted(clinic).rows("month")
    assert figures([december], "studies", "refused", "refused_percent") == [(5, 1, 20)]

    clinic.today("2026-01-05")
    for number in studies:
        clinic.reanalyse(number, 60)
    assert clinic.bench.rows(status="refused", model=OLD[:4])[0]["refusal_code"] == "no_cine"
    after = counted(clinic)
    assert after.rows("month")[0] == december
    assert figures(after.rows("month")[1:], "month", "studies", "reanalysed") == [("2026-01", 0, 5)]
    assert figures(after.rows("model"), "model", "studies", "refused_percent") == [
        (OLD[:12], 5, 20),
        (NEW[:12], 5, 0),
    ]
    assert figures(after.rows("scanner"), "studies", "refused_percent") == [(5, 20)]


def test_a_signed_study_with_no_suggestion_is_counted_but_neither_agrees_nor_differs(clinic):
    clinic.sign(clinic.study(label=None), label="DCM")
    clinic.sign(clinic.study(label="DCM"))
    clinic.sign(clinic.study(label="DCM"), label="MINF")
    clinic.sign(clinic.study(label="HCM"), accepted=False)
    clinic.sign(clinic.correct(clinic.study(40, label="MINF"), 55, label="NOR"))
    clinic.study()
    keys = "studies", "reviewed", "accepted_unchanged", "accepted_edited", "rejected", "no_label"
    assert figures(counted(clinic).rows("month"), *keys, "agreed", "agreement_percent") == [
        (6, 5, 3, 1, 1, 1, 1, 25)
    ]


def test_entering_a_height_is_no_correction_of_ef(clinic):
    height = {"height_cm": 170}
    clinic.correct(clinic.study(50), 58)
    clinic.correct(clinic.study(60), 60, height, body_surface_m2=1.8)
    clinic.correct(clinic.correct(clinic.study(30), 26), 26, height, body_surface_m2=1.8)
    clinic.correct(clinic.study(45), 45, rv_edv_ml=120)
    keys = "corrected", "ef_corrected", "mean_ef_correction"
    assert figures(counted(clinic).rows("month"), *keys) == [(3, 2, (8 + 4) / 2)]


def test_agreement_counts_only_values_that_were_changed(any_clinic):
    clinic = any_clinic
    for machine, signed in (50, 52), (40, 44), (60, 69):
        clinic.sign(clinic.correct(clinic.study(machine), signed))
    clinic.sign(clinic.study(55))
    clinic.sign(clinic.correct(clinic.study(None), 35))
    clinic.correct(clinic.study(20), 70)
    clinic.sign(clinic.correct(clinic.study(20), 70), accepted=False)
    ef, edv = counted(clinic).agreement()[:2]
    # The differences are -2, -4 and -9: their mean is -5, and their SD is the root of 13.
    assert ef == {
        "measurement": "lv_ef_percent",
        "measured": 6,
        "mean": 40.8,
        "edited": 3,
        "bias": -5,
        "limit_low": -12.1,
        "limit_high": 2.1,
        "with_interval": 3,
        "in_interval": 2,
        "in_interval_percent": 66.7,
        "unchanged": 1,
        "supplied": 1,
    }
    assert figures([edv], "unchanged", "edited", "bias", "in_interval_percent") == [
        (5, 0, None, None)
    ]


def test_what_is_corrected_or_signed_again_in_a_later_month_counts_only_if_it_is_new(clinic):
    clinic.today("2026-01-31")
    number = clinic.sign(clinic.correct(clinic.study(50), 52))
    clinic.today("2026-02-01")
    clinic.sign(number, comment="An addendum.")
    number = clinic.sign(clinic.correct(number, 52, {"height_cm": 170}))
    clinic.today("2026-03-01")
    clinic.sign(number, label="DCM")
    clinic.today("2026-04-01")
    number = clinic.sign(clinic.correct(number, 52, lv_edv_ml=140))
    clinic.today("2026-05-01")
    clinic.sign(number, accepted=False)
    clinic.today("2026-06-01")
    clinic.sign(number)
    found = counted(clinic)
    keys = "month", "corrected", "ef_corrected", "accepted_edited", "rejected", "agreed"
    assert figures(found.rows("month"), *keys) == [
        ("2026-01", 1, 1, 1, 0, 1),
        ("2026-03", 0, 0, 1, 0, 0),
        ("2026-04", 1, 0, 1, 0, 0),
        ("2026-05", 0, 0, 0, 1, 0),
        ("2026-06", 0, 0, 1, 0, 1),
    ]
    assert figures(found.agreement()[:2], "unchanged", "edited", "bias", "limit_low") == [
        (0, 1, -2, None),
        (1, 1, 10, None),
    ]


def test_drift_by_month_and_scanner(clinic, cli):
    clinic.today("2026-01-10")
    clinic.study(50)
    late = clinic.study(60)
    clinic.study(30, scanner="Beta")
    clinic.today("2026-02-10")
    clinic.study(40)
    clinic.sign(clinic.correct(late, 57))
    rows = json.loads(cli(clinic.bench, "audit", "stats", "--drift", "lv_ef_percent", "--json"))
    assert figures(rows, "month", "scanner", "measured", "mean", "edited", "bias") == [
        ("2026-01", "Alpha", 2, 55, 0, None),
        ("2026-01", "Beta", 1, 30, 0, None),
        ("2026-02", "Alpha", 1, 40, 1, 3),
    ]
    table = cli(clinic.bench, "audit", "stats", "--since", "2026-02")
    assert "Refused (%)" in table
    assert ("2026-01" in table, "2026-02" in table, "_" in table) == (False, True, False)


def test_images_that_move_to_another_patient_count_once(bench, tiny):
    bench.process(tiny.files())
    ledger = Ledger(bench.site.database)
    assert ledger.read().rows("month")[0]["studies"] == 1
    bench.process(tiny.copy().update(PatientID="OTHER").files())
    assert [bool(row["moved_to"]) for row in bench.rows()] == [False, True]
    assert ledger.read().rows("month")[0]["studies"] == 1


def test_a_move_after_the_month_has_closed_adds_no_study(any_clinic, monkeypatch):
    monkeypatch.setattr(statistics, "BLOCK", 2)
    clinic, ledger = any_clinic, Ledger(any_clinic.bench.site.database)
    clinic.today("2026-01-31")
    misfiled = clinic.study(30)
    (january,) = ledger.read().rows("month")
    clinic.today("2026-02-01")
    right = clinic.study(30)
    assert figures(ledger.read().rows("month"), "studies") == [(1,), (1,)]
    clinic.move(misfiled, to=right)
    assert ledger.read().rows("month") == [january]
    clinic.sign(misfiled, accepted=False)
    clinic.sign(right)
    assert figures(ledger.read().rows("month"), "studies", "reviewed", "rejected") == [
        (1, 0, 0),
        (0, 1, 0),
    ]


@pytest.mark.parametrize("day", ["2026-01-31", "2026-02-01"])
def test_the_patients_own_images_count_after_misfiled_ones_have_left(day, clinic):
    clinic.today("2026-01-30")
    misfiled = clinic.more_images(clinic.study(refusal="missing_phases"), 30)
    clinic.today(day)
    clinic.move(misfiled, to=clinic.study(30))
    clinic.sign(clinic.more_images(misfiled, 60))
    found = counted(clinic)
    assert figures(found.rows("scanner"), "studies", "refused", "reviewed") == [(2, 0, 1)]
    assert found.agreement()[0]["mean"] == (30 + 60) / 2


def test_a_signed_result_still_counts_when_a_strangers_images_leave_its_study(clinic):
    own = clinic.sign(clinic.study(60))
    clinic.move(clinic.more_images(own, 30), to=clinic.study(30))
    assert figures(counted(clinic).rows("month"), "studies", "reviewed") == [(2, 1)]
    assert counted(clinic).agreement()[0]["mean"] == (30 + 60) / 2


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_a_closed_month_stays_and_the_running_count_is_right(
    seed, clinic, monkeypatch
):
    monkeypatch.setattr(statistics, "BLOCK", 3)
    rng, bench, closed = random.Random(seed), clinic.bench, {}
    ledger = Ledger(bench.site.database)

    def erase(row):
        with bench.write() as session:
            erasure.erase(session, row["study_id"], "administrator", bench.site.store.unlink)

    actions = (
        lambda row: clinic.correct(row["id"], rng.randrange(20, 70)),
        lambda row: clinic.sign(clinic.correct(row["id"], rng.randrange(20, 70))),
        lambda row: clinic.sign(row["id"], accepted=rng.random() < 0.7),
        lambda row: clinic.reanalyse(row["id"], 50, model=f"{rng.getrandbits(256):064x}"),
        erase,
    )

    def of_month(found, month):
        only = found.only(since=month, until=month)
        return only.rows("month"), only.rows("model"), only.agreement(), only.drift("lv_ef_percent")

    for month in ("2026-01", "2026-02", "2026-03"):
        clinic.today(f"{month}-15")
        for _ in range(3):
            clinic.study(rng.randrange(20, 70), scanner=rng.choice(["Alpha", "Beta"]))
        for action in rng.sample(actions, len(actions)):
            action(rng.choice([r for r in bench.rows(status="analysed") if not r["erased"]]))
            assert of_month(ledger.read(), month) == of_month(counted(clinic), month)
        closed[month] = of_month(ledger.read(), month)
        assert {each: of_month(counted(clinic), each) for each in closed} == closed
    assert all(rows[0]["studies"] == 3 and rows[0]["reviewed"] for rows, *_ in closed.values())


def test_a_restored_backup_is_counted_afresh(clinic):
    first = clinic.study()
    ledger = Ledger(clinic.bench.site.database)
    database = clinic.bench.site.database
    with database.engine.connect() as connection:
        sqlite = connection.connection.driver_connection
        backup = type(sqlite)(":memory:")
        sqlite.backup(backup)
        clinic.sign(first)
        assert ledger.read().rows("month")[0]["reviewed"] == 1
        backup.backup(sqlite)
        backup.close()
    assert ledger.read().rows("month")[0]["reviewed"] == 0


def test_the_page_has_words_whole_names_and_bars_out_of_a_hundred(clinic, client_of):
    scanner = "Siemens Healthineers <MAGNETOM> Vida Fit with a very long name"
    clinic.study(refusal="missing_phases", scanner=scanner)
    for _ in range(3):
        clinic.study(scanner=scanner)
    clinic.sign(clinic.correct(clinic.study(50, scanner=scanner), 53))
    client = client_of(clinic)
    page = client.get("/stats?by=scanner").text
    assert not any("_" in text for text in re.findall(r"<th[^>]*>([^<]*)", page))
    assert scanner.replace("<", "&lt;").replace(">", "&gt;") in page
    assert '<meter max="100" value="20.0"' in page
    assert "machine 50.0, signed 53.0" in page
    assert client.get("/api/stats.csv?by=scanner").text.startswith("\ufeffscanner,studies,")
    assert client.get("/api/stats?scanner=other").json() == []
    reversed_months = client.get("/stats?since=2026-03&until=2026-01")
    assert reversed_months.status_code == 422
    assert "The months are reversed" in reversed_months.text
    assert client.get("/stats?by=nothing&measurement=nothing").status_code == 422


def test_a_bland_altman_dot_lies_at_the_mean_and_the_difference():
    pairs = {1: (50, 40), 2: (20, 30)}
    chart = quality.bland_altman(MEASUREMENTS["lv_ef_percent"], pairs, {"Bias": 0})
    across = {text.text: text.x for text in chart.texts if text.anchor == "middle"}
    up = {text.text: text.y for text in chart.texts if text.anchor == "end"}
    centres = [
        tuple(sum(axis) / len(axis) for axis in zip(*dot.points, strict=True))
        for dot in chart.areas
    ]
    assert centres == [
        pytest.approx((across["45"], up["10"])),
        pytest.approx((across["25"], up["-10"])),
    ]
