"""Damages phantom files at random, and reads and analyses each damaged study.

Run as `python -m tests.support.mutations COUNT`, in a process whose memory and time are capped.
"""

import io
import json
import random
import resource
import signal
import sys
import tempfile
from collections import Counter
from hashlib import sha256
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement

from dicom_io.writing.edition import Edition
from pipeline.data.phantom import Phantom
from pipeline.types import Exam, Refusal
from tests.support import forms, once
from tests.support.studies import SUBJECT, Scan, encoded
from worker import steps
from worker.compute import load_models
from worker.settings import Settings
from worker.settings.report import Report

MEMORY_BYTES, SECONDS_EACH = 4 << 30, 60
VALUES = [
    *(b"", b"0", b"-1", b"1", b"2", b"7", b"0.001", b"99999", b"1e308", b"-1e-308", b"nan", b"inf"),
    *(b"abc", b"1,5", b"\\", b"1\\2", b"0\\0", b"0\\0\\0", b"1e9\\1e9\\1e9", b"1\\0\\0\\1\\0\\0"),
    *(b"1\\0\\0\\0\\1\\0", b"\xff\xff", b"\x00\x00", b"\x01\x00", b"\x08\x00", b"\x00\x04"),
    *(b"\xe9\x1b$B", b"../../x", b"99999999", b"256161", b"A" * 3000, b"ISO_IR 999", b"a^b=c=d=e"),
]


def _originals():
    """Five slices keep it quick. One of them is Enhanced MR."""
    phantom = Phantom(phases=8, slices=5, size=64, pixel_mm=2.6, slice_spacing_mm=20)
    scan = Scan.of_exam(phantom.exam(SUBJECT)).copy()
    scan.slices[1] = [forms.enhanced(scan.slices[1])]
    return scan


def _variants(image):
    yield encoded(image)
    if "NumberOfFrames" not in image:
        for syntax in (uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless):
            copy = pydicom.dcmread(io.BytesIO(encoded(image)))
            copy.compress(syntax, generate_instance_uid=False)
            yield encoded(copy)
    for syntax in (uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian):
        copy = pydicom.dcmread(io.BytesIO(encoded(image)))
        copy.file_meta.TransferSyntaxUID = syntax
        yield encoded(copy)


def _with_bytes_changed(file, rng):
    data, reach = bytearray(file), rng.choice([1400, 1400, len(file)])
    kind, at = rng.random(), rng.randrange(min(reach, len(file)))
    if kind < 0.15:
        del data[at:]
    elif kind < 0.3:
        data[at : at + rng.randrange(9)] = rng.randbytes(rng.randrange(9))
    else:
        for _ in range(rng.choice([1, 1, 2, 8])):
            data[rng.randrange(min(reach, len(file)))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(data)


def _with_value(file, tag, value):
    dataset = pydicom.dcmread(io.BytesIO(file))
    if (old := dataset.pop(tag, None)) is not None and value is not None:
        value += b" " * (len(value) % 2)
        dataset._dict[tag] = RawDataElement(tag, old.VR, len(value), value, 0, False, True)
    output = io.BytesIO()
    try:
        dataset.save_as(output)
    except Exception:  # pydicom will not write some of these
        return file
    return output.getvalue()


def _mutated(files, variants, tags, rng):
    """New content, by position."""
    index = rng.randrange(len(files))
    if rng.random() < 0.5:
        return {index: _with_bytes_changed(rng.choice(variants[index]), rng)}
    tag, value = rng.choice(tags), rng.choice([None, *VALUES])
    return {
        i: _with_value(files[i], tag, value)
        for i in (range(len(files)) if rng.random() < 0.2 else [index])
    }


def run_mutations(count):
    """The pipeline runs for each cine that is new to it; the writers, if their inputs are."""
    models, scan, rng = load_models(Settings()), _originals(), random.Random(0)
    files, variants = scan.files(), [list(_variants(image)) for image in scan.images]
    tags, outcomes, analyses, written = sorted(scan.images[0].keys()), Counter(), {}, set()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))

    def measure(reading):
        if isinstance(reading.exam, Refusal):
            return steps.analyse(reading, models, Report())
        cine = reading.exam.short_axis
        arrays = cine.pixels, cine.slice_positions_mm, cine.phase_times_ms, cine.orientation
        key = (
            cine.spacing_mm,
            *(None if a is None else sha256(a.tobytes()).digest() for a in arrays),
        )
        if key not in analyses:
            analyses[key] = steps.analyse(reading, models, Report())
        return analyses[key]

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = scan.write(Path(name, "study"))
        paths = sorted(folder.iterdir())
        once.install(patch)
        for number in range(count):
            changes = _mutated(files, variants, tags, rng)
            print(number, file=sys.stderr, flush=True)
            signal.alarm(SECONDS_EACH)
            for index, content in changes.items():
                paths[index].write_bytes(content)
            reading, target = steps.read(paths), None
            if (
                isinstance(reading.exam, Exam)
                and (facts := _what_is_written(reading.exam)) not in written
            ):
                written.add(facts)
                target = steps.Target(folder=Path(name), edition=Edition(software="0", model="0"))
            result, _ = steps.write(reading, measure(reading), models, Report(), target)
            outcomes[result.refusal.code if result.refusal else "analysed"] += 1
            for index in changes:
                paths[index].write_bytes(files[index])
    return {"outcomes": outcomes, "pixel_sets": len({key[1] for key in analyses})}


def _what_is_written(exam):
    instances = [frame.instance for frame in exam.frames[0]]
    keywords = "PatientName PatientSex StudyID StudyTime ReferringPhysicianName StudyDescription"
    sources = exam.typical.instance, instances[0]
    texts = tuple(i.header.text(keyword) for i in sources for keyword in keywords.split())
    uids = {(i.sop_class, i.series.uid, i.sop_uid.replace(".", "").isdigit()) for i in instances}
    return (
        texts,
        sources[0].identity,
        frozenset(uids),
        exam.typical.plane,
        exam.flags,
    )


if __name__ == "__main__":
    print(json.dumps(run_mutations(int(sys.argv[1]))))
