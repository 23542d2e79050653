from db.results import erasure

MOTION = ["akinetic", *["normal"] * 14, None]


def readings(bench, prediction):
    rows = [review for p in bench.history(prediction)["predictions"] for review in p["reviews"]]
    return [(row["impression"], row["wall_motion"]) for row in rows]


def test_a_reviewers_text_stays_with_its_revision_and_their_scores_with_the_study(bench, tiny):
    first = bench.process(tiny.files())["id"]
    bench.decide(first, impression="EF 56%, apical aneurysm.", wall_motion=MOTION)
    bench.decide(first, label="DCM")
    second = bench.correct(first, es_phase=2)
    bench.work()
    bench.decide(second)
    bench.decide(second, impression=" ", wall_motion=[None] * 16)
    written = "EF 56%, apical aneurysm.", MOTION
    assert readings(bench, first) == [written, written, (None, MOTION), (None, None)]
    assert bench.problems() == []


def test_the_chain_vouches_for_both_until_they_are_erased(any_bench, tiny):
    bench = any_bench
    prediction = bench.process(tiny.files())["id"]
    bench.decide(prediction, impression="Mrs Doe is well.", wall_motion=MOTION)
    bench.sql("UPDATE reviews SET wall_motion = NULL")
    assert "review 1" in bench.problems()[0]
    with bench.write() as session:
        erasure.erase(session, 1, "administrator", bench.site.store.unlink)
    assert readings(bench, prediction) == [(None, None)]
    assert bench.problems() == []
