"""Runs the service's own pipeline on a labelled patient."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pipeline.analyse import analyse
from pipeline.data.acdc import Patient, Recording
from pipeline.data.nifti import subject_from_info
from pipeline.geometry.heart import Heart
from pipeline.interpret.features import motion_features
from pipeline.motion.tracking import track, tracked_slices
from pipeline.networks.models import Models
from pipeline.short_axis.outline import outline, upload
from pipeline.stopwatch import Stopwatch
from pipeline.types import Analysis, Cine, Exam, Refusal


def two_phase_cine(patient: Patient) -> Cine:
    """The whole ED and ES volumes."""
    return Cine(
        pixels=patient.images,
        spacing_mm=patient.spacing_mm,
        slice_positions_mm=np.arange(patient.images.shape[1], dtype=np.float64)
        * patient.slice_spacing_mm,
    )


def recorded_cine(patient: Patient, recording: Recording) -> Cine:
    """Every phase. What lies outside the recorded box stays at end-diastole."""
    pixels = np.repeat(patient.images[:1], len(recording.pixels), axis=0)
    pixels[:, *recording.box] = recording.pixels
    return replace(two_phase_cine(patient), pixels=pixels)


@dataclass(frozen=True)
class Case:
    """`heart` is missing if none was found, and `analysis` after any refusal."""

    heart: Heart | None
    analysis: Analysis | None
    refusal: Refusal | None = None


@torch.inference_mode()
def run_case(cine: Cine, patient: Patient, models: Models) -> Case:
    try:
        heart = outline(cine, models, Stopwatch())
    except Refusal as refusal:
        return Case(None, None, refusal)
    try:
        return Case(
            heart, analyse(Exam(short_axis=cine, subject=subject_from_info(patient.info)), models)
        )
    except Refusal as refusal:
        return Case(heart, None, refusal)


def with_recording(heart: Heart, patient: Patient, recording: Recording) -> Heart:
    """A two-phase heart with every phase's pixels. Only ED and ES have their own labels."""
    cine = recorded_cine(patient, recording)
    pixels = upload(cine, heart.pixels.device)
    labels = np.repeat(heart.labels[:1], len(pixels), axis=0)
    labels[recording.es_phase] = heart.labels[1]
    return replace(
        heart,
        pixels=pixels if heart.base_first else pixels.flip(1),
        labels=labels,
        ed_phase=recording.ed_phase,
        es_phase=recording.es_phase,
        levels=None,
        doubt=None,
    )


def recorded_slices(heart: Heart, recording: Recording) -> list[int]:
    last = heart.labels.shape[1] - 1
    return [
        i for i in tracked_slices(heart) if recording.holds(i if heart.base_first else last - i)
    ]


@torch.inference_mode()
def cycle_motion_features(heart: Heart, patient: Patient, models: Models) -> dict[str, float]:
    """RMD and TMD over the whole cycle; empty if the patient has no usable recording."""
    recording = patient.recording
    if recording is None or len(slices := recorded_slices(heart, recording)) < 2:
        return {}
    whole = with_recording(heart, patient, recording)
    return motion_features(track(whole, slices, models), whole.ed_phase)
