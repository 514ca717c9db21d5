"""One trace processor in one sandbox, spoken to over its RPC protocol. All that it says is untrusted."""

import asyncio
import math
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.resources import files
from typing import Any, Self

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from perfetto.common.exceptions import PerfettoException
from perfetto.common.query_result_iterator import QueryResultIterator

from gateway.analysis.evidence import Cell, Table
from gateway.errors import BadInput, Unavailable
from gateway.sandbox.base import TIME_IS_UP, Backend, Sandbox
from gateway.traces.text import Evener

MAX_MESSAGE_BYTES = 8 << 20
MAX_RESULT_BYTES = 8 << 20
MAX_CELLS = 300_000
MAX_CELL_CHARS = 20_000
#: How long one step of loading may take.
PARSE_S, PARSE_S_PER_MB = 60, 2
FORMATS = (
    "Known formats: Perfetto protobuf, Chrome JSON, systrace and atrace text, perf.data and `perf script` text, "
    "pprof, collapsed stacks, Firefox profiles and ART heap dumps, plain or in gzip or zip."
)
#: The overview skill looks for this view.
_MARK_CUT = "CREATE VIEW smp_cut_short AS SELECT 1"


@cache
def _rpc() -> Any:
    descriptor = (files("perfetto") / "trace_processor" / "trace_processor.descriptor").read_bytes()
    messages = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(descriptor).file)
    return messages["perfetto.protos.TraceProcessorRpc"], messages["perfetto.protos.TraceProcessorRpcStream"]


class Engine:
    """Lives once: an exchange that fails or is cancelled kills the sandbox, which is what stops an endless query."""

    _sandbox: Sandbox

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turn = asyncio.Lock()
        self._closed = False
        self._unanswered = self._size = 0
        self._evener = Evener()
        self.version = ""
        self.started_at = time.monotonic()

    async def __aenter__(self) -> Self:
        self._sandbox = await self._backend.start("engine")
        async with self._exchange(PARSE_S):
            await self._send("TPM_GET_STATUS")
            self.version = str((await self._receive()).status.human_readable_version)[:100]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def alive(self) -> bool:
        return not self._closed and not self._sandbox.reader.at_eof()

    async def close(self) -> None:
        self._closed = True
        await asyncio.shield(self._sandbox.close())

    async def load(self, chunks: AsyncIterable[bytes]) -> None:
        async for chunk in chunks:
            await self.feed(chunk)
        await self.finish()

    async def feed(self, chunk: bytes) -> None:
        """Stays one chunk ahead of the parser, so that receiving and parsing overlap."""
        self._size += len(chunk)
        async with self._exchange(PARSE_S + PARSE_S_PER_MB * (self._size >> 20)):
            await self._append(self._evener.feed(chunk))
            await self._parsed(leave=1)

    async def finish(self) -> None:
        async with self._exchange(PARSE_S + PARSE_S_PER_MB * (self._size >> 20)):
            await self._append(self._evener.end())
            await self._send("TPM_FINALIZE_TRACE_DATA")
            self._unanswered += 1
            await self._parsed(leave=0)
        if self._evener.cut_short:
            await self.query(_MARK_CUT, seconds=PARSE_S)

    async def query(self, sql: str, /, max_rows: int = 1000, seconds: float | None = None) -> Table:
        columns: list[str] = []
        batches: list[Any] = []
        cells = size = 0
        dropped = False
        async with self._exchange(seconds):
            await self._send("TPM_QUERY_STREAMING", query_args={"sql_query": sql.encode(errors="replace")})
            while True:
                result = (await self._receive()).query_result
                columns = columns or [str(name) for name in result.column_names]
                max_rows = min(max_rows, MAX_CELLS // max(1, len(columns)))
                for batch in result.batch:
                    if cells > max_rows * len(columns) or size > MAX_RESULT_BYTES:
                        dropped = True
                    elif batch.cells:
                        batches.append(batch)
                        cells += len(batch.cells)
                        size += batch.ByteSize()
                if not result.batch or result.batch[-1].is_last_batch:
                    break
            decode = partial(_rows, columns, batches, max_rows + 1)
            rows = decode() if cells < 2000 else await asyncio.to_thread(decode)  # a thread costs more than a few rows
        if result.error:
            # The engine's own report is a stack of files that the user never saw, the place, and then the cause.
            *place, cause = str(result.error)[-1500:].strip().split("\n")
            raise BadInput("SQL_ERROR", "\n".join([cause, *place[-2:]]), "Correct the query and run it again.")
        return Table.model_construct(columns=columns, rows=rows[:max_rows], truncated=dropped or len(rows) > max_rows)

    async def _append(self, data: bytes) -> None:
        if data:
            await self._send("TPM_APPEND_TRACE_DATA", append_trace_data=data)
            self._unanswered += 1

    async def _parsed(self, leave: int) -> None:
        while self._unanswered > leave:
            reply = await self._receive()
            self._unanswered -= 1
            if error := reply.append_result.error or reply.finalize_data_result.error:
                said = " ".join(str(error).split())[:300]
                if "incomplete" in said:
                    message = f"The file looks cut short, and cannot be read. The trace processor said: {said}"
                    hint = "Copy it again once recording has stopped. What `gzip -dc` unpacks of it may be readable."
                    raise BadInput("TRACE_CUT_SHORT", message, hint)
                message = f"The file's format is not recognised, or it is damaged. The trace processor said: {said}"
                raise BadInput("TRACE_FORMAT_UNKNOWN", message, FORMATS)

    @asynccontextmanager
    async def _exchange(self, seconds: float | None = None) -> AsyncIterator[None]:
        async with self._turn:
            try:
                async with asyncio.timeout(seconds):
                    yield
            except BaseException as error:
                try:
                    if isinstance(error, ConnectionError | asyncio.IncompleteReadError):
                        raise await self._death() from None
                    if isinstance(error, TimeoutError):
                        raise _garbled(f"did not answer in {seconds} s") from None
                    if isinstance(error, DecodeError | PerfettoException | LookupError):
                        raise _garbled("wrote something that is not a reply") from None
                    raise
                finally:
                    await self.close()

    async def _death(self) -> Unavailable:
        if self._closed:
            return _garbled("was stopped")
        fate = await self._sandbox.fate()
        if fate.out_of_memory:
            return Unavailable(
                "ENGINE_OUT_OF_MEMORY",
                "The trace processor ran out of memory and was stopped.",
                "Use a smaller trace or query, or raise sandbox.engine.memory_mb in the policy.",
            )
        if fate.exit_code == TIME_IS_UP:
            return _garbled("reached sandbox.engine.lifetime_s")
        return _garbled(f"crashed (exit code {fate.exit_code})")

    async def _send(self, method: str, **fields: Any) -> None:
        message, stream = _rpc()
        await self._sandbox.send(stream(msg=[message(request=method, **fields)]).SerializeToString())

    async def _receive(self) -> Any:
        """Each reply is field 1 of a protobuf stream: a tag, a varint length and the message."""
        reader = self._sandbox.reader
        if await reader.readexactly(1) != b"\n":
            raise DecodeError
        size = 0
        for shift in range(0, 35, 7):
            byte = (await reader.readexactly(1))[0]
            size |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        if size > MAX_MESSAGE_BYTES:
            raise _garbled(f"sent a row of over {MAX_MESSAGE_BYTES >> 20} MB")
        reply = _rpc()[0].FromString(await reader.readexactly(size))
        if reply.fatal_error or not reply.response:
            raise DecodeError
        return reply


def _garbled(what: str) -> Unavailable:
    hint = "It starts again for the next query; try a different one."
    return Unavailable("ENGINE_CRASHED", f"The trace processor {what}.", hint)


def _rows(columns: list[str], batches: list[Any], most: int) -> list[list[Cell]]:
    if not batches or not columns:
        return []
    batches[-1].is_last_batch = True  # we may have stopped keeping batches before the engine's last
    width = len(columns)
    cells = [_cell(cell) for cell in QueryResultIterator(columns, batches).cells[: most * width]]
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def _cell(value: Any) -> Cell:
    """What JSON can hold."""
    if isinstance(value, str):
        return value[:MAX_CELL_CHARS]
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value  # type: ignore[no-any-return]
