"""Runs the gateway on a thread of this process: for `smp serve`, for every local command, and for your own program."""

import asyncio
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from gateway.analysis.registry import Tool
from gateway.errors import BadInput, Unavailable
from gateway.policy import Policy, load_policy
from gateway.sandbox.absent import Absent
from gateway.sandbox.backends import open_backend
from gateway.settings import Settings, load_settings
from gateway.traces.engines import Engines

if TYPE_CHECKING:
    from gateway.client import Client
    from gateway.service import Service

#: What to start ahead of need: pools that refill, or what one command will use.
Warm = Literal["pools", "nothing", "engine", "agent"]


@dataclass(frozen=True)
class Embedded:
    url: str
    service: "Service"
    loop: asyncio.AbstractEventLoop
    #: Speaks as the operator, with a key that lives only in this process.
    client: "Client"


@contextmanager
def embedded(
    environ: Mapping[str, str] = os.environ,
    *,
    tools: Sequence[Callable[[Any, Any], Awaitable[str]]] = (),
    address: tuple[str, int] = ("127.0.0.1", 0),
    warm: Warm = "pools",
    say: Callable[[str], None] = lambda _: None,
) -> Iterator[Embedded]:
    """`tools` are offered to the model beside ours. Leaving ends every run and destroys every sandbox."""
    settings = load_settings(environ)
    policy = load_policy(settings.policy)
    if settings.trace_upload_max_bytes:
        policy = policy.changed({"limits": {"upload_bytes": settings.trace_upload_max_bytes}})
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    ready: Future[Service] = Future()
    with _listen(*address) as listener:
        serving = loop.create_task(_serve(settings, policy, [*map(Tool, tools)], listener, warm, say, ready, stop))
        thread = threading.Thread(target=_run, args=(loop, serving, ready), name="gateway", daemon=True)
        thread.start()
        try:
            service = ready.result()
            from gateway.client import Client

            host, port = listener.getsockname()[:2]
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            with Client(url, service.tenants.local_key, trust_env=False) as client:
                yield Embedded(url, service, loop, client)
        finally:
            loop.call_soon_threadsafe(stop.set if ready.done() else serving.cancel)
            thread.join()
            loop.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}."
        raise BadInput("ADDRESS_UNUSABLE", message, "Choose another with --host and --port.") from None


def _run(loop: asyncio.AbstractEventLoop, serving: "asyncio.Task[None]", ready: "Future[Service]") -> None:
    try:
        loop.run_until_complete(serving)
    except BaseException as error:
        if ready.done():
            raise
        ready.set_exception(error)
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())


async def _serve(
    settings: Settings,
    policy: Policy,
    tools: list[Tool],
    listener: socket.socket,
    warm: Warm,
    say: Callable[[str], None],
    ready: "Future[Service]",
    stop: asyncio.Event,
) -> None:
    async with AsyncExitStack() as stack:
        try:
            backend = await stack.enter_async_context(open_backend(policy, settings.sandbox, say, settings.environ))
        except Unavailable as error:
            if warm != "nothing":
                raise
            backend = Absent(
                error, settings.sandbox or "docker"
            )  # keys and history stay within reach while Docker is down
        engines = await stack.enter_async_context(Engines(backend, policy).opened())
        # Sandboxes start while the rest of the gateway is imported: each takes about as long.
        if warm != "nothing":
            engines.pool.fill(once=warm != "pools")
        await asyncio.to_thread(import_module, "gateway.service")
        from gateway.service import open_service

        async with open_service(settings, policy, backend, engines, tools, lasting=warm == "pools") as service:
            if warm in ("pools", "agent"):
                await service.warm_agent()
            await asyncio.to_thread(import_module, "gateway.api.server")
            from gateway.api.server import serving

            async with serving(service, listener, analysis_only=warm in ("engine", "agent")):
                ready.set_result(service)
                if warm == "pools":
                    await asyncio.to_thread(import_module("gateway.analysis.report").warm)
                await stop.wait()
