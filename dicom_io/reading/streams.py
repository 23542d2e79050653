"""Files for pydicom to parse, which cost bounded memory whatever their bytes say."""

import os
import zlib
from typing import BinaryIO

MAX_INFLATED_BYTES = 1 << 30
CHUNK_BYTES = 1 << 16
MAX_READS = 100_000
"""What one header may cost. pydicom reads about twice for each element, and keeps up to
`BYTES_PER_READ` each time, so that is some 25 MB. Real headers take a few thousand."""
BYTES_PER_READ = 256
ITEM_TAG, READS_PER_ITEM = b"\xfe\xff\x00\xe0", 4
"""An item becomes a dataset, now or when the value that holds it is parsed."""


class Oversized(ValueError):
    """The file inflates past the limit."""


class Inflating:
    """A deflated stream, of which only the bytes near the latest read are held.

    pydicom would inflate all of it at once. A seek costs nothing until the next read.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._origin = file, file.tell()
        self._position = self._inflated = 0
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(self._origin)
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._held, self._held_from = bytearray(), 0

    def _inflate_more(self) -> bool:
        if self._inflater.eof:
            return False
        deflated = self._inflater.unconsumed_tail or self._file.read(CHUNK_BYTES)
        inflated = self._inflater.decompress(deflated, CHUNK_BYTES)
        self._inflated += len(inflated)
        check_inflated(self._inflated)
        # A chunk before the position is kept, because the parser often steps back a little.
        passed = min(max(self._position - CHUNK_BYTES - self._held_from, 0), len(self._held))
        del self._held[:passed]
        self._held += inflated
        self._held_from += passed
        return bool(deflated or inflated)

    def read(self, size: int) -> bytes:
        check_inflated(end := self._position + size)
        if self._position < self._held_from:
            self._rewind()
        while self._held_from + len(self._held) < end and self._inflate_more():
            pass
        data = bytes(self._held[self._position - self._held_from : end - self._held_from])
        self._position += len(data)
        return data

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


def check_inflated(size: int) -> None:
    if size > MAX_INFLATED_BYTES:
        raise Oversized(f"A deflated image inflates to over {MAX_INFLATED_BYTES >> 30} GiB.")


class Metered:
    """Refuses to be read past an allowance.

    A damaged length would otherwise allocate up to 4 GiB, and each eight bytes of a sequence can
    become a dataset of a kilobyte.
    """

    def __init__(self, source: BinaryIO | Inflating, reads: int = MAX_READS) -> None:
        self._source, self._position, self.reads_left = source, source.tell(), reads

    def read(self, size: int) -> bytes:
        self.reads_left -= 1 + size // BYTES_PER_READ
        if self.reads_left < 0:
            raise ValueError("the header is larger than any image needs")
        data = self._source.read(size)
        self._position += len(data)
        self.reads_left -= READS_PER_ITEM * data.count(ITEM_TAG)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._source.seek(self._position)

    def tell(self) -> int:
        return self._position
