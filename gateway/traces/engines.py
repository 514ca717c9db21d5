"""Which engines hold which traces. They are admitted by memory, and any idle one may go: it is reloaded on demand."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.policy import Policy
from gateway.sandbox.base import Backend
from gateway.sandbox.lifetime import lasts_a_run
from gateway.sandbox.pool import Pool
from gateway.traces.engine import Engine
from gateway.traces.schema import Schema


class Place(NamedTuple):
    tenant: str
    trace: str
    #: Whose own SQL it runs. The engine with no holder has run only skills, and so the tenant's sessions share it.
    holder: str | None = None
    #: Whether it runs the holder's skills instead.
    skills: bool = False


@dataclass
class Seat:
    engine: Engine | None = None
    memory_mb: int = 0
    load_s: float = 0
    used_at: float = 0
    #: Until then it is not closed to make room, so that two large traces spend at most half their time reloading.
    safe_until: float = 0
    #: Someone waits for its memory, so it closes when its current use ends.
    wanted: bool = False
    users: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def loaded(self) -> bool:
        return self.engine is not None and self.engine.alive

    async def clear(self) -> None:
        engine, self.engine, self.memory_mb, self.wanted = self.engine, None, 0, False
        if engine:
            await engine.close()


class Engines:
    def __init__(self, backend: Backend, policy: Policy) -> None:
        self._backend = backend
        self._policy = policy
        self.pool = Pool(self._start, policy.sandbox.engine.warm, self._usable)
        self._seats: dict[Place, Seat] = {}
        self._admission = asyncio.Lock()
        #: A tenant has one place in the line for memory, and as many engines at work as it may have runs.
        self._in_line: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._at_work: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(policy.limits.concurrent_runs)
        )
        self._spares: list[Engine] = []
        self._about: tuple[str, Schema] | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Engines"]:
        async with self.pool:
            try:
                yield self
            finally:
                await asyncio.gather(self.release(lambda _: True), *(spare.close() for spare in self._spares))

    async def about(self) -> tuple[str, Schema]:
        """The engine's version and library."""
        while self._about is None:
            self._spares.append(await self.pool.take())
        return self._about

    @property
    def memory_mb(self) -> int:
        return sum(seat.memory_mb for seat in self._seats.values())

    def holds(self, place: Place) -> bool:
        return place in self._seats and self._seats[place].loaded

    @asynccontextmanager
    async def lease(
        self, place: Place, memory_mb: int, chunks: Callable[[], AsyncIterable[bytes]]
    ) -> AsyncIterator[tuple[Engine, float]]:
        """Sole use of the place's engine, with the trace loaded, and the seconds that loading it took."""
        async with self._at_work[place.tenant], self._seat(place) as seat:
            if not self._usable(seat.engine) and place.holder:
                await seat.clear()
                async with self._seat(Place(place.tenant, place.trace)) as shared:
                    seat.engine, seat.memory_mb, seat.load_s = shared.engine, shared.memory_mb, shared.load_s
                    shared.engine, shared.memory_mb, seat.safe_until = None, 0, shared.safe_until
            if not self._usable(seat.engine):
                await seat.clear()
                async with self._in_line[place.tenant], self._admission:
                    while not await self._admit(seat, memory_mb, insist=True):  # noqa: ASYNC110
                        await asyncio.sleep(0.05)
                began, seat.safe_until = time.monotonic(), math.inf
                seat.engine = await self._take()
                try:
                    await seat.engine.load(chunks())
                except BaseException:
                    await seat.clear()
                    raise
                seat.load_s = time.monotonic() - began
                seat.safe_until = began + 2 * seat.load_s
            assert seat.engine
            yield seat.engine, seat.load_s

    async def parse_ahead(self, place: Place, memory_mb: int, chunk: bytes | None, first: bool) -> None:
        """Parse an upload as it arrives; None ends it. Between chunks its engine is idle like any other, so a
        slow client holds no memory against other tenants. If the engine goes, `lease` loads the trace later."""
        async with self._seat(place) as seat:
            if not (first or seat.loaded) or self._admission.locked() or not await self._admit(seat, memory_mb):
                return await seat.clear()
            began = time.monotonic()
            seat.engine = seat.engine or await self._take()
            await (seat.engine.finish() if chunk is None else seat.engine.feed(chunk))
            seat.load_s += time.monotonic() - began

    async def release(self, which: Callable[[Place], bool]) -> None:
        await asyncio.gather(*(seat.clear() for place, seat in list(self._seats.items()) if which(place)))

    async def tidy(self) -> None:
        """Close what has been idle too long, and what a tenant holds beyond two engines for each run it may have."""
        held: dict[str, int] = {}
        for place, seat in sorted(self._seats.items(), key=lambda item: -item[1].used_at):
            held[place.tenant] = held.get(place.tenant, 0) + 1
            stale = time.monotonic() - seat.used_at > self._policy.sandbox.idle_s
            surplus = held[place.tenant] > 2 * self._policy.limits.concurrent_runs
            if not seat.users and (stale or surplus or not seat.loaded) and self._seats.get(place) is seat:
                await self._seats.pop(place).clear()

    @asynccontextmanager
    async def _seat(self, place: Place) -> AsyncIterator[Seat]:
        seat = self._seats.setdefault(place, Seat())
        seat.users += 1
        try:
            async with seat.lock:
                try:
                    yield seat
                finally:
                    seat.used_at = time.monotonic()
                    if seat.wanted or not seat.loaded:
                        await seat.clear()
        finally:
            seat.users -= 1

    async def _admit(self, seat: Seat, memory_mb: int, insist: bool = False) -> bool:
        """Reserve memory, closing idle engines for it. To `insist` is to claim the largest that is in use."""
        sandbox = self._policy.sandbox
        wanted = min(memory_mb, sandbox.engine.memory_mb, sandbox.trace_memory_mb)
        while self.memory_mb - seat.memory_mb + wanted > sandbox.trace_memory_mb:
            others = [
                other for other in self._seats.values() if other.memory_mb and other.safe_until < time.monotonic()
            ]
            if not (idle := [other for other in others if not other.users]):
                if insist and others:
                    max(others, key=lambda other: other.memory_mb).wanted = True
                return False
            await min(idle, key=lambda other: other.used_at).clear()
        seat.memory_mb = wanted
        return True

    def _usable(self, engine: Engine | None) -> bool:
        return bool(
            engine and engine.alive and lasts_a_run(engine.started_at, self._policy.sandbox.engine, self._policy)
        )

    async def _take(self) -> Engine:
        while self._spares:
            if self._usable(spare := self._spares.pop()):
                return spare
            await spare.close()
        return await self.pool.take()

    async def _start(self) -> Engine:
        engine = await Engine(self._backend).__aenter__()
        if self._about is None:  # all tenants share this, so it comes from an engine that has seen no trace
            self._about = engine.version, await Schema.read(engine.query)
        return engine
