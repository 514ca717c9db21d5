"""The gateway processes that share one store: which are alive, and how they wake each other.

Each holds a lock for as long as it lives: an advisory lock in PostgreSQL, a file lock beside SQLite.
"""

import asyncio
import fcntl
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from sqlalchemy import Connection, Engine, func, select

from gateway.settings import Settings

#: SQLite cannot notify another process, and a notification can be lost, so waiters also look again this often.
POLL_S = 0.5


class Replicas:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.id = str(secrets.randbits(62) + 1)
        self._url = settings.database_url
        self._folder = settings.backend_data_dir / "replicas"
        self._engine = engine
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        if self._url:
            locked = asyncio.Event()
            listener = asyncio.create_task(self._listen(self._url, locked))
            listener.add_done_callback(lambda _: locked.set())
            try:
                await locked.wait()
                if listener.done():
                    listener.result()
                yield
            finally:
                listener.cancel()
                await asyncio.wait([listener])
        else:
            self._folder.mkdir(exist_ok=True)
            new = self._folder / f"{self.id}.new"
            with new.open("w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                path = new.rename(self._folder / self.id)  # so that it is never seen unlocked
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)

    def alive(self, replica: str) -> bool:
        if replica == self.id:  # even while its lock is lost with a connection
            return True
        if self._url:
            with self._engine.begin() as db:
                return not db.scalar(select(func.pg_try_advisory_xact_lock_shared(int(replica))))
        try:
            with (self._folder / replica).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            (self._folder / replica).unlink()
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def forget_dead(self) -> None:
        for path in self._folder.glob("*[0-9]"):
            self.alive(path.name)

    def announce(self, db: Connection, topic: str) -> None:
        """Wake the other replicas' waiters when this transaction commits."""
        if self._url:
            db.execute(select(func.pg_notify("smartperfetto", topic)))

    def wake(self, topic: str) -> None:
        """Wake this replica's waiters. Safe in any thread."""
        if self._loop and not self._loop.is_closed():
            for waiter in list(self._waiters.get(topic, ())):
                self._loop.call_soon_threadsafe(waiter.set)

    @contextmanager
    def watching(self, topic: str) -> Iterator[Callable[[], Awaitable[None]]]:
        """Gives a function that waits until the topic may have changed since it last returned."""
        waiter = asyncio.Event()

        async def changed() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S):
                    await waiter.wait()
            waiter.clear()

        self._waiters[topic].add(waiter)
        try:
            yield changed
        finally:
            self._waiters[topic].discard(waiter)
            if not self._waiters[topic]:
                del self._waiters[topic]

    async def _listen(self, url: str, locked: asyncio.Event) -> None:
        import psycopg

        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(url, autocommit=True, keepalives_idle=10) as db:
                    # The server must notice, too, when this replica's machine vanishes without a word.
                    await db.execute("SET tcp_keepalives_idle=10; SET tcp_keepalives_interval=5")
                    await db.execute("SET tcp_keepalives_count=3; LISTEN smartperfetto")
                    await db.execute("SELECT pg_advisory_lock(%s)", [int(self.id)])
                    locked.set()
                    async for notice in db.notifies():
                        self.wake(notice.payload)
            await asyncio.sleep(POLL_S)
