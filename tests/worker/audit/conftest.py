import pytest
from fastapi.testclient import TestClient

from db import users
from tests.support.bench import Bench
from tests.support.clinic import Clinic
from worker.web.app import make_app


@pytest.fixture
def clinic(tmp_path, tiny_phantom, monkeypatch):
    with Bench(tmp_path) as bench:
        yield Clinic(bench, tiny_phantom, monkeypatch)


@pytest.fixture
def any_clinic(tmp_path, tiny_phantom, monkeypatch, database_url):
    """On SQLite, and on PostgreSQL."""
    with Bench(tmp_path, database_url=database_url) as bench:
        yield Clinic(bench, tiny_phantom, monkeypatch)


@pytest.fixture
def client_of(accounts):
    """A client with an API token, which spares each test the cost of checking passwords."""

    def make(clinic, role="auditor"):
        site = clinic.bench.site
        if not clinic.bench.sql("SELECT name FROM users"):
            accounts(site)
        with site.database.write() as session:
            _, token = users.add_token(session, role, "test")
        return TestClient(make_app(site), headers={"Authorization": f"Bearer {token}"})

    return make
