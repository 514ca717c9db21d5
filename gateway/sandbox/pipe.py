"""The frames on an agent sandbox's pipe. runtimes/relay.py is the other end.

A frame is a kind, a connection number and a length, then that many bytes. What a sandbox sends is
untrusted: a frame's length is checked before any of it is read.
"""

import asyncio
import struct
from dataclasses import dataclass
from enum import IntEnum

from gateway.errors import Unavailable

MAX_FRAME_BYTES = 256 * 1024

HEADER = struct.Struct(">BII")


class FrameKind(IntEnum):
    OPEN = 1  # from the sandbox: the SDK has connected to the relay
    DATA = 2  # bytes of a connection
    CLOSE = 3  # a connection has ended
    STATE = 4  # a piece of the SDK's opaque state, ahead of JOB or DONE
    JOB = 5  # to the sandbox: what to do, as JSON. The first job is to warm up
    DONE = 6  # from the sandbox: the job has ended


@dataclass(frozen=True)
class Frame:
    kind: FrameKind
    connection: int = 0
    payload: bytes = b""

    def encode(self) -> bytes:
        return HEADER.pack(self.kind, self.connection, len(self.payload)) + self.payload


class Violation(Unavailable):
    """A sandbox sent what no relay would. `what` must not quote it."""

    def __init__(self, what: str) -> None:
        super().__init__(
            "SANDBOX_PROTOCOL",
            f"The agent sandbox was stopped: it sent {what}.",
            "Ask again in a new session. If it happens again, check the runtime's image with `smp doctor`.",
        )


async def read_frame(reader: asyncio.StreamReader) -> Frame:
    """Raises EOFError once the pipe has closed."""
    kind, connection, length = HEADER.unpack(await reader.readexactly(HEADER.size))
    if not min(FrameKind) <= kind <= max(FrameKind):
        raise Violation("a frame of an unknown kind")
    if length > MAX_FRAME_BYTES:
        raise Violation(f"a frame of over {MAX_FRAME_BYTES // 1024} KiB")
    return Frame(FrameKind(kind), connection, await reader.readexactly(length))
