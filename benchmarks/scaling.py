"""Time and memory with ten times the voxels, each in a process of its own."""

import json
import subprocess
import time
from dataclasses import replace

from benchmarks.service import memory_mb
from benchmarks.timing import USUAL_STUDY, Options, say
from worker.service.processes import cinebeat_command

STUDIES = {
    "usual": USUAL_STUDY,
    "ten times the frames": replace(USUAL_STUDY, phases=100, slices=30, slice_spacing_mm=10 / 3),
    "ten times the pixels": replace(USUAL_STUDY, size=810, pixel_mm=0.45),
}


def run(options: Options) -> None:
    for name, phantom in STUDIES.items():
        command = cinebeat_command(
            "analyze", str(options.study(name, phantom)), "--out", str(options.folder / "out")
        )
        peak_mb = 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, memory_mb(process.pid, "VmHWM"))
                time.sleep(0.05)
        result = json.loads((options.folder / "out" / name / "result.json").read_text())
        say(
            f"{name}: {result['timings_s']['total']:.1f} s, {peak_mb:.0f} MB, "
            f"EF {result['lv']['ef_percent']}"
        )
