"""Small studies from 8 senders while processes are killed at random, in both set-ups."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from benchmarks.service import family, memory_mb
from benchmarks.timing import Options, say
from pipeline.data.phantom import Phantom
from tests.support.installation import Installation
from tests.support.pacs import Pacs
from tests.support.servers import Postgres, Redis, Server, storescu
from tests.support.studies import SUBJECT, Scan

SETUPS = {"embedded": ["serve"], "hospital": ["listen", "dispatch", "work", "work"]}
SENDERS, MAX_TRIES = 8, 300
TINY = Phantom(phases=8, slices=5, size=64, pixel_mm=2.6, slice_spacing_mm=20)


def _send_until_acknowledged(port: int, folder: Path) -> None:
    for _ in range(MAX_TRIES):
        done = storescu(port, folder, "-v")
        if (done.stdout + done.stderr).count(
            "Store Response (Success)"
        ) == TINY.phases * TINY.slices:
            return
        time.sleep(1)
    raise SystemExit(f"{folder} was never acknowledged.")


def _worker_mb(pids: list[int]) -> float:
    return max(memory_mb(pid, "VmRSS") for root in pids for pid in family(root))


def _soak(
    site: Installation,
    pacs: Pacs,
    commands: list[str],
    servers: list[Server],
    studies: dict[str, Path],
) -> None:
    rng, kills = random.Random(0), len(studies) // 4
    processes = [site.start(command) for command in commands]
    ended: list[str] = []

    def supervise() -> None:
        """As systemd does. A process that starts while the database is away ends at once."""
        for index, process in enumerate(processes):
            if process.poll() is not None:
                ended.append(commands[index])
                processes[index] = site.start(commands[index], wait=False)

    with ThreadPoolExecutor(SENDERS) as pool:
        sending = [
            pool.submit(_send_until_acknowledged, site.port, folder) for folder in studies.values()
        ]
        for _ in range(kills):
            time.sleep(rng.uniform(0.3, 5))
            supervise()
            victim = rng.randrange(len(commands) + len(servers))
            if victim < len(commands):
                site.kill(processes[victim])
                processes[victim] = site.start(commands[victim], wait=False)
            else:
                servers[victim - len(commands)].stop()
                servers[victim - len(commands)].start()
        while wait(sending, 1).not_done:
            supervise()
        for future in sending:
            future.result()
    memory, deadline = {}, time.monotonic() + 3600
    while not site.is_idle() and time.monotonic() < deadline:
        supervise()
        memory[len(pacs.reports)] = _worker_mb([process.pid for process in processes])
        time.sleep(1)
    current = Counter(row["study_uid"] for row in site.settle() if row["status"] == "analysed")
    reports = Counter(
        study for study, _ in {(r.StudyInstanceUID, r.SOPInstanceUID) for r in pacs.reports}
    )
    lost = sum(not (current[uid] and reports[uid]) for uid in studies)
    doubled = sum(current[uid] > 1 or reports[uid] > 1 for uid in studies)
    audit = site.run("audit", "verify")
    say(
        f"  {len(studies)} studies, {kills} kills: {lost} lost, {doubled} duplicated; "
        f"{audit.stdout[:7]}"
    )
    away = site.log.read_text().count("The database cannot be used")
    say(f"  {len(ended)} process(es) ended by themselves, {away} for want of the database")
    calm = list(memory.items())[len(memory) // 5 :]
    if calm:
        say(
            f"  worker memory: {calm[0][1]:.0f} MB at report {calm[0][0]}, "
            f"{calm[-1][1]:.0f} MB at {calm[-1][0]}"
        )
    if lost or doubled or audit.returncode:
        raise SystemExit(
            f"The soak failed. {audit.stdout}{[r for r in site.rows() if r['error']][:5]}"
        )


def run(options: Options, setups: dict[str, list[str]] = SETUPS) -> None:
    scan, studies = Scan.of_exam(TINY.exam(SUBJECT)), {}
    for _ in range(options.studies or 200):
        uid = scan.as_study().images[0].StudyInstanceUID
        studies[uid] = scan.write(options.folder / uid)
    for name, commands in setups.items():
        say(name)
        (options.folder / name).mkdir()
        with ExitStack() as stack:
            pacs, servers, urls = stack.enter_context(Pacs()), [], {}
            if name == "hospital":
                postgres, redis = servers = [
                    stack.enter_context(kind()) for kind in (Postgres, Redis)
                ]
                urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
            settings = {
                "destinations": [pacs.destination | {"objects": ["sr", "seg"]}],
                "worker": {"per_host": max(1, commands.count("work"))},
            }
            site = stack.enter_context(Installation(options.folder / name, **settings, **urls))
            _soak(site, pacs, commands, servers, studies)
