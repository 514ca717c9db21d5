"""A backup's bytes: a header, then frames in one stream that is encrypted and authenticated under the master key."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import BinaryIO

from cryptography.exceptions import InvalidTag

from gateway.errors import BadInput, Unavailable
from gateway.store.blobs import CHUNK_BYTES
from gateway.store.crypto import Key, MasterKeys
from gateway.store.database import FORMAT

MAX_FRAME_BYTES = 1 << 29

_MAGIC = b"SmartPerfetto Gateway backup, format "
_HEADER = _MAGIC + FORMAT.encode() + b"\n"
_PLACE = "a backup"
_WRAPPED_BYTES = 60
_FRAME = struct.Struct(">BI")


class Frame(IntEnum):
    BLOB = 1  # a blob's id; its chunks follow
    CHUNK = 2
    ROW = 3  # JSON: a table's name and a row


def invalid(what: str) -> BadInput:
    return BadInput("INVALID_BACKUP", f"The file {what}.", "Nothing was restored. Use a file made by `smp backup`.")


@contextmanager
def writing(file: BinaryIO, master: MasterKeys) -> Iterator[Callable[[Frame, bytes], object]]:
    """Gives a function that adds a frame. If the block fails, the stream has no end and will not be accepted."""
    key = Key()
    cipher = key.encryptor(_PLACE)
    file.write(_HEADER + master.wrap(_PLACE, key))
    yield lambda frame, data: file.write(cipher.update(_FRAME.pack(frame, len(data)) + data))
    file.write(cipher.finalize())


def read(file: BinaryIO, master: MasterKeys) -> Iterator[tuple[int, bytes]]:
    """Checks the header and the key at once. Only the end of the frames proves that none is missing."""
    header = file.readline(len(_HEADER) + 8)
    if header != _HEADER:
        raise invalid("is a backup in another version's format" if header.startswith(_MAGIC) else "is not a backup")
    if len(wrapped := file.read(_WRAPPED_BYTES)) < _WRAPPED_BYTES:
        raise invalid("is cut short")
    try:
        return _frames(_decrypted(file, master.unwrap(_PLACE, wrapped)))
    except Unavailable as error:
        message = error.message.replace("this data", "this backup")
        raise BadInput(error.code, message, "Name the key that it was made under with --master-key FILE.") from None


def _decrypted(file: BinaryIO, key: Key) -> Iterator[bytes]:
    cipher = key.decryptor(_PLACE)
    try:
        while chunk := file.read(CHUNK_BYTES):
            yield cipher.update(chunk)
        yield cipher.finalize()
    except InvalidTag:
        raise invalid("is damaged, cut short or altered") from None


def _frames(chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= _FRAME.size:
            frame, size = _FRAME.unpack_from(held)
            if size > MAX_FRAME_BYTES:
                raise invalid("holds an oversized entry")
            if len(held) < _FRAME.size + size:
                break
            yield frame, bytes(held[_FRAME.size : _FRAME.size + size])
            del held[: _FRAME.size + size]
    if held:
        raise invalid("ends inside an entry")
