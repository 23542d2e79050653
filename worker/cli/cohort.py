"""What `cinebeat analyze` does, and shows while it does."""

import gc
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.progress import MofNCompleteColumn, Progress

from pipeline.networks.model_folder import ModelFolder
from worker.cli.terminal import console, plain
from worker.cohort.body_sizes import BodySize, SizeRow, SizesError, match_sizes, read_sizes
from worker.cohort.finding import TABLE, Cohort, find
from worker.report.wording import gist
from worker.settings import Settings
from worker.threads import usable_processors

if TYPE_CHECKING:
    from worker.cohort.run import Analyst, Outcome

LISTED = 5


def _progress() -> Progress:
    """It has no thread of its own, which a forked process could find holding a lock."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stderr=False,
        disable=not console.is_terminal,
    )


def _note(text: str, items: Sequence[object]) -> None:
    if items:
        more = f", and {len(items) - LISTED} more" if len(items) > LISTED else ""
        console.print(f"{text}: {', '.join(map(plain, items[:LISTED]))}{more}.", style="yellow")


def _find(paths: Sequence[Path], out: Path, processes: int) -> Cohort:
    with _progress() as progress:
        task = progress.add_task("Looking through folders", total=None)
        cohort = find(
            paths, out, processes, lambda n: progress.update(task, total=n, advance=1, refresh=True)
        )
    _note("No study was found in", cohort.empty)
    _note("These are not read, though they may hold a study", cohort.passed_over)
    return cohort


def _protect_inputs(paths: Sequence[Path], cohort: Cohort, out: Path) -> None:
    from worker.offline import inputs_at_risk

    folders = [out / member.folder for member in cohort.members]
    inputs = [*paths, *(each for m in cohort.members for each in (m.whole or m.path, *m.folders))]
    if lost := inputs_at_risk(inputs, folders):
        raise typer.BadParameter(f"results would be written over the input {plain(lost[0])}")


def _sizes(rows: Sequence[SizeRow], cohort: Cohort) -> list[BodySize]:
    sizes, unused = match_sizes(rows, cohort.members)
    absent = [field for field in BodySize._fields if not any(getattr(s, field) for s in sizes)]
    _note("The body sizes give no study a value for", absent)
    _note("These lines of the body sizes fit no study", unused)
    left = [m.path for m, size in zip(cohort.members, sizes, strict=True) if not any(size)]
    _note("These keep the body size that their own files give, if any", left)
    return sizes


def _say(place: str, folder: Path, outcome: Outcome) -> None:
    start = f"{place}{plain(folder)}:"
    if outcome.result:
        console.print(start, plain(gist(outcome.result)) + " (done before)" * outcome.reused)
    else:
        console.print(start, f"failed, {plain(outcome.error)}", style="red")


def _run(analyst: Analyst, cohort: Cohort, sizes: list[BodySize]) -> Counter[str]:
    from worker.cohort.run import Table

    members, out = cohort.members, analyst.out
    table, statuses, reused = Table(members), Counter[str](), 0
    table.write(out)
    try:
        with _progress() as progress:
            task = progress.add_task("Analysing", total=len(members))
            progress.refresh()
            for done, (index, outcome) in enumerate(analyst.outcomes(members, sizes), 1):
                table.add(index, outcome)
                statuses[outcome.result.status if outcome.result else "failed"] += 1
                reused += outcome.reused
                progress.update(task, advance=1, refresh=True)
                place = f"[{done}/{len(members)}] " if len(members) > 1 else ""
                _say(place, out / members[index].folder, outcome)
    finally:
        table.write(out)
        counts = [f"{count} {status}" for status, count in sorted(statuses.items())]
        if pending := len(members) - statuses.total():
            counts.append(f"{pending} pending, which the same command resumes with")
        before = f" ({reused} done before)" if reused else ""
        console.print(f"{plain(out / TABLE)}: {', '.join(counts)}{before}.")
    return statuses


def analyze(
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    *,
    body_sizes: Path | None,
    jobs: int | None,
    pdf: bool,
) -> Counter[str]:
    """How many studies have each status. torch is imported only once the studies are found."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    model = ModelFolder(settings.model_dir)
    if body_sizes and body_sizes.resolve() == (out / TABLE).resolve():
        raise typer.BadParameter(f"results would be written over the input {plain(body_sizes)}")
    try:
        rows = read_sizes(body_sizes) if body_sizes else None
        cohort = _find(paths, out, jobs or usable_processors())
        sizes = [BodySize()] * len(cohort.members) if rows is None else _sizes(rows, cohort)
    except SizesError as error:
        raise typer.BadParameter(plain(error), param_hint="--body-sizes") from None
    _protect_inputs(paths, cohort, out)
    from worker.cohort.run import Analyst, process_count

    gc.freeze()  # or a child's first collection would copy every page that it shares
    processes = min(jobs or process_count(settings), len(cohort.members))
    analyst = Analyst(out=out, settings=settings, model=model, pdf=pdf, processes=processes)
    return _run(analyst, cohort, sizes)
