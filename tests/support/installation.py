"""Real `cinebeat` processes around one configuration file."""

import contextlib
import json
import os
import signal
import subprocess
import time

from db.audit import queries
from db.queue import vitals
from tests.support.servers import is_listening, wait_until
from worker.cli.demo import free_port
from worker.service.processes import cinebeat_command
from worker.settings import load_settings
from worker.site import open_site

IDLE_POLL_SECONDS = 0.3
"""Asking more often takes the processor from the work that is waited for."""


def cinebeat(*arguments, **options):
    command = cinebeat_command(*map(str, arguments))
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str)


def write_config(path, **settings):
    path.write_text("".join(f"{k} = {toml(v)}\n" for k, v in settings.items() if v is not None))
    return path


class Installation:
    def __init__(self, folder, **settings):
        self.port = settings.get("listener", {}).get("port") or free_port()
        self.web_port, self.processes = free_port(), []
        defaults = {
            "listener": {"port": self.port, "quiet_seconds": 1, "min_free_mb": 1},
            "web": {"port": self.web_port},
            "worker": {"lease_seconds": 4},
        }
        merged = settings | {name: part | settings.get(name, {}) for name, part in defaults.items()}
        self.config = write_config(folder / "cinebeat.toml", data_dir=folder / "data", **merged)
        self.log = folder / "log"
        self._umask = os.umask(0o022)
        self.site = open_site(load_settings(self.config))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)
        self.site.database.engine.dispose()
        os.umask(self._umask)

    def start(self, command, wait=True):
        with self.log.open("ab") as log:
            arguments = cinebeat_command(command, "--config", str(self.config))
            process = subprocess.Popen(arguments, stdout=log, stderr=log, start_new_session=True)
        self.processes.append(process)
        port = {"serve": self.port, "listen": self.port, "web": self.web_port}.get(command)
        if port and wait:
            self.wait(lambda: is_listening(port))
        return process

    def kill(self, process, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        if number == signal.SIGKILL:
            process.wait()

    def run(self, *arguments, **options):
        return cinebeat(*arguments, "--config", self.config, **options)

    def wait(self, condition, seconds=180):
        return wait_until(condition, seconds, lambda: self.log.read_text()[-3000:])

    def rows(self):
        with self.site.database.read() as session:
            return queries.audit_rows(session, queries.Filter())

    def vitals(self):
        with self.site.database.read() as session:
            return vitals.vitals(session)

    def is_idle(self):
        now = self.vitals()
        return not (now.arriving or now.jobs["queued"] or now.jobs["running"] or now.undelivered)

    def settle(self, seconds=180):
        """The current rows, once nothing is left to do."""
        self.wait(lambda: self.is_idle() or time.sleep(IDLE_POLL_SECONDS), seconds)
        return [row for row in self.rows() if row["status"] != "superseded"]
