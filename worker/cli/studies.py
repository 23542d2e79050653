"""`demo`, `analyze` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import REFUSED, Config, settings_from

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
        typer.Argument(
            exists=True,
            help="DICOM folders, 4D NIfTI files, ACDC patient folders, or folders of any of these.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Gets results.csv, and a folder for each study.")
    ],
    body_sizes: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A CSV of height and weight, by patient_id or path."
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Studies at a time. By default, one for each core.")
    ] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Also write each report as a PDF.")] = False,
    config: Config = None,
) -> None:
    """Analyse every study under the paths, with no server. Running it again resumes.

    Exits 0 if all were analysed, 3 if some were refused, and 1 if some failed.
    """
    settings = settings_from(config)
    from worker.cli import cohort

    statuses = cohort.analyze(paths, out, settings, body_sizes=body_sizes, jobs=jobs, pdf=pdf)
    raise typer.Exit(1 if "failed" in statuses else REFUSED if "refused" in statuses else 0)


@app.command()
def schema() -> None:
    """Print the JSON Schema of result.json."""
    from worker.report.schema import schema_text

    print(schema_text(), end="")
