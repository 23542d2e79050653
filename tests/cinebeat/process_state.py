"""Fails if importing cinebeat, or analysing `argv[1]` into `argv[2]`, changes a setting."""

import gc
import logging
import os
import random
import sys
import warnings

# What these do on import is their own affair.
import highdicom  # noqa: F401
import nibabel  # noqa: F401
import numpy as np
import pydicom
import scipy.interpolate
import scipy.ndimage  # noqa: F401
import torch


def state():
    umask = os.umask(0)
    os.umask(umask)
    loggers = map(logging.getLogger, ("", "pydicom", "highdicom"))
    settings = pydicom.config.settings
    return {
        "umask": umask,
        "environment": dict(os.environ),
        "gc": (gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()),
        "warnings": list(warnings.filters),
        "logging": [(log.level, log.propagate, [*log.handlers, *log.filters]) for log in loggers],
        "pydicom": (settings.reading_validation_mode, settings.writing_validation_mode),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "torch's random": torch.get_rng_state().tolist(),
        "malloc and thread tuning": "worker.compute" in sys.modules,
    }


def main():
    torch.set_num_threads(1)
    before = state()
    import cinebeat

    cinebeat.analyze(sys.argv[1], out=sys.argv[2], pdf=True)
    after = state()
    if changed := {name: after[name] for name in before if before[name] != after[name]}:
        sys.exit(f"changed: {changed}")


if __name__ == "__main__":
    main()
