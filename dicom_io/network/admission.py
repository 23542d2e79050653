"""Who may hold one of the listener's places. A connection has none until it names its caller."""

import socket
import threading
from contextlib import suppress

from pynetdicom.association import Association
from pynetdicom.events import Event

MAX_UNNAMED = 128
"""Each costs a thread. A real caller names itself at once, so the oldest makes way."""
SILENCE_SECONDS = 30


def _is_over(association: Association) -> bool:
    ended = association.is_released or association.is_aborted or association.is_rejected
    return ended or not association.is_alive()


def _hang_up(connection: socket.socket) -> None:
    """As a plain socket, so that TLS is left to the thread that reads it."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Admission:
    def __init__(self, places: int) -> None:
        self._places, self._lock = places, threading.Lock()
        self._unnamed: dict[Association, socket.socket] = {}
        self._admitted: list[Association] = []
        self._max_unnamed = MAX_UNNAMED

    def opened(self, event: Event) -> None:
        """Waits for the first byte, because pynetdicom would keep a processor busy polling."""
        if not (transport := event.assoc.dul.socket) or not (connection := transport.socket):
            return
        with self._lock:
            self._unnamed[event.assoc] = connection
            self._trim()
        try:
            connection.settimeout(SILENCE_SECONDS)
            socket.socket.recv(connection, 1, socket.MSG_PEEK)
        except OSError:
            _hang_up(connection)

    def closed(self, event: Event) -> None:
        with self._lock:
            self._unnamed.pop(event.assoc, None)

    def admit(self, association: Association) -> bool:
        """For an allowed caller. False if every place is taken."""
        with self._lock:
            self._unnamed.pop(association, None)
            self._admitted = [other for other in self._admitted if not _is_over(other)]
            if has_room := len(self._admitted) < self._places:
                self._admitted.append(association)
        return has_room

    def stop(self) -> None:
        with self._lock:
            self._max_unnamed = 0
            self._trim()

    def _trim(self) -> None:
        while len(self._unnamed) > self._max_unnamed:
            _hang_up(self._unnamed.pop(next(iter(self._unnamed))))
