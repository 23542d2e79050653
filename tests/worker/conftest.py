import re
from functools import cache

import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from db import users
from tests.support.installation import write_config
from worker.cli.main import app as commands
from worker.web.app import make_app

PASSWORD = "a long enough password"


@cache
def password_hash():
    """A hash carries its own cost, so logging in is as real as ever, and takes no time."""
    return PasswordHasher(time_cost=1, memory_cost=8, parallelism=1).hash(PASSWORD)


@pytest.fixture
def cli(tmp_path):
    """Runs a command in this process, with a bench's settings. Errors that explain are raised."""

    def run(bench, *arguments, typed=None, **changes):
        settings = bench.site.settings
        url = settings.database if settings.database_url else None
        own = {"data_dir": settings.data_dir, "database_url": url}
        config = write_config(tmp_path / "cli.toml", **own | changes)
        words = [*map(str, arguments), "--config", str(config)]
        return CliRunner().invoke(commands, words, input=typed, catch_exceptions=False).stdout

    return run


@pytest.fixture
def accounts():
    """Adds a user for each role, named after it, and returns their password."""

    def add(site):
        with site.database.write() as session:
            for role in users.ROLES:
                users.add_user(session, role, role, password_hash(), "test")
        return PASSWORD

    return add


@pytest.fixture
def clients(accounts):
    """For a site: a client logged in as each role, and one under `None` that is not."""

    def log_in(site):
        app, password = make_app(site), accounts(site)
        made = {None: TestClient(app, follow_redirects=False)}
        for role in users.ROLES:
            client = made[role] = TestClient(app, follow_redirects=False)
            assert (
                client.post("/login", data={"name": role, "password": password}).status_code == 303
            )
            client.headers["x-csrf-token"] = re.search(
                r'name="csrf" value="(.+?)"', client.get("/").text
            )[1]
        return made

    return log_in
