"""The gateway's side of one agent sandbox: it gives out jobs, and serves and bounds whatever comes back."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Self

from gateway.agents.app import App
from gateway.agents.catalog import RUNTIMES
from gateway.agents.connection import Connection
from gateway.agents.job import Job
from gateway.agents.reported import ReportedAnswer
from gateway.analysis.registry import CallTool, Tool
from gateway.errors import Unavailable
from gateway.policy import Runtime
from gateway.sandbox.base import TIME_IS_UP, Backend, Sandbox
from gateway.sandbox.pipe import Frame, FrameKind, Violation, read_frame

if TYPE_CHECKING:
    from gateway.providers.proxy import ModelProxy

START_S = 120
#: Twice what the relay opens, since a connection counts until its last request has been answered.
MAX_CONNECTIONS = 128
#: Requests that are arriving or being answered, all together.
MAX_HELD_BYTES = 32 * 1024 * 1024
MAX_STATE_BYTES = 16 * 1024 * 1024


class Agent:
    """Serves one session. After any error it is spent, and must be closed."""

    def __init__(self, sandbox: Sandbox, runtime: Runtime) -> None:
        self.runtime = runtime
        self.started_at = time.monotonic()
        #: The end of its stderr, once it has died. Untrusted, and it can hold anything that the session saw.
        self.stderr = ""
        self._sandbox = sandbox
        self._app = App()
        self._connections: dict[int, Connection] = {}
        self._last_connection = 0
        self._answering = 0
        self._state: bytearray | None = None
        self._working = False
        self._warm = False
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._tunnels: set[asyncio.Task[object]] = set()
        self._spawn(self._read())

    @classmethod
    async def start(cls, backend: Backend, runtime: Runtime, tools: Sequence[Tool] = (), protocol: str = "") -> Self:
        """Returns once the SDK is warm. It can take any job, but is quickest with these `tools` and this `protocol`."""
        protocol = protocol or next(iter(RUNTIMES[runtime].protocols), "")
        warm_up = Job("Warm up.", "", protocol, tools, keep_state=False)
        agent = cls(await backend.start(runtime), runtime)
        try:
            async with asyncio.timeout(START_S):
                await agent._work(warm_up, App(tools, rehearsal=protocol))
        except BaseException as error:
            await agent.close()
            if isinstance(error, TimeoutError):
                message = f"The {runtime} sandbox was not ready after {START_S} s."
                hint = "Check the machine's load, and that sandbox.agent.memory_mb is not too low."
                raise Unavailable("AGENT_START_TIMEOUT", message, hint) from None
            raise
        agent._warm = True
        return agent

    @property
    def alive(self) -> bool:
        return self._failure is None

    async def run(self, job: Job, model: "ModelProxy | ReportedAnswer", call_tool: CallTool) -> bytes | None:
        """Continue the conversation until the SDK's loop ends. Returns its opaque state, if wanted and not too big."""
        if isinstance(model, ReportedAnswer):
            await model.begin(job)
        try:
            return await self._work(job, App(job.tools, call_tool, model))
        finally:
            if job.qoder:
                self.stderr = self.stderr.replace(job.qoder.token, "****")

    async def close(self) -> None:
        self._fail(Unavailable("AGENT_CLOSED", "The agent sandbox has been closed.", "Ask again."))
        try:
            await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            await self._sandbox.close()

    async def _work(self, job: Job, app: App) -> bytes | None:
        self._app, self._state, self._working = app, bytearray() if job.keep_state else None, True
        try:
            # In a task, so that a sandbox which has stopped reading cannot hold up the news of its failure.
            if self.alive:
                self._spawn(self._send(job.encode()))
            # An SDK can finish on a stream's last event while the proxy is still logging that turn.
            while self.alive and (self._working or self._answering):
                self._changed.clear()
                await self._changed.wait()
            if self._failure:
                raise self._failure
            return bytes(self._state) if self._state else None
        except asyncio.CancelledError:
            self._fail(Unavailable("AGENT_CLOSED", "The agent was stopped in mid-run.", "Ask again."))
            raise
        finally:
            self._app, self._state = App(job.tools), None
            for tunnel in self._tunnels:
                tunnel.cancel()

    async def _read(self) -> None:
        try:
            while True:
                self._accept(await read_frame(self._sandbox.reader))
                await asyncio.sleep(0)  # A flood of small frames must not keep the event loop to itself.
        except (EOFError, ConnectionError):
            raise await self._cause_of_death() from None

    def _accept(self, frame: Frame) -> None:
        match frame.kind:
            case FrameKind.OPEN if frame.connection > self._last_connection:
                if len(self._connections) >= MAX_CONNECTIONS:
                    raise Violation(f"over {MAX_CONNECTIONS} connections at once")
                self._last_connection = frame.connection
                self._connections[frame.connection] = Connection(frame.connection, self._send)
                self._spawn(self._serve(frame.connection))
            case FrameKind.DATA if frame.connection in self._connections:
                self._connections[frame.connection].feed(frame.payload)
                if sum(connection.held for connection in self._connections.values()) > MAX_HELD_BYTES:
                    raise Violation(f"over {MAX_HELD_BYTES >> 20} MiB of requests at once")
            case FrameKind.CLOSE if frame.connection in self._connections:
                self._connections[frame.connection].end()
            case FrameKind.DATA | FrameKind.CLOSE if frame.connection <= self._last_connection:
                pass  # It crossed our own CLOSE.
            case FrameKind.STATE if self._working and self._state is not None:
                if len(self._state) + len(frame.payload) > MAX_STATE_BYTES:
                    raise Violation(f"over {MAX_STATE_BYTES >> 20} MiB of state")
                self._state += frame.payload
            case FrameKind.DONE if self._working:
                self._working = False
                self._changed.set()
            case _:
                raise Violation(f"a {frame.kind.name} frame out of turn")

    async def _serve(self, number: int) -> None:
        connection = self._connections[number]
        try:
            async with aclosing(connection.requests()) as requests:
                async for request in requests:
                    if request.method == "CONNECT":
                        await self._tunnel(request.target, connection)
                        break
                    self._answering += 1
                    # The relay makes new connections wait for a place, so a burst must not leave idle ones in all.
                    crowded = len(self._connections) > MAX_CONNECTIONS // 8
                    await self._app.answer(request, connection, crowded=crowded)
                    self._answering -= 1
                    self._changed.set()
            await connection.close()
        finally:
            del self._connections[number]

    async def _tunnel(self, target: str, connection: Connection) -> None:
        """In a task of its own, so that the run's end can cut it."""
        tunnel = asyncio.create_task(self._app.tunnel(target, connection))
        self._tunnels.add(tunnel)
        try:
            await tunnel
        except asyncio.CancelledError:
            if not self.alive:
                raise
        finally:
            self._tunnels.discard(tunnel)

    async def _send(self, data: bytes) -> None:
        try:
            await self._sandbox.send(data)
        except ConnectionError:
            return  # `_read` is about to find the pipe closed, and names the cause.

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._fail(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)

    def _fail(self, error: Exception) -> None:
        """The first failure stands, and nothing more is served."""
        if self.alive:
            self._failure = error
            self._changed.set()
            for task in self._tasks:
                task.cancel()

    async def _cause_of_death(self) -> Unavailable:
        fate = await self._sandbox.fate()
        self.stderr = fate.stderr
        if fate.out_of_memory:
            message = f"The {self.runtime} sandbox ran out of memory."
            return Unavailable("SANDBOX_OUT_OF_MEMORY", message, "Raise sandbox.agent.memory_mb in the policy.")
        if fate.exit_code == TIME_IS_UP:
            message = f"The {self.runtime} sandbox reached the end of its lifetime."
            return Unavailable("AGENT_FAILED", message, "Ask again, or raise sandbox.agent.lifetime_s in the policy.")
        ended = f"The {self.runtime} sandbox ended with exit code {fate.exit_code}"
        if self._warm:
            hint = "`smp trajectory` has its last words, unless the run was private. Ask again, or in a new session."
            return Unavailable("AGENT_FAILED", f"{ended}.", hint)
        # Until it is warm it has been given nothing, so its words are safe to show.
        lines = [line for line in fate.stderr.splitlines() if not line.startswith((" ", "Traceback"))]
        words = "".join(filter(str.isprintable, " ".join(lines)))[-500:]
        return Unavailable("AGENT_START_FAILED", f"{ended} while starting: {words}", "Run `smp doctor`.")
