"""`python -m gateway.sandbox.launcher_server`: holds the Docker socket, so that the gateway need not.

A connection to its Unix socket sends one Request as a line of JSON, and gets one Reply as a line of stdout.
From then on it is the sandbox's pipe, and the sandbox lasts as long as the connection.
It builds nothing, and takes the image, the command and every control from its own files and policy.
"""

import asyncio
import json
import os
import select
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from pydantic import ValidationError

from gateway.errors import BadInput, GatewayError, Unavailable
from gateway.policy import Policy, load_policy
from gateway.sandbox.backends import open_backend
from gateway.sandbox.base import REAP_S, Backend, Sandbox
from gateway.sandbox.launcher import Refusal, Reply, Request, socket_path
from gateway.sandbox.recipe import KINDS, not_built
from gateway.sandbox.streams import BUFFER_BYTES, FATE, STDERR, STDOUT, frame, send

MAX_SANDBOXES = 256
MAX_REQUEST_BYTES = 1024
REQUEST_S = 10


async def serve(environ: Mapping[str, str]) -> None:
    """Runs until it is cancelled, and then removes every sandbox."""
    policy, path = load_policy(environ.get("SMARTPERFETTO_POLICY", "production")), socket_path(environ)
    async with open_backend(policy, "docker", print, environ) as backend:
        places = asyncio.Semaphore(MAX_SANDBOXES)
        server = await asyncio.start_unix_server(partial(_attend, backend, policy, places), path, limit=BUFFER_BYTES)
        os.chmod(path, 0o660)  # noqa: PTH101
        try:
            while True:
                with suppress(Unavailable):  # the engine is restarting
                    await backend.reap()
                await asyncio.sleep(REAP_S)
        finally:
            server.close()


async def _attend(
    backend: Backend,
    policy: Policy,
    places: asyncio.Semaphore,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    async def reply(message: Reply) -> None:
        await send(writer, frame(STDOUT, message.model_dump_json().encode() + b"\n"))

    try:
        request = await _request(reader)
        allowed = [kind for kind in KINDS if kind in ("engine", *policy.agent.runtimes)]
        if request.kind is None:
            installed = [kind for kind in allowed if await backend.installed(kind)]
            return await reply(Reply(installed=installed, description=await backend.describe()))
        if request.kind not in allowed:
            hint = "Add it to agent.runtimes in the launcher's policy."
            raise Unavailable("POLICY_DENIED", f"The launcher does not allow {request.kind}.", hint)
        if not await backend.installed(request.kind):
            raise not_built(request.kind)
        if places.locked():
            raise Unavailable("SANDBOX_UNAVAILABLE", f"The launcher runs {MAX_SANDBOXES} sandboxes.", "Try later.")
        async with places:
            sandbox = await backend.start(request.kind, probe=request.probe)
            try:
                await reply(Reply())
                await _carry(sandbox, reader, writer)
            finally:
                await sandbox.close()
    except GatewayError as error:
        with suppress(ConnectionError):
            await reply(Reply(refusal=Refusal(code=error.code, message=error.message, hint=error.hint)))
    except (ConnectionError, asyncio.CancelledError):
        pass
    finally:
        writer.close()


async def _request(reader: asyncio.StreamReader) -> Request:
    with suppress(TimeoutError, ValidationError, ValueError):
        if len(line := await asyncio.wait_for(reader.readline(), REQUEST_S)) <= MAX_REQUEST_BYTES:
            return Request.model_validate_json(line)
    hint = "Run the gateway and the launcher from the same image."
    raise BadInput("SANDBOX_UNAVAILABLE", "The launcher did not understand the request.", hint)


async def _carry(sandbox: Sandbox, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def inward() -> None:
        while data := await reader.read(BUFFER_BYTES):
            await sandbox.send(data)

    async def outward() -> None:
        while data := await sandbox.reader.read(BUFFER_BYTES):
            await send(writer, frame(STDOUT, data))
        fate = await sandbox.fate()
        ending = json.dumps([fate.exit_code, fate.out_of_memory])
        await send(writer, frame(STDERR, fate.stderr.encode()) + frame(FATE, ending.encode()))

    sending, receiving = asyncio.create_task(inward()), asyncio.create_task(outward())
    try:
        with _on_hangup(writer, receiving):
            await asyncio.wait([receiving])
    finally:
        sending.cancel()
        receiving.cancel()
        await asyncio.gather(sending, receiving, return_exceptions=True)


@contextmanager
def _on_hangup(writer: asyncio.StreamWriter, task: "asyncio.Task[None]") -> Iterator[None]:
    """Cancel `task` when the gateway goes. Reading would not show that while the sandbox takes no input."""
    loop = asyncio.get_running_loop()
    with writer.get_extra_info("socket").dup() as connection, select.epoll() as watch:
        watch.register(connection, select.EPOLLRDHUP)
        loop.add_reader(watch, task.cancel)
        try:
            yield
        finally:
            loop.remove_reader(watch)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        asyncio.run(serve(os.environ))
    except KeyboardInterrupt:
        pass
    except GatewayError as error:
        sys.exit(f"{error.message} {error.hint}")
