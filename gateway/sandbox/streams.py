"""A sandbox's stdin, stdout and stderr over one connection, in Docker's framing.

Stdin goes out bare. All that comes back is framed: a channel byte, three zeros and a 32-bit length.
"""

import asyncio
import socket
import struct
from collections.abc import Callable

STDERR_BYTES = 4096
#: Reading pauses at twice this, so a sandbox that floods its pipe only blocks itself.
BUFFER_BYTES = 1 << 20
HEADER = struct.Struct(">BxxxI")
STDOUT, STDERR, FATE = 1, 2, 3


class Tail(bytearray):
    """The last of what was written to it."""

    def add(self, data: bytes | memoryview) -> None:
        self += data[-STDERR_BYTES:]
        del self[:-STDERR_BYTES]

    def text(self) -> str:
        return self.decode(errors="replace").strip()


class Streams(asyncio.StreamReaderProtocol):
    """`ended` is called once the connection is gone, whichever side closed it."""

    def __init__(self, ended: Callable[[], object] = lambda: None) -> None:
        self.reader = asyncio.StreamReader(BUFFER_BYTES)
        super().__init__(self.reader)
        self.tails = {STDERR: Tail(), FATE: Tail()}
        self._ended = ended
        self._header = b""
        self._channel = self._left = 0

    async def connect(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(lambda: self, sock=connection)
        self._writer = asyncio.StreamWriter(transport, self, self.reader, loop)

    async def send(self, data: bytes) -> None:
        await send(self._writer, data)

    def abort(self) -> None:
        if hasattr(self, "_writer"):
            self._writer.transport.abort()

    def data_received(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            wanted = self._left or HEADER.size - len(self._header)
            part, view = view[:wanted], view[wanted:]
            if not self._left:
                self._header += part
                if len(self._header) == HEADER.size:
                    (self._channel, self._left), self._header = HEADER.unpack(self._header), b""
                continue
            self._left -= len(part)
            if self._channel == STDOUT:
                self.reader.feed_data(part)
            else:
                self.tails.get(self._channel, self.tails[STDERR]).add(part)

    def eof_received(self) -> bool:
        asyncio.get_running_loop().call_soon(self.abort)  # closing would wait for unsent input to be read
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # a reset is the end of the output too, and what came before it still counts
        self._ended()


def frame(channel: int, data: bytes) -> bytes:
    return HEADER.pack(channel, len(data)) + data


async def send(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)
        await writer.drain()
    if writer.is_closing():
        raise ConnectionResetError("The sandbox has ended.")
