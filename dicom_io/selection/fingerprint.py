"""Says when two sets of files are the same input, however they were encoded or named."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dicom_io.reading.frames import Frame
from dicom_io.selection.assemble import DicomExam

VERSION = 3
"""Raise it whenever the same files would get another fingerprint. Stored ones are then retaken."""
BODY = ("PatientSize", "PatientWeight")
RATE = ("HeartRate", "NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified")
TEXTS = ("PatientBirthDate", "PatientAge", "PatientSex")


@dataclass(frozen=True)
class Fingerprint:
    whole: str
    """Of the pixels and of the fields that bear on a measurement. A name or an id is not one."""
    slices: tuple[str, ...] = ()
    """Of each slice's pixels alone, so that a part of the stack is recognised too."""


def _versioned(*facts: object) -> str:
    return f"{VERSION}:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()}"


def is_comparable(whole: str) -> bool:
    """Whether it was taken as fingerprints are taken now."""
    return whole.startswith(f"{VERSION}:")


def _place(frame: Frame) -> tuple[object, ...]:
    image = frame.instance.sop_uid, frame.number, frame.trigger_ms
    return *image, frame.position_mm, frame.plane.cosines, frame.plane.spacing_mm


def of_exam(exam: DicomExam) -> Fingerprint:
    slices = tuple(
        hashlib.sha256(np.ascontiguousarray(loop, "<f4").data).hexdigest()
        for loop in exam.short_axis.pixels.swapaxes(0, 1)
    )
    places = [_place(frame) for phase in exam.frames for frame in phase]
    fields = [
        [*map(frame.header.number, BODY + RATE), *map(frame.header.text, TEXTS)]
        for frame in exam.frames[0]
    ]
    beside = map(_place, exam.left_out)
    return Fingerprint(_versioned(slices, places, fields, *beside), slices)


def of_refused(code: str, file_hashes: Iterable[str]) -> Fingerprint:
    """Cines that make no exam are never decoded, so their files stand for them."""
    return Fingerprint(_versioned(code, sorted(file_hashes)))
