"""What the rest of an exam adds to a job, and the memory that oversized input costs."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, _config

from benchmarks.service import memory_mb
from benchmarks.timing import Options, say, seconds
from dicom_io.exam import read_exam
from tests.support.bombs import PLACES, bomb
from tests.support.installation import Installation
from tests.support.servers import LOOPBACK
from tests.support.studies import encoded
from worker.compute import load_models
from worker.ingest.folders import files_under
from worker.offline import analyse_path
from worker.service.processes import cinebeat_command
from worker.settings import Settings
from worker.settings.report import Report

BOMB_MB = 1000
REST_OF_EXAM: list[tuple[int, dict[str, object]]] = [
    (150, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
    (150, {"ScanningSequence": "SE"}),
    (450, {"ScanningSequence": ["GR", "IR"], "InversionTime": 300}),
    (150, {"ImageType": ["DERIVED", "PRIMARY", "T1 MAP"]}),
    (600, {"SequenceName": "fl2d1_v150in"}),
    (600, {"ImageType": ["ORIGINAL", "PRIMARY", "PERFUSION"]}),
    (600, {"TriggerTime": 300, "CardiacNumberOfImages": None}),
]
"""The last is perfusion that only its timing gives away, so its headers are read in full."""
PRIVATE_ELEMENTS = 100
"""A phantom has none, and a scanner's images have about so many."""


def _as_scanned(image: Dataset) -> Dataset:
    for group in (0x0019, 0x0043):
        block = image.private_block(group, "A VENDOR", create=True)
        for offset in range(PRIVATE_ELEMENTS // 2):
            block.add_new(offset, "DS", str(offset))
    return image


def _series(image: Dataset, number: int, count: int) -> Iterator[bytes]:
    """Copies of the image. Only the UID differs, and is patched in, since encoding is slow."""
    image.SeriesNumber, image.SeriesInstanceUID = number, uid.generate_uid()
    image.SOPInstanceUID = first = f"2.25.{10**6 + number}.100000"
    file = encoded(image)
    for index in range(count):
        yield file.replace(first.encode(), f"{first[:-6]}{100000 + index}".encode())


def _link(files: list[Path], folder: Path) -> Path:
    folder.mkdir()
    for file in files:
        (folder / file.name).hardlink_to(file)
    return folder


def _whole_exam(stack: list[Path], folder: Path) -> Path:
    _link(stack, folder)
    for number, (count, values) in enumerate(REST_OF_EXAM, 10):
        image = dcmread(stack[0])
        image.update({"ImagePositionPatient": [0, 0, 200 + 10 * number], **values})
        for index, file in enumerate(_series(image, number, count)):
            (folder / f"{number}-{index}").write_bytes(file)
    return folder


def _many_cines(stack: list[Path], folder: Path, frames: int) -> Path:
    """Slices 2 mm apart. Their pixels are holes in the files, and take no room on the disk."""
    folder.mkdir()
    images = [dcmread(path) for path in stack]
    loop = [i for i in images if i.ImagePositionPatient == images[0].ImagePositionPatient]
    place = b"\\".join([b"11111.11"] * 3)
    for phase, image in enumerate(loop):
        image.ImagePositionPatient = place.decode()
        for index, file in enumerate(_series(image, phase, frames // len(loop))):
            with (folder / f"{index}-{phase}").open("wb") as output:
                moved = b"\\".join([b"%8.2f" % (2 * index)] * 3)
                output.write(file[: -len(image.PixelData)].replace(place, moved))
                output.truncate(len(file))
    return folder


def _peak_mb(command: list[str]) -> float:
    """Started by a small program, because a child's peak begins at its parent's size."""
    report = "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    script = f"import resource, subprocess, sys; subprocess.run(sys.argv[1:]); {report}"
    output = subprocess.run([sys.executable, "-c", script, *command], capture_output=True).stdout
    return int(output.split()[-1]) * 1024 / 1e6


def _analyze(study: Path, out: Path) -> str:
    peak_mb = _peak_mb(cinebeat_command("analyze", str(study), "--out", str(out)))
    result = json.loads((out / study.name / "result.json").read_text())
    return f"{peak_mb:.0f} MB, {(result.get('refusal') or {}).get('code') or result['status']}"


def _listen(bombs: list[Path], folder: Path) -> str:
    folder.mkdir()
    _config.STORE_SEND_CHUNKED_DATASET = True  # or the sender would inflate them
    sender = AE()
    sender.add_requested_context(uid.MRImageStorage, uid.DeflatedExplicitVRLittleEndian)
    with Installation(folder, listener={"quiet_seconds": 600}) as site:
        pid = site.start("listen").pid
        idle_mb = memory_mb(pid, "VmHWM")
        association = sender.associate(LOOPBACK, site.port, ae_title="CINEBEAT")
        statuses = [f"{association.send_c_store(path).Status:04X}" for path in bombs]
        association.release()
        return f"{idle_mb:.0f} MB idle, {memory_mb(pid, 'VmHWM'):.0f} MB; {', '.join(statuses)}"


def _speed(stack: list[Path], folder: Path) -> None:
    models, times = load_models(Settings()), []
    for study in (stack[0].parent, _whole_exam(stack, folder / "exam")):
        job = partial(analyse_path, study, folder / "out", models, Report())
        job()
        paths = files_under(study)
        times.append(seconds(job, 3))
        reading = seconds(partial(read_exam, paths), 3)
        say(f"{len(paths)} images: the job takes {times[-1]:.2f} s, and reading {reading:.2f} s")
    say(f"the whole exam takes {times[1] / times[0]:.2f} times as long as its stack")


def _memory(stack: list[Path], folder: Path) -> None:
    out, beside = folder / "out", _link(stack, folder / "beside")
    bombs = [beside / place for place in PLACES]
    for path in bombs:
        path.write_bytes(bomb(dcmread(stack[0]), path.name, BOMB_MB))
    say(f"bombs: files that inflate to {BOMB_MB} MiB, of {', '.join(PLACES)}")
    say(f"the listener, sent the bombs: {_listen(bombs, folder / 'site')}")
    say(f"importing torch alone: {_peak_mb([sys.executable, '-c', 'import torch']):.0f} MB")
    say(f"analyze, the stack alone: {_analyze(stack[0].parent, out)}")
    say(f"analyze, the stack beside the bombs: {_analyze(beside, out)}")
    many = _many_cines(stack, folder / "many", 15_000)
    say(f"analyze, {len(files_under(many))} cine frames: {_analyze(many, out)}")


def run(options: Options) -> None:
    stack = files_under(options.study())
    for path in stack:
        _as_scanned(dcmread(path)).save_as(path)
    _memory(stack, options.folder)
    _speed(stack, options.folder)
