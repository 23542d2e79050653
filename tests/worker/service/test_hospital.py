"""Separate processes on PostgreSQL and Redis, and what happens when they die."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.installation import Installation, cinebeat, write_config
from tests.support.pacs import Pacs
from tests.support.servers import Orthanc, Postgres, Redis, program, storescu, wait_until
from worker.cli.demo import free_port
from worker.service.broker import TASK, make_app

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def servers():
    with Postgres() as postgres, Redis() as redis:
        yield postgres, redis


class Hospital:
    """A listener, a spare dispatcher and a worker. Each test leaves them all running."""

    def __init__(self, site, pacs, scan, folder):
        self.site, self.pacs, self.scan, self.folder, self.sent = site, pacs, scan, folder, []
        self.parts = {name: site.start(name) for name in ("work", "dispatch", "listen")}

    def new_study(self):
        scan = self.scan.copy().as_study()
        self.sent.append(scan.images[0].StudyInstanceUID)
        return scan.write(self.folder / self.sent[-1])

    def send(self):
        assert storescu(self.site.port, self.new_study()).returncode == 0

    def send_until_running(self):
        self.send()
        self.site.wait(lambda: self.site.vitals().jobs["running"])

    def restart(self, *names):
        for name in names:
            self.site.kill(self.parts[name])
        self.parts |= {name: self.site.start(name) for name in names}

    def assert_each_study_has_one_delivered_result(self):
        rows = self.site.settle()
        assert sorted((row["study_uid"], row["status"]) for row in rows) == [
            (uid, "analysed") for uid in sorted(self.sent)
        ]
        reports = {(report.StudyInstanceUID, report.SOPInstanceUID) for report in self.pacs.reports}
        assert sorted(study for study, _ in reports) == sorted(self.sent)


@pytest.fixture(scope="module")
def hospital(servers, phantom_scan, tmp_path_factory):
    folder, (postgres, redis) = tmp_path_factory.mktemp("hospital"), servers
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
    with Pacs() as pacs, Installation(folder, destinations=[pacs.destination], **urls) as site:
        yield Hospital(site, pacs, phantom_scan, folder)


def test_two_dispatchers_and_duplicate_messages(hospital):
    hospital.send_until_running()
    with make_app(hospital.site.site.settings) as app:
        for job_id in (1, 1, 1, 999):
            app.send_task(TASK, [job_id])
    hospital.assert_each_study_has_one_delivered_result()


def test_a_listener_killed_while_receiving_and_a_sender_that_sends_again(hospital):
    site, study = hospital.site, hospital.new_study()
    command = [program("storescu"), "-aec", "CINEBEAT", "+sd", "127.0.0.1", str(site.port), study]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        site.wait(lambda: site.vitals().arriving)
        hospital.restart("listen")
    assert storescu(site.port, study).returncode == 0
    hospital.assert_each_study_has_one_delivered_result()


def test_everything_killed_during_a_job(hospital):
    hospital.send_until_running()
    hospital.restart("work", "dispatch", "listen")
    hospital.assert_each_study_has_one_delivered_result()


def test_a_frozen_worker_wakes_after_another_has_finished_its_job(hospital):
    site, frozen = hospital.site, hospital.parts["work"]
    hospital.send_until_running()
    site.kill(frozen, signal.SIGSTOP)
    hospital.parts["work"] = site.start("work")
    site.settle()
    finished = site.log.read_text().count('"finished"')
    site.kill(frozen, signal.SIGCONT)
    site.wait(lambda: site.log.read_text().count('"finished"') > finished)
    site.kill(frozen)
    hospital.assert_each_study_has_one_delivered_result()


def test_redis_restarted_empty_with_a_message_in_it(hospital, servers):
    site, redis = hospital.site, servers[1]
    redis.stop()
    hospital.send()
    site.wait(lambda: site.vitals().jobs["queued"])
    site.kill(hospital.parts["work"], signal.SIGSTOP)
    redis.start()
    with make_app(site.site.settings).connection() as connection:
        site.wait(lambda: connection.default_channel.client.llen("cinebeat"))
    redis.stop()
    redis.start()
    site.kill(hospital.parts["work"], signal.SIGCONT)
    hospital.assert_each_study_has_one_delivered_result()


def test_postgresql_restarted_during_a_job(hospital, servers):
    hospital.send_until_running()
    servers[0].stop()
    refused = storescu(hospital.site.port, hospital.folder / hospital.sent[0], "-v")
    assert "OutOfResources" in refused.stderr + refused.stdout
    servers[0].start()
    hospital.assert_each_study_has_one_delivered_result()


def test_a_study_that_kills_its_worker_fails_and_blocks_nothing(hospital):
    site, parent = hospital.site, hospital.parts["work"].pid
    assert storescu(site.port, hospital.new_study()).returncode == 0
    poison = hospital.sent.pop()
    (job,) = site.wait(lambda: [row for row in site.rows() if row["study_uid"] == poison])
    with site.site.database.engine.begin() as connection:  # each attempt takes a worker's start-up
        connection.exec_driver_sql(
            f"UPDATE jobs SET attempts_left = attempts_left - 3 WHERE id = {job['id']}"
        )
    for attempt in (1, 2):
        site.wait(
            lambda n=attempt: (
                len(re.findall(f'"started", "job": {job["id"]},', site.log.read_text())) >= n
            )
        )
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    hospital.send()
    assert [row["status"] for row in site.settle()[:2]] == ["analysed", "failed"]
    assert site.run("retry", job["id"]).returncode == 0
    hospital.sent.append(poison)
    hospital.assert_each_study_has_one_delivered_result()


def restored(site, folder, database_url):
    """By the script that docs/operations.md gives, into an empty installation."""
    tools = f"{Path(program('pg_dump')).parent}:{os.environ['PATH']}"
    source = site.site.settings
    old, new = source.database if source.database_url else "", database_url or ""
    for arguments in (
        ["save", source.data_dir, folder / "backup", old],
        ["restore", folder / "new", folder / "backup", new],
    ):
        subprocess.run(
            [ROOT / "deploy" / "backup", *arguments], check=True, env=os.environ | {"PATH": tools}
        )
    config = write_config(folder / "new.toml", data_dir=folder / "new", database_url=database_url)
    return lambda *arguments: cinebeat(*arguments, "--config", config)


def test_a_backup_of_postgresql_restores_and_verifies(hospital, servers, tmp_path):
    hospital.send()
    hospital.site.settle()
    run = restored(hospital.site, tmp_path, servers[0].new_database())
    verdict = run("audit", "verify")
    assert verdict.stdout == hospital.site.run("audit", "verify").stdout
    assert verdict.stdout.startswith("Intact")
    assert "SYNTHETIC" not in hospital.site.log.read_text()


def test_a_backup_of_sqlite_restores_and_verifies(bench, scan, tmp_path):
    bench.process(scan.files()[:20])
    run = restored(bench, tmp_path, None)
    assert run("audit", "verify").stdout.startswith("Intact")
    assert "missing_phases" in run("audit", "list").stdout


def test_orthanc_routes_a_real_study_and_gets_the_results_with_no_loop(data, postgres, tmp_path):
    port = free_port()
    with (
        Orthanc(port, ROOT / "deploy" / "orthanc" / "route.lua") as orthanc,
        Redis() as redis,
        Installation(
            tmp_path,
            database_url=postgres.new_database(),
            broker_url=redis.url,
            listener={
                "port": port,
                "quiet_seconds": 3,
                "allowed_callers": [{"ae_title": "ORTHANC", "address": "127.0.0.1"}],
            },
            destinations=[{"ae_title": "ORTHANC", "host": "127.0.0.1", "port": orthanc.dicom_port}],
        ) as site,
    ):
        for command in ("work", "work", "listen"):
            site.start(command)
        assert (
            storescu(
                orthanc.dicom_port, data / "dicom" / "ge-SCD0000301" / "dicom", called="ORTHANC"
            ).returncode
            == 0
        )
        site.wait(
            lambda: site.settle() and orthanc.get("/statistics")["CountInstances"] >= 206, 300
        )
        total = 200 + len(
            json.loads(site.run("audit", "show", site.rows()[0]["id"], "--json").stdout)[
                "deliveries"
            ]
        )
        site.wait(lambda: orthanc.get("/statistics")["CountInstances"] == total, 300)

        def all_routed():
            return all(
                each["IsStable"] and "4242" not in orthanc.get(f"/series/{each['ID']}/metadata")
                for each in orthanc.get("/series?expand")
            )

        wait_until(all_routed)
        assert [row["status"] for row in site.settle()] == ["analysed"]
        site.wait(lambda: site.vitals().workers == 2)
        totals = orthanc.get("/statistics")
        assert (totals["CountPatients"], totals["CountStudies"], totals["CountInstances"]) == (
            1,
            1,
            total,
        )
