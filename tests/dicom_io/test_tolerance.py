"""The libraries are tolerant and silent while they work for us, and as they were otherwise."""

import logging
import subprocess
import sys
import threading
import warnings

import pydicom
import pytest
from pydicom import config
from pynetdicom import build_context

from dicom_io.network.receive import Acceptor, Listener
from dicom_io.network.send import Peer, connect
from dicom_io.tolerance import LIBRARIES, tolerant
from dicom_io.writing.edition import Edition
from tests.support.servers import LOOPBACK
from worker import steps
from worker.ingest.intake import Intake
from worker.settings.report import Report

IMPORT_EVERYTHING = """
import importlib, logging, pkgutil, warnings
import highdicom, pydicom, pynetdicom, scipy.interpolate, scipy.ndimage

def state():
    loggers = [logging.getLogger(name) for name in (None, "pydicom", "pynetdicom", "highdicom")]
    return repr((
        vars(pydicom.config.settings),
        [item for item in vars(pynetdicom._config).items() if item[0].isupper()],
        warnings.filters,
        [(logger.level, logger.propagate, logger.handlers) for logger in loggers],
    ))

before = state()
import dicom_io
for module in pkgutil.walk_packages(dicom_io.__path__, "dicom_io."):
    importlib.import_module(module.name)
assert state() == before
"""


def state():
    modes = config.settings.reading_validation_mode, config.settings.writing_validation_mode
    return modes, list(warnings.filters), [logging.getLogger(name).level for name in LIBRARIES]


@pytest.fixture
def malformed(scan, tmp_path):
    """Each of these values makes a library warn or raise, and quote it."""
    with tolerant():
        scan.update(
            PatientName="SECRET" * 20, StudyID="SECRET" * 5, ReferringPhysicianName="SECRET"
        )
        scan.update(SeriesInstanceUID="1.02.SECRET", SpecificCharacterSet="SECRET")
        scan.images[0].SOPInstanceUID = "1.03.SECRET"
        return scan.write(tmp_path / "study")


@pytest.fixture
def strict_host(malformed, caplog):
    """A program that wants errors from pydicom, and records every warning and log."""
    for name in LIBRARIES:
        caplog.set_level(logging.DEBUG, name)
    with config.strict_reading(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = state()
        yield
        assert state() == before
    assert [str(w.message) for w in caught if "SECRET" in str(w.message)] == []
    assert [r for r in caplog.get_records("call") if r.name.startswith(LIBRARIES)] == []


def test_importing_changes_nothing_in_the_process():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)


def test_reading_and_writing_are_tolerant_and_quiet(malformed, strict_host, models, tmp_path):
    reading = steps.read(malformed)
    target = steps.Target(folder=tmp_path, edition=Edition(software="0", model="0"))
    analysis = steps.analyse(reading, models, Report())
    _, written = steps.write(reading, analysis, models, Report(), target)
    assert {each.kind for each in written} >= {"seg", "sr", "summary"}


def test_the_threads_of_the_network_are_tolerant_and_quiet(malformed, bench, strict_host):
    acceptor = Acceptor(host=LOOPBACK, port=0, ae_title="CINEBEAT")
    listener = Listener(acceptor, Intake(bench.site).take)
    peer = Peer(ae_title="CINEBEAT", host=LOOPBACK, port=listener.port, calling_ae_title="MR")
    context = build_context(pydicom.uid.MRImageStorage, pydicom.uid.ExplicitVRLittleEndian)
    try:
        with connect(peer, [context]) as connection:
            connection.store(malformed / "00000")
    finally:
        listener.stop()
    assert bench.sql("SELECT sop_uid FROM instances") == [("1.03.SECRET",)]


def test_a_thread_that_leaves_first_resets_nothing_for_the_others():
    before, entered, leave = state(), threading.Event(), threading.Event()

    @tolerant()
    def first():
        entered.set()
        leave.wait(10)

    thread = threading.Thread(target=first)
    thread.start()
    entered.wait(10)
    with tolerant():
        leave.set()
        thread.join()
        assert config.settings.reading_validation_mode == config.IGNORE
    assert state() == before
