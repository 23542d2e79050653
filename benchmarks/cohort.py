"""A cohort through `cinebeat analyze`, beside one warm job; and a job on a busy host."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.timing import USUAL_STUDY, Options, say, seconds
from dicom_io.writing.synthetic import write_cine
from tests.support.installation import cinebeat
from tests.support.studies import SUBJECT
from worker.compute import load_models
from worker.offline import analyse_path
from worker.settings import Settings
from worker.settings.report import Report
from worker.threads import usable_processors


@contextmanager
def _busy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(usable_processors()):
            rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(rival)
            stack.callback(rival.kill)
        yield


def _analyze(*arguments: object) -> None:
    cinebeat("analyze", *arguments).check_returncode()


def _cpu_seconds(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _analyze(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(options: Options) -> None:
    count, root, out = options.studies or 50, options.folder / "cohort", options.folder / "out"
    exam, first = USUAL_STUDY.exam(SUBJECT), root / "0"
    for number in range(count):
        write_cine(exam, root / str(number))
    whole, again = (seconds(lambda: _analyze(root, "--out", out)) for _ in range(2))
    models = load_models(Settings())
    jobs = [seconds(lambda: analyse_path(first, out / "warm", models, Report())) for _ in range(4)]
    warm = median(jobs[1:])
    say(f"{count} studies take {whole / count:.2f} s each, and one warm job alone {warm:.2f} s")
    say(f"resuming when all are done takes {again / count:.2f} s each")
    idle = _cpu_seconds(first, "--out", out / "idle")
    with _busy_cores():
        busy = _cpu_seconds(first, "--out", out / "busy")
    say(f"a cold analyze takes {idle:.1f} s of CPU time, and {busy:.1f} s with every core busy")
