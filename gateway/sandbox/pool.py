"""Things that are slow to start, started ahead of need. Each is handed out once and never comes back."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, Self, TypeVar

REFILL_AFTER_S = 1


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Pool(Generic[T]):
    """`usable` lets the pool drop one that died while it waited. Leaving closes all that was not taken."""

    def __init__(
        self, make: Callable[[], Awaitable[T]], size: int, usable: Callable[[T], bool] = lambda _: True
    ) -> None:
        self._make, self._size, self._usable = make, size, usable
        self._waiting: deque[asyncio.Future[T]] = deque()
        self._refilling = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._size, self._refilling = 0, False
        waiting, self._waiting = self._waiting, deque()
        await asyncio.gather(*map(self._discard, waiting))

    def fill(self, once: bool = False) -> None:
        """Warm `size` in the background and keep that many; or, `once`, a single one that is not replaced."""
        if not self._refilling:
            self._refilling = not once
            self._top_up(1 if once else None)

    async def take(self) -> T:
        """The oldest that is warm or warming, else a new one. The caller closes it."""
        while True:
            coming = self._waiting.popleft() if self._waiting else asyncio.ensure_future(self._make())
            if not coming.done() or (not coming.exception() and self._usable(coming.result())):
                break
            await self._discard(coming)  # an old failure says nothing about a start made now
        try:
            return await asyncio.shield(coming)
        except asyncio.CancelledError:
            await self._discard(coming)
            raise
        finally:
            if self._refilling:  # a start takes the processor from the work in hand, so it waits if it can
                asyncio.get_running_loop().call_later(REFILL_AFTER_S if self._waiting else 0, self._top_up)

    def _top_up(self, size: int | None = None) -> None:
        while len(self._waiting) < (size or self._size):
            self._waiting.append(asyncio.ensure_future(self._make()))

    async def _discard(self, coming: "asyncio.Future[T]") -> None:
        coming.cancel()
        (made,) = await asyncio.gather(coming, return_exceptions=True)
        if not isinstance(made, BaseException):
            await made.close()
