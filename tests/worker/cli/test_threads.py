import os
import subprocess
import sys

import pytest

from worker import threads


@pytest.mark.parametrize(
    ("asked", "processes", "expected"),
    [("", 1, 8), ("", 4, 3), ("", 20, 1), ("2", 1, 2), ("5,1", 4, 5), ("0", 4, 3), ("x", 4, 3)],
)
def test_omp_num_threads_comes_before_a_share_of_twelve_cores(
    asked, processes, expected, monkeypatch
):
    monkeypatch.setattr(threads, "usable_processors", lambda: 12)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.thread_count(processes) == expected


def test_the_command_tells_openmp_not_to_spin_before_anything_loads_it():
    code = """
import atexit, os, sys
from worker.cli.main import main
early = {"numpy", "torch"} & set(sys.modules)
atexit.register(lambda: print(early, os.environ["OMP_WAIT_POLICY"]))
main()
"""
    environment = {k: v for k, v in os.environ.items() if k != "OMP_WAIT_POLICY"}
    command = [sys.executable, "-c", code, "--version"]
    assert subprocess.check_output(command, env=environment, text=True).endswith("set() PASSIVE\n")
