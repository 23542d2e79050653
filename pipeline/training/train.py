"""`cinebeat train`: the three networks, then the cascade."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from rich.progress import Progress, TimeElapsedColumn

from pipeline.data.acdc import (
    DatasetError,
    Patient,
    is_validation,
    patient_folders,
    read_patient,
)
from pipeline.geometry.view import Framing
from pipeline.networks.model_folder import ModelFolder, sha256, write_model_folder
from pipeline.networks.models import Models, choose_device, load_framing, load_unet
from pipeline.networks.unet import Architecture, UNet
from pipeline.short_axis.outline import outline
from pipeline.stopwatch import Stopwatch
from pipeline.training.cascade_fit import Row, feature_row, fit_cascade
from pipeline.training.cases import two_phase_cine
from pipeline.training.examples import LocatorExamples, SegmenterExamples
from pipeline.training.flow_examples import FlowExamples
from pipeline.training.loop import Examples, fit
from pipeline.types import Refusal

FRAMING = Framing(shape=(96, 112), fill=0.76, pixel_range_mm=(1.0, 2.0))
LOCATOR_PIXEL_MM = 3.0
ARCHITECTURES = {
    "locator": Architecture(
        in_channels=3,
        out_channels=4,
        widths=(16, 32, 48, 64),
        encoder_depths=(1, 1, 1, 2),
        decoder_depths=(1, 1, 1),
        sharp_output=False,
    ),
    "segmenter": Architecture(
        in_channels=3,
        out_channels=6,
        widths=(32, 64, 96, 128),
        encoder_depths=(1, 2, 2, 3),
        decoder_depths=(2, 1, 1),
        sharp_output=True,
    ),
    "flow": Architecture(
        in_channels=2,
        out_channels=2,
        widths=(24, 48, 64, 96),
        encoder_depths=(1, 2, 2, 2),
        decoder_depths=(1, 1, 1),
        sharp_output=False,
    ),
}
FINE_TUNING_RATE = 0.4


@dataclass(frozen=True, kw_only=True)
class Plan:
    steps: Mapping[str, int]
    """For each network. With a starting model, 0 keeps that network as it is."""
    start_from: ModelFolder | None = None
    new_flow: bool = False
    """Start the flow from random weights even so, for a comparison that must not see masks."""
    seed: int = 0
    flow_mask_weight: float = 1
    """Times the paper's weight; 0 is its unsupervised comparison."""
    keep_cascade: bool = False
    device: str = "auto"


def train(data: Path, out: Path, checkpoints: Path, plan: Plan) -> ModelFolder:
    start = plan.start_from
    origins = dict.fromkeys(ARCHITECTURES, start) | ({"flow": None} if plan.new_flow else {})
    untrained = any(not origin and not plan.steps[name] for name, origin in origins.items())
    if untrained or (plan.keep_cascade and not start):
        raise DatasetError("A part can be kept only if there is a model to start from.")
    patients = [read_patient(folder) for folder in patient_folders(data)]
    training = [patient for patient in patients if not is_validation(patient.name)]
    if not training:
        raise DatasetError(f"Every patient in {data} is in the validation split.")
    framing = load_framing(start) if start else FRAMING
    examples: dict[str, Callable[[], Examples]] = {
        "locator": lambda: LocatorExamples(training, framing, LOCATOR_PIXEL_MM),
        "segmenter": lambda: SegmenterExamples(training, framing),
        "flow": lambda: FlowExamples(training, framing, mask_weight=plan.flow_mask_weight),
    }
    seen = [patient.fingerprint for patient in training]
    checkpoints.mkdir(parents=True, exist_ok=True)
    files, architectures = {}, {}
    with Progress(*Progress.get_default_columns(), TimeElapsedColumn()) as progress:
        for name, architecture in ARCHITECTURES.items():
            torch.manual_seed(plan.seed)
            origin = origins[name]
            network = load_unet(origin, name) if origin else UNet(architecture)
            if steps := plan.steps[name]:
                run = [seen, steps, plan.seed, name == "flow" and plan.flow_mask_weight]
                fit(
                    network.to(choose_device(plan.device)),
                    examples[name](),
                    steps=steps,
                    seed=plan.seed,
                    rate=FINE_TUNING_RATE if origin else 1,
                    run=sha256(json.dumps([*run, origin and origin.id]).encode()),
                    checkpoint=checkpoints / f"{name}.pt",
                    on_step=_reporter(progress, name, steps),
                )
            files[f"{name}.safetensors"] = _weights(network)
            architectures[name] = asdict(network.architecture)
        settings = {
            "framing": asdict(framing),
            "locator_pixel_mm": LOCATOR_PIXEL_MM,
            "networks": architectures,
            "trained_on": sorted(
                {*(start.trained_on if start else ()), *(seen if any(plan.steps.values()) else ())}
            ),
        }
        if start and plan.keep_cascade:
            files["cascade.json"] = start.read("cascade.json")
        else:
            write_model_folder(checkpoints / "networks", files, settings)
            models = Models(ModelFolder(checkpoints / "networks"), device=plan.device, float32=True)
            rows = [_row(p, models) for p in progress.track(patients, description="cascade")]
            files["cascade.json"] = _cascades([row for row in rows if row])
    write_model_folder(out, files, settings)
    return ModelFolder(out)


def _reporter(progress: Progress, name: str, steps: int) -> Callable[[int, float], None]:
    task = progress.add_task(name, total=steps)
    return lambda step, loss: progress.update(
        task, completed=step, description=f"{name}, loss {loss:.3f}"
    )


def _weights(network: UNet) -> bytes:
    state = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    return safetensors.torch.save(state)


@torch.inference_mode()
def _row(patient: Patient, models: Models) -> Row | None:
    try:
        return feature_row(outline(two_phase_cine(patient), models, Stopwatch()), patient, models)
    except Refusal:
        return None


def _cascades(rows: list[Row]) -> bytes:
    cascades = [asdict(fit_cascade(rows, use_body_size=use)) for use in (True, False)]
    return json.dumps(cascades).encode() + b"\n"
