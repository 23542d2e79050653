"""DICOM in and out: receiving, assembling a `Cine`, writing results, sending."""

import logging
import warnings

from pydicom import config

# Real headers hold malformed UIDs and dates, which must be read and referenced as they are.
config.settings.reading_validation_mode = config.IGNORE
config.settings.writing_validation_mode = config.IGNORE

# These libraries quote header values, such as names, in their warnings and logs.
warnings.filterwarnings("ignore", module=r"(pydicom|highdicom)\b")
for _library in ("pydicom", "pynetdicom", "highdicom"):
    logging.getLogger(_library).propagate = False
    logging.getLogger(_library).addHandler(logging.NullHandler())

MANUFACTURER = "cinebeat"
"""Marks every object that we write, so that it starts nothing if it is routed back."""
