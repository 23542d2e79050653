"""`cinebeat demo`: the real service and a stand-in PACS on loopback, and one study sent through."""

import json
import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from pydicom import dcmread
from pynetdicom import build_context

from db import users
from db.audit import queries
from db.audit.history import study_history
from db.queue import vitals
from dicom_io.network.receive import Acceptor, Listener
from dicom_io.network.send import Peer, Rejected, Unreachable, connect, echo
from dicom_io.network.status import Status
from dicom_io.reading.files import looks_like_dicom
from dicom_io.writing.synthetic import write_cine
from pipeline.data.phantom import Phantom
from pipeline.types import Subject
from worker.cli.terminal import Failure, console, show_result
from worker.ingest.folders import files_under
from worker.report.result import from_json
from worker.service.processes import Child, stop_signal
from worker.settings import PREFIX, load_settings
from worker.site import Site, open_site
from worker.web.passwords import hash_password

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 300
INHERITED = (f"{PREFIX}MODEL_DIR", f"{PREFIX}WORKER__")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _stand_in_pacs(folder: Path) -> Listener:
    folder.mkdir()
    numbers = count(1)

    def keep(data: bytes, _: str) -> Status:
        (folder / f"{next(numbers):02}.dcm").write_bytes(data)
        return Status.SUCCESS

    return Listener(Acceptor(host=LOOPBACK, port=0, ae_title="PACS"), keep)


def _configure(folder: Path, pacs_port: int) -> Path:
    """Variables that point at a real installation must not reach the demo."""
    for name in [n for n in os.environ if n.startswith(PREFIX) and not n.startswith(INHERITED)]:
        del os.environ[name]
    config = folder / "cinebeat.toml"
    config.write_text(
        f"data_dir = {json.dumps(str(folder / 'data'), ensure_ascii=False)}\n"
        f"listener = {{ port = {free_port()}, quiet_seconds = 2, min_free_mb = 100 }}\n"
        f"web = {{ port = {free_port()} }}\n"
        f'destinations = [{{ ae_title = "PACS", host = "{LOOPBACK}", port = {pacs_port} }}]\n',
        encoding="utf-8",
    )
    return config


def _study_files(study: Path | None, folder: Path) -> list[Path]:
    if study:
        files = [f for f in files_under(study) if f.name != "DICOMDIR" and looks_like_dicom(f)]
        if not files:
            raise Failure(f"{study} holds no DICOM files.")
        return files
    phantom = Phantom()
    console.print(
        f"The study is a synthetic phantom, not a patient. By its geometry, its LV EDV is "
        f"{phantom.edv_ml:.0f} mL and its EF {phantom.ef_percent:.0f}%."
    )
    subject = Subject(height_cm=175, weight_kg=72, heart_rate_bpm=phantom.heart_rate_bpm)
    return write_cine(phantom.exam(subject), folder / "phantom")


def _send(files: list[Path], service: Peer) -> None:
    headers = [dcmread(file, stop_before_pixels=True) for file in files]
    kinds = {(header.SOPClassUID, header.file_meta.TransferSyntaxUID) for header in headers}
    with connect(service, [build_context(*kind) for kind in sorted(kinds)]) as connection:
        for file in files:
            try:
                connection.store(file)
            except Rejected as error:
                console.print(f"Not sent: {file}, because {error}.")


def _answers(service: Peer) -> bool:
    try:
        echo(service)
    except Unreachable:
        return False
    return True


def _settled(site: Site) -> list[queries.Row]:
    """The results, once nothing is left to analyse or to deliver."""
    with site.database.read() as session:
        state, rows = vitals.vitals(session), queries.audit_rows(session, queries.Filter())
    busy = state.arriving or state.jobs["queued"] or state.jobs["running"] or state.undelivered
    return [] if busy else [row for row in rows if row["status"] != "superseded"]


def _wait(until: Callable[[], object], service: Child, stopped: threading.Event, log: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not until():
        if stopped.wait(0.2):
            raise Failure("Stopped.")
        if service.process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"The service did not answer. Its log, {log}:\n{log.read_text()[-2000:]}")


def _show(site: Site, folder: Path, config: Path) -> bool:
    rows = _settled(site)
    for row in rows:
        with site.database.read() as session:
            history = study_history(session, row["id"]) or {}
        if row["status"] == "failed":
            raise Failure(f"The job failed: {row['error']}")
        stored = next(p["result"] for p in history["predictions"] if p["id"] == row["id"])
        show_result(from_json(stored))
    console.print("\nThe stand-in PACS received:")
    for file in sorted((folder / "pacs").iterdir()):
        console.print(f"  {file}  {dcmread(file, stop_before_pixels=True).SeriesDescription}")
    console.print(f"\nIts audit record: cinebeat audit show {rows[0]['id']} --config {config}")
    return all(row["status"] == "analysed" for row in rows)


def demo(study: Path | None, *, stay: bool) -> bool:
    """Whether everything that was sent was analysed."""
    stopped, folder = stop_signal(), Path(tempfile.mkdtemp(prefix="cinebeat-demo-"))
    with ExitStack() as stack:
        pacs = _stand_in_pacs(folder / "pacs")
        stack.callback(pacs.stop)
        config, log = _configure(folder, pacs.port), folder / "service.log"
        site = open_site(load_settings(config))
        service = Child("serve", "--config", str(config), log_file=log)
        stack.callback(service.stop)
        files = _study_files(study, folder)
        listener = site.settings.listener
        peer = Peer(
            ae_title=listener.ae_title, host=LOOPBACK, port=listener.port, calling_ae_title="PACS"
        )
        _wait(lambda: _answers(peer), service, stopped, log)
        console.print(
            f"Sending {len(files)} files to {peer.ae_title} at {LOOPBACK}:{peer.port} ..."
        )
        _send(files, peer)
        _wait(lambda: _settled(site), service, stopped, log)
        analysed = _show(site, folder, config)
        if stay:
            password = secrets.token_urlsafe(12)
            with site.database.write() as session:
                users.add_user(session, "demo", "reviewer", hash_password(password), "demo")
            console.print(
                f"\nThe worklist: http://{LOOPBACK}:{site.settings.web.port}/\n"
                f"Log in as demo, with this run's password: {password}\nCtrl-C stops the demo."
            )
            stopped.wait()
    return analysed
