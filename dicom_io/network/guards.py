"""What the listener checks of an association's traffic, because pynetdicom does not."""

import io
import logging
from collections import deque

from pynetdicom import evt
from pynetdicom.dsutils import decode
from pynetdicom.events import Event
from pynetdicom.pdu import P_DATA_TF

from dicom_io.network.internals import check_reads

log = logging.getLogger(__name__)

SLACK_BYTES = 4 << 20
"""How far an object may exceed the limit and still get an answer; also the longest PDU."""
IS_COMMAND, IS_LAST = 1, 2
"""Bits of a fragment's first byte (PS3.8, annex E)."""
NO_DATA_SET = 0x0101
MAX_COMMAND_BYTES = 1 << 16


class SizeGuard:
    """Closes a connection before the messages that await an answer can fill the memory."""

    def __init__(self, opened: Event, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes + SLACK_BYTES
        self._sizes = deque([0])
        """Of each unanswered message; the last is still arriving."""
        check_reads(opened, self._check)
        opened.assoc.bind(evt.EVT_DIMSE_RECV, lambda _: self._sizes.append(0))
        opened.assoc.bind(evt.EVT_DIMSE_SENT, lambda _: self._sizes.popleft())

    def _check(self, count: int) -> None:
        self._sizes[-1] += count
        if count > SLACK_BYTES or sum(self._sizes.copy()) > self._limit_bytes:
            log.warning("closed a connection that sent more than listener.max_object_mb")
            raise OSError("too much data")


class FragmentGuard:
    """Aborts if fragments make no message. pynetdicom would join them into one object."""

    def __init__(self, opened: Event) -> None:
        self._command, self._awaits_data, self._broken = b"", False, False
        self._context_id: int | None = None
        opened.assoc.bind(evt.EVT_PDU_RECV, self._on_pdu)

    def _on_pdu(self, event: Event) -> None:
        if not isinstance(event.pdu, P_DATA_TF):
            return
        items = event.pdu.presentation_data_value_items
        if not self._broken:
            try:
                for item in items:
                    self._follow(item.presentation_context_id, item.presentation_data_value or b"")
            except Exception:  # pydicom answers damaged input with errors of almost any type
                log.warning("aborted an association over a malformed message")
                self._broken = True
                event.assoc.abort()
        if self._broken:
            items.clear()

    def _follow(self, context_id: int | None, fragment: bytes) -> None:
        is_command, is_last = bool(fragment[0] & IS_COMMAND), bool(fragment[0] & IS_LAST)
        midway = self._command or self._awaits_data
        if is_command == self._awaits_data or (midway and context_id != self._context_id):
            raise ValueError("the fragment belongs to no message")
        self._context_id = context_id
        if not is_command:
            self._awaits_data = not is_last
            return
        self._command += fragment[1:]
        if len(self._command) > MAX_COMMAND_BYTES:
            raise ValueError("the command is too long")
        if is_last:
            command, self._command = decode(io.BytesIO(self._command), True, True), b""
            self._awaits_data = command.CommandDataSetType != NO_DATA_SET
