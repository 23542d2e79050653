import gc
import os
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from pipeline.analyse import analyse
from pipeline.networks.models import Models
from tests.support import once, servers, stand_ins
from tests.support.bench import Bench
from tests.support.pacs import Pacs
from tests.support.studies import SMALL, SUBJECT, Scan
from worker.compute import keep_freed_memory

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [n for n in os.environ if n.startswith("CINEBEAT_") and "_TEST_" not in n]:
    del os.environ[name]
# One thread each: the tests run many processes, and torch's threads spin while they wait.
os.environ["CINEBEAT_WORKER__PER_HOST"] = str(os.cpu_count())
torch.set_num_threads(1)
keep_freed_memory()

ABOUT_THE_NETWORKS = Path(__file__).parent / "pipeline" / "networks"
LONGEST = (
    "test_mutations.py",
    "test_hospital.py",
    "test_acquisitions.py",
    "test_forms.py",
    "test_evaluation.py",
    "test_serve.py",
    "test_training.py",
    "test_analyse.py",
    "test_upgrade.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The longest files start first, so that the workers finish together."""
    rank = {name: place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


def pytest_collection_finish():
    """Otherwise the garbage collector keeps walking everything that was imported."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def computed_once():
    with pytest.MonkeyPatch.context() as patch:
        once.install(patch)
        yield


@pytest.fixture
def recomputed(monkeypatch):
    """For a test of repeatability: nothing is taken from an earlier analysis."""
    once.suspend(monkeypatch)


@pytest.fixture(autouse=True)
def _networks_are_tested_bare(request):
    if request.path.is_relative_to(ABOUT_THE_NETWORKS):
        request.getfixturevalue("recomputed")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("CINEBEAT_TEST_DATA")
    if not folder:
        pytest.skip("set CINEBEAT_TEST_DATA to a folder with the public acdc/ and dicom/ data")
    return Path(folder)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The source tree of the first release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", "828e453"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        check=True,
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="session")
def models():
    return Models(device="cpu")


@pytest.fixture(scope="session")
def exam():
    return SMALL.exam(SUBJECT)


@pytest.fixture(scope="session")
def cine(exam):
    return exam.short_axis


@pytest.fixture(scope="session")
def analysis(exam, models):
    return analyse(exam, models)


@pytest.fixture(scope="session")
def phantom_scan(exam):
    return Scan.of_exam(exam)


@pytest.fixture
def scan(phantom_scan):
    """The phantom as DICOM, free to change."""
    return phantom_scan.copy()


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def pacs():
    with Pacs() as running:
        yield running


@pytest.fixture
def bench(tmp_path, pacs):
    with Bench(tmp_path, destinations=[pacs.destination]) as made:
        yield made


@pytest.fixture
def any_bench(tmp_path, pacs, database_url):
    """On SQLite, and on PostgreSQL."""
    with Bench(tmp_path, destinations=[pacs.destination], database_url=database_url) as made:
        yield made


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """An authority, a certificate and key that it signed, and a pair that it did not."""
    folder = tmp_path_factory.mktemp("tls")

    def make(name, *options):
        pair = folder / f"{name}.pem", folder / f"{name}.key"
        command = [servers.program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
        command += ["-subj", f"/CN={name}", "-out", pair[0], "-keyout", pair[1], *options]
        subprocess.run(command, check=True, capture_output=True)
        return pair

    ca, ca_key = make("authority", "-addext", "keyUsage=keyCertSign")
    host = "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"
    return ca, make("signed", "-CA", ca, "-CAkey", ca_key, *host), make("forged", *host)


@pytest.fixture(scope="session")
def tiny_phantom():
    return stand_ins.tiny_scan()


@pytest.fixture
def tiny(tiny_phantom, monkeypatch):
    """A scan of six small slices, and stand-ins for the networks that would measure it."""
    stand_ins.install(monkeypatch)
    return tiny_phantom.copy()
