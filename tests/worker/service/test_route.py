"""The route that ships for Orthanc."""

from pathlib import Path

from tests.support.bench import Bench
from tests.support.servers import Orthanc, wait_until
from worker.cli.demo import free_port
from worker.service.processes import listening

ROUTE = Path(__file__).parents[3] / "deploy" / "orthanc" / "route.lua"


def test_a_study_sent_while_cinebeat_is_down_gets_its_result(tiny, tmp_path):
    """Orthanc is killed meanwhile, and forgets its jobs."""
    port, study_uid = free_port(), tiny.images[0].StudyInstanceUID
    with (
        Orthanc(port, ROUTE, SaveJobs=False, DicomAssociationCloseDelay=1) as orthanc,
        Bench(tmp_path, listener={"port": port}, destinations=[orthanc.dimse]) as bench,
    ):

        def has_failed():
            return any(job["State"] == "Failure" for job in orthanc.get("/jobs?expand"))

        orthanc.put(tiny.files())
        wait_until(has_failed, 30)
        orthanc.stop()
        orthanc.start()
        wait_until(has_failed, 30)
        with listening(bench.site):
            (series,) = orthanc.get("/series")
            wait_until(lambda: "4242" not in orthanc.get(f"/series/{series}/metadata"), 60)
        bench.work()
        bench.deliver()
        assert bench.statuses() == ["analysed"]
        assert len(orthanc.uids(study_uid)) == len(tiny.images) + 2
