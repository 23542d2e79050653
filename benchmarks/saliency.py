"""The saliency map beside the paper's equations written directly, on the same frames."""

import torch

from benchmarks import literal_saliency
from benchmarks.timing import USUAL_STUDY, Options, say, seconds
from pipeline.motion.saliency import saliency_maps
from worker.compute import prepare_process
from worker.settings import Settings


def run(_: Options) -> None:
    prepare_process(Settings())
    frames = USUAL_STUDY.cine().pixels[12:, :, 80:168, 72:176].copy()
    literal = seconds(lambda: literal_saliency.saliency(frames.astype(float), 0))
    with torch.inference_mode():
        fast = seconds(lambda: saliency_maps(torch.from_numpy(frames), [0]), 5)
    say(f"{frames.shape}: {fast:.3f} s against {literal:.2f} s, {literal / fast:.0f} times faster")
