"""Open each backend as a gateway would, with a real launcher behind the launcher's."""

import asyncio
import json
import os
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import docker

from gateway.policy import load_policy
from gateway.sandbox.backends import open_backend
from gateway.sandbox.launcher_server import serve

BACKENDS = ["docker", "bubblewrap", "launcher"]


def policy(**sandbox):
    return load_policy().changed({"sandbox": sandbox})


@asynccontextmanager
async def launcher(toml=""):
    """Gives the settings that reach it."""
    with tempfile.TemporaryDirectory() as folder:
        socket, file = Path(folder, "socket"), Path(folder, "policy.toml")
        await asyncio.to_thread(file.write_text, toml)
        environ = os.environ | {"SMARTPERFETTO_LAUNCHER_SOCKET": str(socket), "SMARTPERFETTO_POLICY": str(file)}
        async with open_backend(policy(), "docker", print) as builder:
            await builder.build("engine")
        serving = asyncio.create_task(serve(environ))
        try:
            await eventually(socket.exists)
            yield environ
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving


@asynccontextmanager
async def opened(name, **sandbox):
    """`sandbox` changes the policy's sections `engine` and `agent`. "watchdog" is bubblewrap with no cgroup."""
    if name == "launcher":
        lines = [f"sandbox.{part}.{key} = {json.dumps(v)}" for part in sandbox for key, v in sandbox[part].items()]
        async with launcher("\n".join(lines)) as environ, open_backend(policy(), name, print, environ) as backend:
            yield backend
    else:
        async with open_backend(policy(**sandbox), name.replace("watchdog", "bubblewrap"), print) as backend:
            if name == "watchdog":
                backend.cgroups = None
            yield backend


async def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := await asyncio.to_thread(condition)):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.03)
    return value


def containers(label):
    with closing(docker.from_env()) as client:
        return client.api.containers(all=True, filters={"label": label})


def processes(argument):
    """The ids of the processes on this machine that have this argument."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str(argument).encode() in (path / "cmdline").read_bytes().split(b"\0"):
                found.append(int(path.name))
    return found
