import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

from worker.threads import usable_processors, wait_without_spinning

USUAL = (
    "job",
    "cohort",
    "saliency",
    "reading",
    "receiving",
    "service",
    "review",
    "scaling",
    "worklist",
)

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument(
    "parts", nargs="*", help=f"of {', '.join(USUAL)} and soak; by default all but soak"
)
parser.add_argument(
    "--device", default="cpu", help="cuda also checks the results against the CPU's"
)
parser.add_argument("--studies", type=int, help="for the cohort, backlog (50) and the soak (200)")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - {*USUAL, "soak"}:
    parser.error(f"there is no part called {unknown.pop()}")

wait_without_spinning()
from benchmarks.timing import Options  # noqa: E402

data = os.environ.get("CINEBEAT_TEST_DATA")
os.environ["CINEBEAT_WORKER__DEVICE"] = arguments.device
print(f"{usable_processors()} cores of {platform.machine()}, device {arguments.device}", flush=True)
for part in arguments.parts or USUAL:
    print(f"\n== {part}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        options = Options(Path(folder), Path(data) if data else None, arguments.studies)
        importlib.import_module(f"benchmarks.{part}").run(options)
