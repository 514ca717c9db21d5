"""Takes a trace in: encrypts and parses it while it arrives. Its plaintext goes only to an engine's pipe."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from gateway.analysis.evidence import Language, Params, Scope
from gateway.analysis.library import Library
from gateway.analysis.skill import SkillResult
from gateway.analysis.survey import is_empty, survey
from gateway.errors import BadInput, GatewayError
from gateway.store.vault import Blob, Vault, new_id
from gateway.tenants import quotas
from gateway.tenants.identity import Caller
from gateway.traces import traces
from gateway.traces.engine import FORMATS
from gateway.traces.engines import Engines, Place
from gateway.traces.traces import Trace
from gateway.traces.view import View

#: An engine's memory for each byte of a plain or a compressed trace, as measured, with a margin.
GROWTH, COMPRESSED_GROWTH = 5, 30


class Intake:
    def __init__(self, engines: Engines, library: Library, survey_ahead: bool, uploads: int) -> None:
        """`uploads` is how many a tenant may have under way. More wait."""
        self._uploads: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(uploads))
        self._engines, self._library, self._survey_ahead = engines, library, survey_ahead
        self._surveys: dict[str, asyncio.Task[None]] = {}
        self._unasked: set[str] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Intake"]:
        try:
            yield self
        finally:
            for task in self._surveys.values():
                task.cancel()
            await asyncio.gather(*self._surveys.values(), return_exceptions=True)

    async def view(self, caller: Caller, trace_id: str, language: Language = "en") -> View:
        """A view whose own SQL is the caller's."""
        trace = await asyncio.to_thread(traces.find, caller.vault, trace_id)
        return self.view_of(caller, trace, f"caller {caller.name}", language)

    def view_of(
        self, caller: Caller, trace: Trace, holder: str, language: Language = "en", private: bool = False
    ) -> View:
        self._unasked.discard(trace.id)
        return View(self._engines, self._library, caller.vault, caller.policy, trace, holder, language, private)

    async def receive(self, caller: Caller, chunks: AsyncIterable[bytes], filename: Callable[[], str]) -> Trace:
        """A trace that cannot be read, or holds nothing, is refused and not kept."""
        async with self._uploads[caller.tenant]:
            return await self._receive(caller, chunks, filename)

    async def _receive(self, caller: Caller, chunks: AsyncIterable[bytes], filename: Callable[[], str]) -> Trace:
        place, digest = Place(caller.tenant, new_id()), hashlib.sha256()
        size = growth = memory_mb = 0

        async def parsed() -> AsyncIterator[bytes]:
            nonlocal size, growth, memory_mb
            async for chunk in chunks:
                size += len(chunk)
                growth = growth or (COMPRESSED_GROWTH if chunk.startswith((b"\x1f\x8b", b"PK")) else GROWTH)
                memory_mb = 32 + (size * growth >> 20)
                await self._engines.parse_ahead(place, memory_mb, chunk, first=size == len(chunk))
                digest.update(chunk)
                yield chunk
            if not size:
                raise BadInput("TRACE_EMPTY", "The file is empty.", f"Record the trace again. {FORMATS}")

        try:
            async with caller.vault.write_blob(parsed()) as blob:
                await self._engines.parse_ahead(place, memory_mb, None, first=False)
                trace = Trace(
                    id=place.trace,
                    filename="".join(filter(str.isprintable, filename()))[-255:] or "trace",
                    size=size,
                    sha256=digest.hexdigest(),
                    uploaded_at=datetime.now(UTC),
                    memory_mb=memory_mb,
                    blob=blob.id,
                )
                await asyncio.to_thread(_save, caller, trace, blob)
            view = self.view_of(caller, trace, "")
            if is_empty(await view.skill("overview", {})):
                message = "Nothing could be read from this file: the trace processor loads it as empty."
                raise BadInput("TRACE_UNREADABLE", message, f"Record or export it again. {FORMATS}")
        except BaseException:
            await asyncio.shield(self.delete(caller.vault, place.trace))
            raise
        if self._survey_ahead:
            self._unasked.add(trace.id)
            self._surveys[trace.id] = asyncio.create_task(self._survey(view, place))
        return trace

    async def delete(self, vault: Vault, trace_id: str) -> None:
        await self._engines.release(lambda place: place[:2] == (vault.tenant, trace_id))
        await asyncio.to_thread(vault.delete, traces.KIND, trace_id)

    async def release(self, tenant: str, holder: str) -> None:
        """Destroy a holder's engines."""
        await self._engines.release(lambda place: (place.tenant, place.holder) == (tenant, holder))

    async def _survey(self, view: View, place: Place) -> None:
        """Fill the cache while the user types. Once someone asks, only what they asked for should use the engine."""

        async def run(skill: str, params: Params) -> SkillResult:
            if place.trace in self._unasked and self._engines.holds(place):
                return await view.skill(skill, params)
            return SkillResult(skill_id=skill)

        try:
            with suppress(GatewayError):  # whoever asks will get the same error
                await survey(self._library, run, "", Scope())
        finally:
            self._unasked.discard(place.trace)
            del self._surveys[place.trace]


def _save(caller: Caller, trace: Trace, blob: Blob) -> None:
    with caller.vault.writing():
        if blob.size > quotas.storage_left(caller):  # other uploads may have ended since this one began
            raise quotas.storage_full(caller)
        traces.save(caller.vault, trace, blob)
