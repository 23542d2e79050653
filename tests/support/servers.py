"""Real servers on loopback. In CI a missing one fails; elsewhere it skips."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from itertools import count
from pathlib import Path

import psycopg
import pytest

from worker.cli.demo import free_port

LOOPBACK = "127.0.0.1"


def program(name):
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def wait_until(condition, seconds=120, explain=str):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s. {explain()}"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Server:
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="cinebeat-test-"))
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self.process = subprocess.Popen(
            self.command(),
            cwd=self.folder,
            user=self.user,
            env={**os.environ, "TCP_NODELAY": "1"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self.is_ready)

    def is_ready(self):
        return is_listening(self.port)

    def stop(self):
        self.process.send_signal(signal.SIGQUIT if isinstance(self, Postgres) else signal.SIGKILL)
        self.process.wait()


class Redis(Server):
    """It keeps nothing, so it restarts empty."""

    def command(self):
        return [program("redis-server"), "--bind", LOOPBACK, "--port", str(self.port), "--save", ""]

    @property
    def url(self):
        return f"redis://{LOOPBACK}:{self.port}/0"


class Postgres(Server):
    """`stop` is a crash: the next start recovers from the log."""

    user = "nobody" if os.geteuid() == 0 else None
    _numbers = count()

    def command(self):
        if not (self.folder / "data").exists():
            initdb = [
                program("initdb"),
                "-A",
                "trust",
                "-U",
                "test",
                "-E",
                "UTF8",
                "--no-sync",
                "data",
            ]
            subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, capture_output=True)
        return [program("postgres"), "-D", "data", "-h", LOOPBACK, "-p", str(self.port), "-k", ""]

    def url(self, name):
        return f"postgresql://test@{LOOPBACK}:{self.port}/{name}"

    def is_ready(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name).replace("postgresql", "postgresql+psycopg")


class Orthanc(Server):
    """Its DICOM port cannot be bound to one address, so it admits only callers on loopback."""

    def __init__(self, cinebeat_port=0, lua=None, **config):
        super().__init__()
        self.dicom_port = free_port()
        self._config = {
            "DicomAet": "ORTHANC",
            "DicomPort": self.dicom_port,
            "HttpPort": self.port,
            "RemoteAccessAllowed": False,
            "DicomAlwaysAllowStore": False,
            "DicomAlwaysAllowEcho": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {
                "cinebeat": ["CINEBEAT", LOOPBACK, cinebeat_port or 104],
                "scanner": ["STORESCU", LOOPBACK, 104],
            },
            "LuaScripts": [str(lua)] if lua else [],
            "StableAge": 1,
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "SyncStorageArea": False,
            **config,
        }

    def command(self):
        (self.folder / "orthanc.json").write_text(json.dumps(self._config))
        return [program("Orthanc"), "orthanc.json"]

    def is_ready(self):
        return super().is_ready() and is_listening(self.dicom_port)

    def get(self, path, data=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{LOOPBACK}:{self.port}{path}", data) as response:
            return json.load(response)

    def put(self, files):
        for file in files:
            self.get("/instances", file)

    def uids(self, study_uid):
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid}, "Expand": True}
        found = self.get("/tools/find", json.dumps(query).encode())
        return {instance["MainDicomTags"]["SOPInstanceUID"] for instance in found}

    @property
    def dimse(self):
        return {"ae_title": "ORTHANC", "host": LOOPBACK, "port": self.dicom_port}

    @property
    def dicomweb(self):
        return {"ae_title": "ORTHANC", "url": f"http://{LOOPBACK}:{self.port}/dicom-web"}


def storescu(port, folder, *options, called="CINEBEAT"):
    command = [
        program("storescu"),
        "-aec",
        called,
        "+sd",
        "+r",
        *options,
        LOOPBACK,
        str(port),
        folder,
    ]
    environment = {**os.environ, "TCP_NODELAY": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
