"""Analyses the members of a cohort side by side, and writes their table."""

import json
import os
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from pipeline.networks.model_folder import ModelError, ModelFolder
from pipeline.networks.models import Models
from pipeline.types import Exam, Result
from worker import __version__, offline, steps
from worker.cohort import journal
from worker.cohort.body_sizes import BodySize
from worker.cohort.finding import JOURNAL, TABLE
from worker.cohort.members import Member
from worker.cohort.processes import Crash, in_processes
from worker.compute import load_models
from worker.report import spreadsheet
from worker.report.result import from_json
from worker.settings import Settings
from worker.threads import asked_threads, usable_bytes, usable_processors

PROCESS_BYTES = 1 << 30
"""What one process may need for a large study."""
GPU_PROCESSES = 4
"""Each takes a CUDA context of its own."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    result: Result | None = None
    error: str | None = None
    reused: bool = False


def process_count(settings: Settings) -> int:
    """Studies side by side use the processors better than threads within one do."""
    count = usable_processors() // settings.worker.per_host // (asked_threads() or 1)
    # Unlike `is_available`, this leaves CUDA fit for use in a forked child.
    if settings.worker.device != "cpu" and torch.cuda.device_count():
        count = min(count, GPU_PROCESSES)
    return max(1, min(count, usable_bytes() // PROCESS_BYTES))


@dataclass(frozen=True, kw_only=True)
class Analyst:
    """Each process that uses it loads the models for itself, if it has to analyse anything."""

    out: Path
    settings: Settings
    model: ModelFolder
    pdf: bool = False
    processes: int = 1

    @cached_property
    def models(self) -> Models:
        return load_models(self.settings, self.model, processes=self.processes)

    def _method(self, size: BodySize) -> dict[str, Any]:
        return {
            "software": __version__,
            "model": self.model.id,
            "report": self.settings.report.model_dump(mode="json"),
            "worker": self.settings.worker.model_dump(include={"device", "float32"}),
            "pdf": self.pdf,
            "size": size,
        }

    def _result(self, member: Member, size: BodySize) -> Outcome:
        folder = self.out / member.folder
        with journal.entry(self.out / JOURNAL, self.out, member.folder) as entry:
            files = member.files()
            if entry.is_done(source := journal.digest(files, self._method(size))):
                stored = json.loads((folder / "result.json").read_bytes())
                return Outcome(result=from_json(stored), reused=True)
            models, report = self.models, self.settings.report
            offline.clear_folder(folder)
            reading = steps.read(member.whole or files)
            if isinstance(exam := reading.exam, Exam):
                given = {key: value for key, value in size._asdict().items() if value}
                exam = replace(exam, subject=replace(exam.subject, **given))
                reading = replace(reading, exam=exam)
            analysis = steps.analyse(reading, models, report)
            result = offline.write_folder(reading, analysis, models, report, folder, pdf=self.pdf)
            entry.record(source)
        return Outcome(result=result)

    def _attempt(self, task: tuple[Member, BodySize]) -> Outcome | ModelError:
        member, size = task
        try:
            return Outcome(error=member.error) if member.error else self._result(member, size)
        except ModelError as error:
            return error
        except Exception as error:  # one study's failure must not cost the others
            if not isinstance(error, OSError):
                traceback.print_exc()
            return Outcome(error=str(error) or type(error).__name__)

    def outcomes(
        self, members: Sequence[Member], sizes: Sequence[BodySize]
    ) -> Iterator[tuple[int, Outcome]]:
        """By index, as they finish."""
        (self.out / JOURNAL).mkdir(parents=True, exist_ok=True)
        tasks = list(zip(members, sizes, strict=True))
        for index, found in in_processes(self._attempt, tasks, self.processes):
            if isinstance(found, ModelError):
                raise found
            outcome = Outcome(error=str(found)) if isinstance(found, Crash) else found
            if outcome.error:
                offline.withdraw(self.out / members[index].folder)
            yield index, outcome


class Table:
    """`results.csv`. A study that has no outcome yet is `pending`."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._cells: dict[int, tuple[Any, ...]] = {}

    def add(self, index: int, outcome: Outcome) -> None:
        failure = {} if outcome.result else {"status": "failed", "error": outcome.error}
        self._cells[index] = tuple(spreadsheet.row(outcome.result, **failure).values())

    def _rows(self) -> Iterator[spreadsheet.Row]:
        for index, member in enumerate(self._members):
            cells = dict(zip(spreadsheet.COLUMNS, self._cells.get(index, ()), strict=False))
            study = spreadsheet.study_cells(member.path, member.folder, member.identity)
            yield spreadsheet.row(None, status="pending") | cells | study

    def write(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        partial = out / f".{TABLE}.{os.getpid()}"
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(spreadsheet.csv_lines(spreadsheet.COLUMNS, self._rows()))
        partial.replace(out / TABLE)
