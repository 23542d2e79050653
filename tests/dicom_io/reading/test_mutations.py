import json
import subprocess
import sys
from pathlib import Path


def test_2000_mutations_give_only_results_and_refusals():
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.mutations", "2000"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes, pixel_sets = json.loads(done.stdout).values()
    assert pixel_sets > 100
    assert sum(outcomes.values()) == 2000
    assert outcomes["analysed"] > 200
    assert outcomes["unreadable_image"] > 200
