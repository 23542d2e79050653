from concurrent.futures import ThreadPoolExecutor, wait

from pipeline.right_of_way import RIGHT_OF_WAY
from pipeline.stopwatch import Stopwatch


def test_a_stage_waits_for_the_thread_that_has_the_right_of_way():
    order = []

    def work(name):
        with Stopwatch().stage("any"):
            order.append(name)

    with ThreadPoolExecutor() as pool, RIGHT_OF_WAY:
        wait([pool.submit(work, "study")], timeout=0.1)
        work("correction")
    assert order == ["correction", "study"]
