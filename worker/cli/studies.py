"""`demo` and `analyze`."""

import os
import traceback
from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import REFUSED, Config, settings_from
from worker.cli.terminal import console, plain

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
        if any(folder.resolve() == path.resolve() for path in paths):
            raise typer.BadParameter(f"results would be written into the input {folder}")
    settings = settings_from(config)
    from worker.compute import load_models
    from worker.offline import analyse_path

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
        if refusal := result.refusal:
            text = f"refused, {refusal.code}: {refusal.message}"
        else:
            ef, flags = result.lv["ef_percent"], [flag.code for flag in result.flags]
            text = f"LV EF {'not given' if ef is None else f'{ef}%'}, {result.diagnosis.wording}"
            text += f" (flags: {', '.join(flags)})" if flags else ""
        console.print(f"{plain(folder)}: {text}")
    raise typer.Exit(1 if "failed" in statuses else REFUSED if "refused" in statuses else 0)
