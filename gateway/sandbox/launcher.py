"""Sandboxes from a launcher, for a gateway that must not hold the Docker socket. See launcher_server.py."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from gateway.errors import Unavailable
from gateway.model import Model
from gateway.policy import BackendName, Resources, Section
from gateway.sandbox.base import FATE_WAIT_S, Fate, Kind
from gateway.sandbox.recipe import not_built
from gateway.sandbox.streams import FATE, STDERR, Streams

REPLY_S = 90


class Request(Section):
    """All that a launcher can be told. With no kind, it says which images it has."""

    kind: Kind | None = None
    probe: Resources | None = None


class Refusal(Model):
    code: str
    message: str
    hint: str


class Reply(Model):
    refusal: Refusal | None = None
    installed: list[Kind] = []
    description: str = ""


def socket_path(environ: Mapping[str, str]) -> str:
    return environ.get("SMARTPERFETTO_LAUNCHER_SOCKET", "/run/launcher/socket")


class Connection:
    def __init__(self, living: set["Connection"]) -> None:
        self._living, self._ended = living, asyncio.Event()
        self.streams = Streams(ended=self._ended.set)
        self.reader, self.send = self.streams.reader, self.streams.send
        living.add(self)

    async def fate(self) -> Fate:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), FATE_WAIT_S)
        exit_code, out_of_memory = json.loads(self.streams.tails[FATE] or "[null, false]")
        return Fate(exit_code, out_of_memory, self.streams.tails[STDERR].text())

    async def close(self) -> None:
        """The launcher removes the sandbox as soon as it sees this."""
        self.streams.abort()
        self._living.discard(self)


class Launcher:
    name: BackendName = "launcher"

    def __init__(self, path: str) -> None:
        self._path = path
        self.living: set[Connection] = set()

    async def describe(self) -> str:
        return f"the launcher at {self._path}, on {(await self._status()).description}"

    async def installed(self, kind: Kind) -> bool:
        return kind in (await self._status()).installed

    async def build(self, kind: Kind, *, accept_terms: bool = False) -> None:
        if not await self.installed(kind):
            raise not_built(kind)

    async def start(self, kind: Kind, *, probe: Resources | None = None) -> Connection:
        return (await self._ask(Request(kind=kind, probe=probe)))[0]

    async def reap(self) -> int:
        """The launcher does its own."""
        return 0

    async def _status(self) -> Reply:
        connection, reply = await self._ask(Request())
        await connection.close()
        return reply

    async def _ask(self, request: Request) -> tuple[Connection, Reply]:
        connection = Connection(self.living)
        try:
            with socket.socket(socket.AF_UNIX) as line:
                line.setblocking(False)
                await asyncio.get_running_loop().sock_connect(line, self._path)
                await connection.streams.connect(line.dup())
            await connection.send(request.model_dump_json().encode() + b"\n")
            reply = Reply.model_validate_json(await asyncio.wait_for(connection.reader.readline(), REPLY_S))
            if refusal := reply.refusal:
                raise Unavailable(refusal.code, refusal.message, refusal.hint)
        except BaseException as error:
            await connection.close()
            if isinstance(error, OSError | ValueError):
                cause = getattr(error, "strerror", None) or "no reply"
                hint = "Check that it runs, and that SMARTPERFETTO_LAUNCHER_SOCKET names its socket."
                raise Unavailable("SANDBOX_UNAVAILABLE", f"The launcher at {self._path}: {cause}.", hint) from None
            raise
        return connection, reply


@asynccontextmanager
async def open_launcher(environ: Mapping[str, str]) -> AsyncIterator[Launcher]:
    backend = Launcher(socket_path(environ))
    await backend.describe()
    try:
        yield backend
    finally:
        for connection in list(backend.living):
            await connection.close()
