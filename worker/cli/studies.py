"""`demo`, `analyze` and `schema`."""

import os
import traceback
from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import REFUSED, Config, settings_from
from worker.cli.terminal import console, plain
from worker.report.wording import gist

app = typer.Typer()


@app.command()
def demo(
    study: Annotated[
        Path | None, typer.Option(exists=True, help="Send these DICOM files instead of a phantom.")
    ] = None,
    leave: Annotated[bool, typer.Option("--exit", help="Stop once the results are back.")] = False,
) -> None:
    """Start the service and a stand-in PACS, send a study, and show what comes back."""
    from worker.cli.demo import demo as run_demo

    raise typer.Exit(0 if run_demo(study, stay=not leave) else REFUSED)


@app.command()
def analyze(
    paths: Annotated[
        list[Path],
        typer.Argument(exists=True, help="DICOM folders, 4D NIfTI files or ACDC patient folders."),
    ],
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets a folder for each path.")],
    pdf: Annotated[bool, typer.Option("--pdf", help="Also write the summary as a PDF.")] = False,
    config: Config = None,
) -> None:
    """Analyse studies with no server. Exits 0 if all were analysed, 3 if some were refused."""
    folders = [out / Path(os.path.abspath(path)).name for path in paths]
    for index, folder in enumerate(folders):
        if folder in folders[:index] or folder == out:
            raise typer.BadParameter(
                f"each path needs a name of its own, and {folder.name!r} is not"
            )
    settings = settings_from(config)
    from worker.compute import load_models
    from worker.offline import analyse_path, inputs_at_risk

    if lost := inputs_at_risk(paths, folders):
        raise typer.BadParameter(f"results would be written over the input {lost[0]}")
    models, statuses = load_models(settings), set()
    for path, folder in zip(paths, folders, strict=True):
        try:
            result = analyse_path(path, folder, models, settings.report, pdf=pdf)
        except Exception as error:  # one study's failure must not cost the others
            if not isinstance(error, OSError):
                traceback.print_exc()
            console.print(f"{plain(folder)}: failed, {plain(error)}", style="red")
            statuses.add("failed")
            continue
        statuses.add(result.status)
        console.print(f"{plain(folder)}: {gist(result)}")
    raise typer.Exit(1 if "failed" in statuses else REFUSED if "refused" in statuses else 0)


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from worker.report.schema import schema_text

    print(schema_text(), end="")
