"""Makes the DICOM libraries tolerant and silent, for only as long as they work for us.

Real headers hold malformed UIDs and dates, which must be read and referenced as they are, and the
libraries quote header values, such as names, in their warnings and logs.
"""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pydicom.config import disable_value_validation

LIBRARIES = ("pydicom", "pynetdicom", "highdicom", "dicomweb_client", "retrying", "urllib3")
SILENT = logging.CRITICAL + 1


class _SharedSettings:
    """They belong to the whole process: the first thread in sets them, the last out resets them."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            self._undo.enter_context(disable_value_validation())
            self._undo.enter_context(warnings.catch_warnings())
            # highdicom lays some of its warnings at its caller's door.
            warnings.filterwarnings("ignore", module=rf"({'|'.join(LIBRARIES)}|dicom_io)\b")
            for logger in map(logging.getLogger, LIBRARIES):
                self._undo.callback(logger.setLevel, logger.level)
                logger.setLevel(SILENT)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_SETTINGS = _SharedSettings()


@contextmanager
def tolerant() -> Iterator[None]:
    """A block, or as `@tolerant()` a function. It may be nested, and entered by many threads."""
    with _SETTINGS:
        yield
