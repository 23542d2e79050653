"""`export-training`, `train` and `evaluate`."""

import atexit
import gc
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, actor, settings_from, site_from
from worker.cli.terminal import Failure, console, print_table

if TYPE_CHECKING:
    from pipeline.evaluation.tables import Table
    from worker.settings import Settings

app = typer.Typer()

Data = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="Patient folders in ACDC's layout.")
]
Steps = Annotated[
    int | None,
    typer.Option(min=0, help="Of 16 images, for each fold; 0 keeps the starting network."),
]
STEPS = {"locator": 3500, "segmenter": 10000, "flow": 3000}
FINE_TUNING_STEPS = dict.fromkeys(STEPS, 0) | {"segmenter": 1000}
MAX_READERS = 64


@app.command()
def export_training(
    out: Annotated[Path, typer.Option(file_okay=False, help="A new or empty folder.")],
    config: Config = None,
) -> None:
    """Export the contours that reviewers accepted, without identities, for `train --fine-tune`."""
    if out.exists() and any(out.iterdir()):
        raise typer.BadParameter(f"{out} is not empty. Each export needs a folder of its own")
    site = site_from(config)
    from rich.progress import track

    from worker.training_set import export

    tally = export(site, out.resolve(), actor(), lambda numbers: track(numbers, "Exporting"))
    for reason, count in tally.left_out.items():
        console.print(f"Left out {count}, because {reason}.", style="yellow")
    if not tally.written:
        raise Failure("There is no accepted revision to export. Accept some on the worklist.")
    kinds = " and ".join(f"{count} {kind}" for kind, count in sorted(tally.written.items()))
    console.print(f"{out} holds {tally.written.total()} case(s): {kinds}.")


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(file_okay=False, help="The model folder to make.")],
    checkpoints: Annotated[
        Path | None, typer.Option(help="By default, OUT.checkpoints. A run resumes from it.")
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Start from the configured or the shipped model.")
    ] = False,
    keep_cascade: Annotated[
        bool, typer.Option("--keep-cascade", help="Even though some cases have a Group.")
    ] = False,
    independent: Annotated[
        bool,
        typer.Option(
            "--independent",
            help="The contours were drawn without seeing the machine's, so may narrow intervals.",
        ),
    ] = False,
    readers: Annotated[
        str, typer.Option(help='Who drew them. Reports say "against the readers of" this.')
    ] = "this site",
    new_flow: Annotated[
        bool, typer.Option("--new-flow", help="When fine-tuning, start the flow from nothing.")
    ] = False,
    locator_steps: Steps = None,
    segmenter_steps: Steps = None,
    flow_steps: Steps = None,
    flow_mask_weight: Annotated[
        float, typer.Option(min=0, help="Times the paper's. 0 trains the flow unsupervised.")
    ] = 4,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    config: Config = None,
) -> None:
    """Train the networks in five folds, then fit the intervals and the cascade.

    Fine-tuning trains only the segmenter, unless the others are given steps.
    """
    if not (readers.strip() and readers.isprintable() and len(readers) <= MAX_READERS):
        raise typer.BadParameter(f"--readers takes a name of 1 to {MAX_READERS} characters")
    given = {"locator": locator_steps, "segmenter": segmenter_steps, "flow": flow_steps}
    usual = FINE_TUNING_STEPS if fine_tune else STEPS
    usual = usual | {"flow": STEPS["flow"]} if new_flow else usual
    settings = settings_from(config)
    from pipeline.data.acdc import DatasetError
    from pipeline.networks.calibration import CALIBRATION, Calibration
    from pipeline.networks.model_folder import ModelFolder
    from pipeline.training.loop import CheckpointError
    from pipeline.training.train import Plan
    from pipeline.training.train import train as run_training
    from worker.compute import prepare_process

    prepare_process(settings)
    atexit.register(gc.unfreeze)  # torch's optimisers load triton, which lists what is not freed
    start = ModelFolder(settings.model_dir) if fine_tune else None
    if start and start.path.resolve() == out.resolve():
        raise typer.BadParameter("--out is the model in use. Keep it to compare the new one with")
    plan = Plan(
        steps=usual | {name: steps for name, steps in given.items() if steps is not None},
        start_from=start,
        new_flow=new_flow,
        seed=seed,
        flow_mask_weight=flow_mask_weight,
        keep_cascade=keep_cascade,
        independent=independent,
        readers=readers.strip(),
        device=settings.worker.device,
    )
    try:
        folder = run_training(data, out, checkpoints or Path(f"{out.absolute()}.checkpoints"), plan)
    except (DatasetError, CheckpointError) as error:
        raise Failure(str(error)) from error
    console.print(f"Made model {folder.id[:12]}.")
    if stored := folder.part(CALIBRATION, None):
        whose = Calibration.from_json(stored).readers
        console.print(f"Its intervals are against the readers of {whose}.")
    else:
        console.print("It gives no intervals: they need more cases with independent contours.")
    if start:
        command = shlex.join(["cinebeat", "evaluate", str(data), "--compare", str(out)])
        console.print(f"Compare it with the model in use: {command} --out SCORES")
    console.print(f"To use it, set model_dir to {out.absolute()}.")


def _show(tables: Iterable[Table]) -> None:
    for title, headings, rows in tables:
        console.print(f"\n{title}", style="bold")
        print_table(headings, rows)


def _compare(data: Path, out: Path, settings: Settings, other: Path) -> None:
    from pipeline.data.acdc import DatasetError
    from pipeline.evaluation.comparison import compare, comparison_tables
    from pipeline.networks.model_folder import ModelFolder
    from worker.compute import load_models

    old, new = ModelFolder(settings.model_dir), ModelFolder(other)
    if old.id == new.id:
        raise Failure(f"{other} is the model in use. Compare before you set model_dir to it.")
    try:
        summary = compare(data, out, load_models(settings, old), load_models(settings, new))
    except DatasetError as error:
        raise Failure(str(error)) from error
    console.print(f"Old: model {old.id[:12]}, which is in use. New: model {new.id[:12]}.")
    if seen := summary["not_held_out"]:
        console.print(f"Left out {seen}, which every fold of one model has learnt from.")
    _show(comparison_tables(summary))
    console.print(f"\nThe figures, and a row for each case and model, are in {out}.")


@app.command()
def evaluate(
    data: Data,
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets JSON, CSV and plots.")],
    compare: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A new model, to set against that in use."),
    ] = None,
    disturb: Annotated[
        bool, typer.Option("--disturb", help="Move each heart off centre, and roll its phases.")
    ] = False,
    whole_set: Annotated[
        bool,
        typer.Option(
            "--whole-set", help="Also try the cascade's variants, half stacks, and ED and ES."
        ),
    ] = False,
    saliency: Annotated[
        bool, typer.Option("--saliency", help="Also run the second paper's experiments.")
    ] = False,
    cine: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="A whole cine to try under harmless changes. Repeatable."),
    ] = None,
    sunnybrook: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Also score this data set.")
    ] = None,
    config: Config = None,
) -> None:
    """Score each patient with the networks, intervals and cascade that never learnt from them."""
    settings = settings_from(config)
    if compare:
        if disturb or whole_set or saliency or cine or sunnybrook:
            raise typer.BadParameter("--compare goes with --out and --config alone")
        return _compare(data, out, settings, compare)
    from pipeline.data.acdc import DatasetError
    from pipeline.evaluation.evaluate import Extras
    from pipeline.evaluation.evaluate import evaluate as run_evaluation
    from pipeline.evaluation.tables import tables
    from pipeline.types import Exam
    from worker import steps
    from worker.compute import load_models

    cines = {}
    for path in cine or ():
        if not isinstance(exam := steps.read(path).exam, Exam):
            raise Failure(f"{path} is refused, {exam}")
        cines[str(path)] = exam
    extras = Extras(
        disturb=disturb, whole_set=whole_set, saliency=saliency, cines=cines, sunnybrook=sunnybrook
    )
    try:
        summary = run_evaluation(data, out, load_models(settings), extras)
    except DatasetError as error:
        raise Failure(str(error)) from error
    _show(tables(summary))
    console.print(f"\nThe figures, a row for each patient, and the plots are in {out}.")
