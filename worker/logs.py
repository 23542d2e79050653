"""Logs as JSON lines on standard error. They hold ids, never a patient's identity."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy.exc import OperationalError

from pipeline.networks.model_folder import ModelError

FIELDS = ("job", "study", "destination", "address", "status", "seconds", "count", "error", "head")
QUOTABLE = (OSError, ModelError, MemoryError)
"""Other errors may quote the header value that they choked on."""


def safe_text(error: BaseException) -> str:
    """The error's type, with its message if that cannot name a patient, and else its place."""
    name = type(error).__name__
    if isinstance(error, OperationalError):
        return f"{name}: {str(error.orig).splitlines()[0]}"
    if isinstance(error, QUOTABLE):
        return f"{name}: {error}"
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = ["/".join(Path(frame.filename).parts[-2:]) + f":{frame.lineno}" for frame in frames]
    return f"{name} at {' < '.join(reversed(places))}"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in FIELDS if hasattr(record, name)},
        }
        if record.exc_info and record.exc_info[1]:
            entry["error"] = safe_text(record.exc_info[1])
        return json.dumps(entry)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("worker", "dicom_io"):
        logging.getLogger(package).setLevel(logging.INFO)
