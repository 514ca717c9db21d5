"""Streamed request and response bodies. An upload is never spooled: FastAPI's UploadFile would write it to disk."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar
from urllib.parse import quote

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from gateway.errors import BadInput, GatewayError
from gateway.model import Json

CHUNK_BYTES = 1 << 20
#: How much of an upload may be other than the file: boundaries, headers and other fields.
MAX_OVERHEAD_BYTES = 64 << 10
STALL_S = 60
#: As a route's `max_body_size`: the route enforces a limit of its own, and names it.
UNBOUNDED = 2**63
#: As a route's `openapi_extra`.
FILE_FORM: Json = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"file": {"type": "string", "format": "binary"}},
                    "required": ["file"],
                }
            }
        },
    }
}

T = TypeVar("T")


def _malformed(what: str) -> BadInput:
    return BadInput("INVALID_UPLOAD", f"The upload {what}.", "Send one multipart field `file`: curl -F file=@PATH.")


class Upload:
    """The multipart field `file`. `filename` is known once `chunks` has yielded."""

    def __init__(self, request: Request, limit: int, too_large: GatewayError) -> None:
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind != b"multipart/form-data" or not options.get(b"boundary"):
            raise _malformed("is not multipart/form-data")
        if int(request.headers.get("content-length", 0)) > limit + MAX_OVERHEAD_BYTES:
            raise too_large
        self._request, self._boundary, self._limit, self._too_large = request, options[b"boundary"], limit, too_large
        self._header, self._data = bytearray(), bytearray()
        self._in_file = self._ended = False
        self._files = self._size = 0
        self.filename = ""

    async def chunks(self) -> AsyncIterator[bytes]:
        def into(take: Callable[[bytes], None]) -> Callable[[bytes, int, int], None]:
            return lambda data, start, end: take(data[start:end])

        received, body = 0, self._request.stream()
        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_value": into(self._header.extend),
                    "on_header_end": self._end_header,
                    "on_part_data": into(self._take),
                    "on_part_end": lambda: setattr(self, "_in_file", False),
                    "on_end": lambda: setattr(self, "_ended", True),
                },
            )
            while piece := await asyncio.wait_for(anext(body), STALL_S):
                received += parser.write(piece)
                if received - self._size > MAX_OVERHEAD_BYTES:
                    raise _malformed("has no field `file`, or too much beside it")
                if len(self._data) >= CHUNK_BYTES:
                    yield self._drain()
        except FormParserError:
            raise _malformed("is not well-formed multipart") from None
        except TimeoutError:
            raise _malformed(f"stalled for {STALL_S} s") from None
        if self._files != 1 or not self._ended:
            raise _malformed("was cut short" if self._files == 1 else f"has {self._files} fields named `file`")
        if self._data:
            yield self._drain()

    def _end_header(self) -> None:
        kind, options = parse_options_header(bytes(self._header))
        self._header.clear()
        if kind == b"form-data" and options.get(b"name") == b"file":
            self._files += 1
            self._in_file = self._files == 1
            self.filename = options.get(b"filename", b"").decode(errors="replace")

    def _take(self, data: bytes) -> None:
        if self._in_file:
            self._size += len(data)
            if self._size > self._limit:
                raise self._too_large
            self._data += data

    def _drain(self) -> bytes:
        chunk = bytes(self._data)
        self._data.clear()
        return chunk


def attachment(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}"}


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Stop the work if its client leaves. For routes whose body has been read."""

    async def left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.create_task(left())
    try:
        await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watcher.cancel()
        task.cancel()
        await asyncio.wait([task, watcher])
    if task.cancelled():
        raise ClientDisconnect
    return task.result()
