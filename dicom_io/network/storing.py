"""Serves the C-STORE requests of one association, on the thread that reads its socket.

pynetdicom passes each message between two polling threads and through three validated datasets,
which takes longer than making the file durable. It still negotiates, runs the state machine, and
serves every other message.
"""

import io
import logging
import struct
from collections.abc import Callable
from enum import IntEnum

from pydicom.filereader import data_element_generator
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, PYNETDICOM_IMPLEMENTATION_VERSION
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import P_DATA

log = logging.getLogger(__name__)

IS_COMMAND, IS_LAST = 1, 2
"""Bits of a fragment's first byte (PS3.8, annex E)."""
SOP_CLASS, COMMAND, MESSAGE_ID, ANSWERED_ID = 0x0002, 0x0100, 0x0110, 0x0120
DATA_SET_TYPE, STATUS, SOP_INSTANCE = 0x0800, 0x0900, 0x1000
"""Elements of a command set (PS3.7, section 9.3.1)."""
STORE_REQUEST, STORE_RESPONSE, NO_DATA_SET = b"\x01\x00", b"\x01\x80", b"\x01\x01"
FRAGMENT_OVERHEAD = 6
MAX_COMMAND_BYTES = 1 << 16
MAX_UID_BYTES = 64

Command = dict[int, bytes]


class Status(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


def _even(value: bytes, pad: bytes = b"\0") -> bytes:
    return value + pad * (len(value) % 2)


def _file_start(request: Command, syntax: str) -> bytes:
    """The preamble and the file meta information (PS3.10, section 7.1)."""
    elements = b"".join(
        struct.pack("<HH2sH", 2, number, vr, len(value)) + value
        for number, vr, value in (
            (0x02, b"UI", _even(request[SOP_CLASS][:MAX_UID_BYTES])),
            (0x03, b"UI", _even(request[SOP_INSTANCE][:MAX_UID_BYTES])),
            (0x10, b"UI", _even(syntax.encode())),
            (0x12, b"UI", _even(PYNETDICOM_IMPLEMENTATION_UID.encode())),
            (0x13, b"SH", _even(PYNETDICOM_IMPLEMENTATION_VERSION.encode(), b" ")),
        )
    )
    version = struct.pack("<HH2s2xI2s", 2, 0x01, b"OB", 2, b"\x00\x01")
    length = struct.pack("<HH2sHI", 2, 0x00, b"UL", 4, len(version) + len(elements))
    return bytes(128) + b"DICM" + length + version + elements


def _encoded(command: Command) -> bytes:
    return b"".join(struct.pack("<HHI", 0, n, len(value)) + value for n, value in command.items())


def _response(request: Command, status: Status) -> bytes:
    elements = _encoded(
        {
            SOP_CLASS: _even(request[SOP_CLASS]),
            COMMAND: STORE_RESPONSE,
            ANSWERED_ID: request[MESSAGE_ID],
            DATA_SET_TYPE: NO_DATA_SET,
            STATUS: struct.pack("<H", status),
            SOP_INSTANCE: _even(request[SOP_INSTANCE]),
        }
    )
    return _encoded({0: struct.pack("<I", len(elements))}) + elements


def _primitive(context_id: int, control: int, fragment: bytes) -> P_DATA:
    primitive = P_DATA()
    primitive.presentation_data_value_list.append((context_id, bytes([control]) + fragment))
    return primitive


class Storing:
    """Stands in for the association's `dimse.receive_primitive`. `keep` gets a DICOM file."""

    def __init__(self, association: Association, keep: Callable[[bytes], Status]) -> None:
        self._association, self._keep = association, keep
        self._pass_on = association.dimse.receive_primitive
        self._fragments: list[bytes | memoryview] = []
        self._request: Command | None = None
        self._context_id = 0
        self._syntaxes: dict[int | None, str] = {}

    def __call__(self, primitive: P_DATA) -> None:
        try:
            for context_id, value in primitive.presentation_data_value_list:
                self._take(context_id, value[0], memoryview(value)[1:])
        except Exception:
            log.exception("aborted an association over a message that it could not serve")
            self._association.dul.event_queue.put("Evt19")  # "invalid PDU" in PS3.8's table 9-10

    def _take(self, context_id: int, control: int, fragment: memoryview) -> None:
        if bool(control & IS_COMMAND) == (self._request is not None) or (
            (self._fragments or self._request) and context_id != self._context_id
        ):
            raise ValueError("a fragment belongs to no message")
        self._context_id = context_id
        self._fragments.append(fragment)
        if not control & IS_LAST:
            return
        fragments, self._fragments = self._fragments, []
        request, self._request = self._request, None
        if request is None:
            self._begin(b"".join(fragments))
        else:
            data = b"".join([_file_start(request, self._syntax()), *fragments])
            fragments.clear()
            self._answer(_response(request, self._keep(data)))

    def _begin(self, encoded: bytes) -> None:
        if len(encoded) > MAX_COMMAND_BYTES:
            raise ValueError("the command is too long")
        elements = data_element_generator(io.BytesIO(encoded), True, True)
        command = {int(element.tag): element.value or b"" for element in elements}
        if command[COMMAND] == STORE_REQUEST and command[DATA_SET_TYPE] != NO_DATA_SET:
            self._request = {n: command[n] for n in (SOP_CLASS, MESSAGE_ID, SOP_INSTANCE)}
        else:
            self._pass_on(_primitive(self._context_id, IS_COMMAND | IS_LAST, encoded))

    def _syntax(self) -> str:
        if not self._syntaxes:
            contexts = self._association.accepted_contexts
            self._syntaxes = {c.context_id: c.transfer_syntax[0] for c in contexts}
        return self._syntaxes[self._context_id]

    def _answer(self, response: bytes) -> None:
        if self._association.is_aborted:
            return
        limit = self._association.dimse.maximum_pdu_size
        size = max(1, limit - FRAGMENT_OVERHEAD) if limit else len(response)
        for start in range(0, len(response), size):
            control = IS_COMMAND | (IS_LAST if start + size >= len(response) else 0)
            fragment = response[start : start + size]
            self._association.dul.send_pdu(_primitive(self._context_id, control, fragment))
