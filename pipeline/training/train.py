"""`cinebeat train`: three networks for each fold, then the calibration and the cascade."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from rich.progress import Progress, TimeElapsedColumn

from pipeline.data.acdc import DatasetError, Patient, patient_folders, read_patient
from pipeline.geometry.view import Framing
from pipeline.interpret.cascade import CASCADES
from pipeline.networks.calibration import CALIBRATION
from pipeline.networks.model_folder import ModelFolder, fold_file, sha256, write_model_folder
from pipeline.networks.models import Models, choose_device, load_framing, load_unet
from pipeline.networks.unet import UNet
from pipeline.training import cross_fit
from pipeline.training.architectures import ARCHITECTURES, FRAMING, LOCATOR_PIXEL_MM
from pipeline.training.examples import LocatorExamples
from pipeline.training.flow_examples import FlowExamples
from pipeline.training.loop import Examples, fit
from pipeline.training.segmenter_examples import SegmenterExamples

FOLDS = 5
FINE_TUNING_RATE = 0.4


@dataclass(frozen=True, kw_only=True)
class Plan:
    steps: Mapping[str, int]
    """For each network. With a starting model, 0 keeps that network as it is."""
    start_from: ModelFolder | None = None
    new_flow: bool = False
    """Start the flow from random weights even so, for a comparison that must not see masks."""
    seed: int = 0
    flow_mask_weight: float = 4
    """Times the paper's weight; 0 is its unsupervised comparison."""
    keep_cascade: bool = False
    """A starting model's is also kept if no patient has a group."""
    independent: bool = False
    """The contours owe nothing to the starting model, so they may narrow its intervals."""
    readers: str = "this site"
    device: str = "auto"


def assign_folds(patients: Sequence[Patient], seen: Sequence[set[str]]) -> dict[str, int]:
    """By the number that ends each name, unless only another fold has not `seen` the patient.

    Patients with the same images go with the first of them.
    """
    folds: dict[str, int] = {}
    for patient in patients:
        digits = re.search(r"[0-9]+$", patient.name)
        number = int(digits[0]) if digits else int(patient.fingerprint, 16)
        choices = [(number + step) % len(seen) for step in range(len(seen))]
        unseen = (fold for fold in choices if patient.fingerprint not in seen[fold])
        folds.setdefault(patient.fingerprint, next(unseen, choices[0]))
    return folds


def _starting_network(name: str, fold: int, plan: Plan) -> tuple[UNet, ModelFolder | None]:
    origin = None if name == "flow" and plan.new_flow else plan.start_from
    torch.manual_seed(plan.seed + fold)
    if origin is None:
        if not plan.steps[name]:
            raise DatasetError("A part can be kept only if there is a model to start from.")
        return UNet(ARCHITECTURES[name]), None
    network = load_unet(origin, name, fold)
    if plan.steps[name]:
        network.widen(ARCHITECTURES[name].out_channels)
    return network, origin


def _examples(name: str, patients: list[Patient], framing: Framing, plan: Plan) -> Examples:
    if name == "locator":
        return LocatorExamples(patients, framing, LOCATOR_PIXEL_MM)
    if name == "segmenter":
        return SegmenterExamples(patients, framing)
    return FlowExamples(patients, framing, mask_weight=plan.flow_mask_weight)


def _train_fold(
    fold: int,
    patients: list[Patient],
    framing: Framing,
    checkpoints: Path,
    plan: Plan,
    progress: Progress,
) -> dict[str, UNet]:
    networks = {name: _starting_network(name, fold, plan) for name in ARCHITECTURES}
    for name, (network, origin) in networks.items():
        if steps := plan.steps[name]:
            cases = [(p.fingerprint, sha256(p.labels.tobytes())) for p in patients]
            run = [cases, steps, plan.seed, origin and origin.id]
            fit(
                network.to(choose_device(plan.device)),
                _examples(name, patients, framing, plan),
                steps=steps,
                seed=plan.seed + fold,
                rate=FINE_TUNING_RATE if origin else 1,
                run=sha256(json.dumps([*run, name == "flow" and plan.flow_mask_weight]).encode()),
                checkpoint=checkpoints / fold_file(f"{name}.pt", fold),
                on_step=_reporter(progress, f"{name} of fold {fold}", steps),
            )
    return {name: network for name, (network, _) in networks.items()}


def train(data: Path, out: Path, checkpoints: Path, plan: Plan) -> ModelFolder:
    start = plan.start_from
    if plan.keep_cascade and not start:
        raise DatasetError("A part can be kept only if there is a model to start from.")
    patients = [read_patient(folder) for folder in patient_folders(data)]
    keep_cascade = plan.keep_cascade or not any(patient.group for patient in patients)
    if keep_cascade and not start:
        raise DatasetError(f"No patient in {data} has a Group for the cascade. Use --fine-tune.")
    independent = plan.independent or not start
    calibrations = partial(
        cross_fit.calibrations, start=start, independent=independent, readers=plan.readers
    )
    earlier = start.trained_on if start else [set()]
    seen = earlier if len(earlier) > 1 else earlier * FOLDS
    folds = assign_folds(patients, seen)
    if len(set(folds.values())) < 2:
        raise DatasetError(f"Every patient in {data} falls into one fold. Add others.")
    framing = load_framing(start) if start else FRAMING
    checkpoints.mkdir(parents=True, exist_ok=True)
    files: dict[str, bytes] = {}
    trained_on = []
    with Progress(*Progress.get_default_columns(), TimeElapsedColumn()) as progress:
        for fold, before in enumerate(seen):
            training = [patient for patient in patients if folds[patient.fingerprint] != fold]
            networks = _train_fold(fold, training, framing, checkpoints, plan, progress)
            files |= {fold_file(f"{n}.safetensors", fold): _weights(w) for n, w in networks.items()}
            learnt = {patient.fingerprint for patient in training if any(plan.steps.values())}
            trained_on.append({"trained_on": sorted(before | learnt)})
        settings = {
            "framing": asdict(framing),
            "locator_pixel_mm": LOCATOR_PIXEL_MM,
            "networks": {name: asdict(network.architecture) for name, network in networks.items()},
            "folds": trained_on,
        }
        for name, fit_parts in ((CALIBRATION, calibrations), (CASCADES, cross_fit.cascades)):
            parts: cross_fit.Parts = {}
            if not (name == CASCADES and keep_cascade):
                write_model_folder(checkpoints / "model", files, settings)
                folder = ModelFolder(checkpoints / "model")
                models = [
                    Models(folder, device=plan.device, fold=fold) for fold in range(len(seen))
                ]
                parts = fit_parts(patients, folds, models, progress)
            if start and not parts:
                kept = {fold: start.part(name, fold) for fold in (None, *range(len(seen)))}
                parts = {fold: part for fold, part in kept.items() if part}
            files |= {fold_file(name, fold): part for fold, part in parts.items()}
    write_model_folder(out, files, settings)
    return ModelFolder(out)


def _reporter(progress: Progress, name: str, steps: int) -> Callable[[int, float], None]:
    task = progress.add_task(name, total=steps)
    return lambda step, loss: progress.update(
        task, completed=step, description=f"{name}, loss {loss:.3f}"
    )


def _weights(network: UNet) -> bytes:
    """In half precision, which is all that inference uses."""
    state = network.cpu().half().state_dict()
    return safetensors.torch.save({name: value.contiguous() for name, value in state.items()})
