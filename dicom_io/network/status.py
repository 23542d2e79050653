"""The statuses of a C-STORE response (PS3.4, table B.2-1)."""

from enum import IntEnum


class Status(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000
