"""Decompresses frames in a helper process, since a damaged stream can make a C codec abort or spin.

The helper is a new program, not a fork, because its parent may have threads and a GPU. It is
started for the first compressed frame, and ends with its parent.
"""

import atexit
import errno
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder

from dicom_io.reading.header import DAMAGED
from dicom_io.tolerance import tolerant

PLUGINS: dict[str, str] = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "gdcm"),
    uid.RLELossless: "pydicom",
}
FRAME_SECONDS = 20
HELPER_BYTES = 400_000_000
"""A stream may announce any size. The helper can grow no further than this."""
FRAME_BYTES = 100_000_000
"""More than the largest frame needs. With this much free, an error is the frame's own."""
STOPPED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, os.EX_OSERR)

type Options = Mapping[str, int | str]


class _Helper:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # the codecs quote what they were given
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        try:
            self._connection.recv_bytes()
        except EOFError:
            self.close()
            raise _failure() from None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def decode(self, frame: bytes, syntax: str, options: Options) -> NDArray[np.integer]:
        try:
            self._connection.send_bytes(json.dumps([syntax, options]).encode())
            self._connection.send_bytes(frame)
            kind, values = self._connection.recv_bytes(), self._connection.recv_bytes()
        except EOFError, ConnectionError:
            if self._process.wait() in STOPPED_FROM_OUTSIDE:
                raise _failure() from None
            kind = b""
        except BaseException:  # an answer that is left unread would pass for the next frame's
            self.close()
            raise
        if not kind:
            raise ValueError("the frame cannot be decoded")
        return np.frombuffer(values, kind.decode())

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


def _failure() -> OSError:
    return OSError(errno.ENOMEM, "the decoder ran out of memory, or was stopped")


_helpers: dict[int, _Helper] = {}
"""By the process that started it, so that a forked worker does not share its parent's."""
_turn = threading.Lock()


@atexit.register
def stop_helper() -> None:
    if helper := _helpers.pop(os.getpid(), None):
        helper.close()


def decompress(frame: bytes, syntax: str, options: Options) -> NDArray[np.integer]:
    """Its stored values, in one row. `ValueError` blames the frame, and `OSError` the host."""
    with _turn:
        helper = _helpers.get(os.getpid())
        if helper is None or not helper.is_alive():
            stop_helper()
            helper = _helpers[os.getpid()] = _Helper()
        return helper.decode(frame, syntax, options)


@tolerant()
def _serve(parent: Connection) -> None:
    parent.send_bytes(b"ready")
    while True:
        syntax, options = json.loads(parent.recv_bytes())
        frame = parent.recv_bytes()
        np.empty(FRAME_BYTES, np.uint8)  # pydicom hides a `MemoryError` that a codec raises
        signal.alarm(FRAME_SECONDS)
        try:
            values, _ = get_decoder(syntax).as_array(
                encapsulate([frame]), decoding_plugin=PLUGINS.get(syntax, ""), **options
            )
            answer = values.dtype.str.encode(), values.tobytes()
        except DAMAGED:
            answer = b"", b""
        signal.alarm(0)
        for part in answer:
            parent.send_bytes(part)


def _main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold patient data
    allowed, most = resource.getrlimit(resource.RLIMIT_DATA)
    if not 0 <= allowed <= HELPER_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (HELPER_BYTES, most))
    try:
        _serve(Connection(sys.stdin.fileno()))
    except MemoryError, EOFError, ConnectionError:
        os._exit(os.EX_OSERR)


if __name__ == "__main__":
    _main()
