"""One of the SDK's loopback connections, carried over the pipe and read here as HTTP/1.1."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import h11

from gateway.sandbox.pipe import MAX_FRAME_BYTES, Frame, FrameKind, Violation

MAX_HEAD_BYTES = 16 * 1024


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


class Connection:
    def __init__(self, number: int, send: Callable[[bytes], Awaitable[None]]) -> None:
        #: Bytes that have arrived and are not yet dealt with. The agent bounds their sum.
        self.held = 0
        self._number = number
        self._send = send
        self._inbox = asyncio.StreamReader()
        self._ended = False
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._parsed = 0

    def feed(self, data: bytes) -> None:
        if self._ended:
            raise Violation("data on a connection that it had closed")
        self.held += len(data)
        self._inbox.feed_data(data)

    def end(self) -> None:
        self._ended = True
        self._inbox.feed_eof()

    async def requests(self) -> AsyncGenerator[Request, None]:
        """Each must be answered before the next is asked for."""
        while isinstance(head := await self._event(), h11.Request):
            body = bytearray()
            while isinstance(part := await self._event(), h11.Data):
                body += part.data
            if not isinstance(part, h11.EndOfMessage):
                return
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            yield Request(head.method.decode(), head.target.decode("latin-1"), headers, bytes(body))
            if self._parser.our_state is not h11.DONE:
                return
            self._parser.start_next_cycle()
            unparsed = len(self._parser.trailing_data[0])
            self.held -= self._parsed - unparsed
            self._parsed = unparsed
            await asyncio.sleep(0)  # Requests sent back to back must not keep the event loop to themselves.

    async def reply(
        self, status: int, body: bytes = b"", *, content_type: str = "application/json", last: bool = False
    ) -> None:
        headers = [("content-type", content_type), ("content-length", str(len(body)))]
        if last:
            headers.append(("connection", "close"))
        await self._emit(h11.Response(status_code=status, headers=headers), h11.Data(body), h11.EndOfMessage())

    async def stream(self, status: int, content_type: str, body: AsyncIterator[bytes]) -> None:
        await self._emit(h11.Response(status_code=status, headers=[("content-type", content_type)]))
        async for chunk in body:
            if chunk:  # An empty one would mean the end.
                await self._emit(h11.Data(chunk))
        await self._emit(h11.EndOfMessage())

    async def splice(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Accept a CONNECT, and copy bytes both ways until either side closes."""

        async def outward() -> None:
            writer.write(self._parser.trailing_data[0])
            while data := await self._inbox.read(MAX_FRAME_BYTES):
                writer.write(data)
                await writer.drain()
                self.held -= len(data)

        async def inward() -> None:
            while data := await reader.read(MAX_FRAME_BYTES):
                await self._write(data)

        await self._emit(h11.Response(status_code=200, headers=[]))
        copies = [asyncio.create_task(outward()), asyncio.create_task(inward())]
        try:
            await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for copy in copies:
                copy.cancel()
            await asyncio.gather(*copies, return_exceptions=True)

    async def close(self) -> None:
        await self._send(Frame(FrameKind.CLOSE, self._number).encode())

    async def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                data = await self._inbox.read(MAX_FRAME_BYTES)
                if not data:
                    return None
                self._parsed += len(data)
                self._parser.receive_data(data)
        except h11.RemoteProtocolError:
            raise Violation("a request that is not HTTP") from None
        if isinstance(event, h11.Request):
            if event.method not in (b"GET", b"POST", b"DELETE", b"CONNECT"):
                raise Violation("a request with an unexpected method")
            if b"transfer-encoding" in dict(event.headers):
                raise Violation("a request in chunks")  # No SDK sends one, and tiny chunks are dear to parse.
        return event

    async def _emit(self, *events: h11.Event) -> None:
        await self._write(b"".join(self._parser.send(event) or b"" for event in events))

    async def _write(self, data: bytes) -> None:
        await self._send(Frame(FrameKind.DATA, self._number, data).encode())
