"""The audit chain and the auditor's queries, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from db import chain
from db.audit import queries
from db.audit.worklist import waiting_rows
from db.results import erasure, reviews

PATIENTS = [
    ("A1", "O'Brien^Test", "20260105", 25.0, "DCM", 6),
    ("B2", "100%^_Test", "20260210", 62.0, "NOR", 0),
    ("C3", "=1+1", "20260315", 41.0, "MINF", 2),
]


@pytest.fixture
def bench(any_bench, phantom_scan):
    """Three predictions; the first is accepted as another pattern."""
    for patient, name, day, ef, label, urgency in PATIENTS:
        study = phantom_scan.copy(slice(1)).as_study(
            PatientID=patient, PatientName=name, StudyDate=day, AccessionNumber=f"N{patient}"
        )
        any_bench.receive(study.files()[:2])
        any_bench.pretend(*any_bench.enqueue(), ef=ef, label=label, urgency=urgency)
    with any_bench.write() as session:
        reviews.decide(
            session,
            1,
            reviewer="r",
            accepted=True,
            label="MINF",
            comment="O'Brien",
            seen_review=None,
        )
    return any_bench


@pytest.mark.parametrize(
    ("statement", "place"),
    [
        ("UPDATE measurements SET value = 26 WHERE prediction_id = 1", "prediction 1: altered"),
        ("UPDATE predictions SET label = 'HCM' WHERE id = 2", "prediction 2: altered"),
        ("UPDATE documents SET result = '{}' WHERE prediction_id = 3", "prediction 3: altered"),
        ("DELETE FROM documents WHERE prediction_id = 3", "prediction 3: removed"),
        (
            "UPDATE predictions SET review_state = 'accepted' WHERE id = 2",
            "prediction 2: its status",
        ),
        ("DELETE FROM events WHERE id = 5", "event 5: removed"),
        ("DELETE FROM events WHERE id = 10", "event 10: removed"),
        ("UPDATE events SET actor = 'someone' WHERE id = 4", "event 4: altered"),
        ("UPDATE reviews SET comment = ''", "review 1 of prediction 1: altered"),
        ("DELETE FROM reviews", "review 1: removed"),
        ("UPDATE studies SET patient_id = 'X' WHERE id = 2", "study 2: its identity"),
        ("UPDATE reviews SET dismissal = true", "review 1 of prediction 1: altered"),
        ("UPDATE predictions SET moved_to = 1 WHERE id = 2", "prediction 2: its status"),
        ("UPDATE jobs SET status = 'proposed' WHERE id = 2", "prediction 2: its status"),
        ("UPDATE predictions SET review_state = 'odd' WHERE id = 2", "prediction 2: its status"),
        ("UPDATE documents SET identity = '{}'", "prediction 1: its identity"),
        ("UPDATE outputs SET sop_uid = '1' WHERE job_id = 2", "job 2: the list of its outputs"),
    ],
)
def test_a_change_by_hand_is_found_and_placed(statement, place, bench):
    assert bench.problems() == []
    bench.sql(statement)
    assert bench.problems()[0].startswith(place)


def test_altered_and_missing_files_are_found(bench):
    history = bench.history(2)
    bench.site.store.path(history["instances"][0]["sha256"]).write_bytes(b"other")
    bench.site.store.unlink(history["predictions"][0]["outputs"][0]["sha256"])
    assert [problem.split()[-2:] for problem in bench.problems()] == [
        ["is", "missing"],
        ["was", "altered"],
    ]


def test_a_saved_head_shows_a_chain_that_was_cut_short(bench):
    with bench.write() as session:
        chain.append(session, "viewed", "auditor")
        saved = chain.head(session)
    assert bench.problems(saved) == []
    bench.sql("DELETE FROM events WHERE id = 11")
    bench.sql("UPDATE chain_head SET length = 10, hash = (SELECT hash FROM events WHERE id = 10)")
    assert bench.problems() == []
    assert "cut short" in bench.problems(saved)[0]


def test_concurrent_writers_keep_the_chain_whole(bench):
    def write(number):
        with bench.write() as session:
            chain.append(session, "viewed", f"user {number}", prediction=number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(120)))
    assert bench.sql("SELECT count(*) FROM events") == [(130,)]
    assert bench.problems() == []


def test_erasure_leaves_no_identity_and_a_valid_chain(bench):
    uid = bench.history(1)["study"]["study_uid"]
    with bench.write() as session:
        erasure.erase(session, 1, "administrator", bench.site.store.unlink)
    bench.site.database.scrub()
    stored = b"".join(p.read_bytes() for p in bench.site.store.root.rglob("*") if p.is_file())
    everything = stored + repr(bench.history(1)).encode()
    assert [
        text for text in ("O'Brien", "o'brien", "NA1", uid) if text.encode() in everything
    ] == []
    assert b"100%^_Test" in everything
    assert bench.problems() == []


def test_unused_images_expire_and_used_ones_stay(bench):
    bench.sql("UPDATE jobs SET status = 'done' WHERE kind = 'review'")
    bench.sql("UPDATE instances SET used = true WHERE study_id = 2")
    assert not bench.dispatcher.keep_house()
    bench.sql(
        f"UPDATE instances SET received_at = '{date.today() - timedelta(days=32)} 00:00:00.000000'"
    )
    while bench.dispatcher.keep_house():
        pass
    kept = [
        bench.site.store.path(i["sha256"]).exists()
        for job in (1, 2, 3)
        for i in bench.history(job)["instances"]
    ]
    assert kept == [False, False, True, True, False, False]
    assert bench.problems() == []


def test_filters(bench):
    def ids(**by):
        return [row["id"] for row in bench.rows(**by)]

    assert ids() == [3, 2, 1]
    assert (
        ids(patient="o'brien te")
        == ids(patient="A1")
        == ids(accession="NA1")
        == ids(review="accepted")
        == [1]
    )
    assert ids(patient="o%n") == ids(patient="' OR 1=1 --") == ids(model="x") == []
    assert (
        ids(patient="100%")
        == ids(patient="%")
        == ids(label="NOR")
        == ids(study_from=date(2026, 2, 1), study_to=date(2026, 2, 10))
        == [2]
    )
    assert ids(ranges=(queries.Range(key="lv_ef_percent", high=41),)) == [3, 1]
    assert ids(analysed_to=date(2020, 1, 1)) == []
    assert ids(undelivered=True) == [3, 2]


def test_the_worklist_has_the_urgent_first_and_the_reviewed_last(bench):
    with bench.read() as session:
        assert [row["id"] for row in waiting_rows(session, queries.Filter(), limit=9)] == [
            3,
            2,
            1,
        ]
