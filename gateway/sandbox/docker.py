"""Sandboxes as Docker containers."""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.transport import UnixHTTPAdapter
from docker.types import LogConfig
from requests import RequestException

from gateway.errors import Unavailable
from gateway.policy import BackendName, Policy, Resources
from gateway.sandbox import recipe
from gateway.sandbox.base import FATE_WAIT_S, Fate, Kind
from gateway.sandbox.cache import Cache
from gateway.sandbox.docker_images import build_image, has_image
from gateway.sandbox.janitor import RUN_LABEL
from gateway.sandbox.owner import has_died, owner
from gateway.sandbox.streams import STDERR, Streams

T = TypeVar("T")
OWNER_LABEL, EXPIRES_LABEL = "smartperfetto.owner", "smartperfetto.expires"
ENGINE_TIMEOUT_S = 30
HINT = "Check that the Docker engine is running and that `docker info` works for this user."


class Container:
    def __init__(self, backend: "Docker") -> None:
        self.name = f"smartperfetto-{secrets.token_hex(8)}"
        self._backend, self._api = backend, backend.api
        self._streams = Streams(ended=self._ended)
        self.reader, self.send = self._streams.reader, self._streams.send
        self._started = time.time()
        self._fate: asyncio.Task[tuple[int | None, bool]] | None = None
        self._closing: asyncio.Task[None] | None = None

    def launch(self, options: dict[str, Any]) -> "asyncio.Task[None]":
        self._launching = asyncio.create_task(self._launch(options))
        return self._launching

    async def fate(self) -> Fate:
        exit_code, out_of_memory = await asyncio.shield(self._fate or self._watch())
        return Fate(exit_code, out_of_memory, self._streams.tails[STDERR].text())

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _launch(self, options: dict[str, Any]) -> None:
        await self._streams.connect(await self._backend.call(partial(self._create, options)))
        if not self._closing:
            await self._backend.call(partial(self._api.start, self.name))

    def _create(self, options: dict[str, Any]) -> socket.socket:
        created = self._api.create_container(name=self.name, **options)
        if discarded := [text for text in created["Warnings"] or () if "discarded" in text]:
            hint = "Give the engine the memory, cpu and pids cgroup controllers."
            raise Unavailable("SANDBOX_UNAVAILABLE", f"Docker cannot apply a limit: {discarded[0]}", hint)
        attached: Any = self._api.attach_socket(self.name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        try:
            return cast(socket.socket, attached._sock.dup())
        finally:
            attached._response.close()

    def _ended(self) -> None:
        if not self._closing:  # at once, since the engine remembers only its last few events
            self._fate = self._watch()

    def _watch(self) -> "asyncio.Task[tuple[int | None, bool]]":
        return asyncio.create_task(self._backend.call(self._read_events))

    def _read_events(self) -> tuple[int | None, bool]:
        """The container removes itself, so its events are all that is left to ask."""
        exit_code, actions = None, set()
        span: Any = {"since": f"{self._started - 60:.3f}", "until": f"{time.time() + FATE_WAIT_S:.3f}"}
        with suppress(DockerException, OSError):
            events: Any = self._api.events(**span, filters={"container": self.name}, decode=True)
            for event in events:
                actions.add(event["Action"])
                if event["Action"] == "die":
                    exit_code = int(event["Actor"]["Attributes"]["exitCode"])
                if event["Action"] == "destroy":
                    break
            events._response.close()
        # containerd can lose the `oom` event. A SIGKILL that Docker did not send is then all that shows it.
        return exit_code, "oom" in actions or (exit_code == 128 + signal.SIGKILL and "kill" not in actions)

    async def _close(self) -> None:
        await asyncio.gather(self._launching, return_exceptions=True)
        self._streams.abort()
        with suppress(Unavailable):  # an engine that is down has ended its containers, or the reaper will
            await self._backend.call(partial(self._backend.remove, self.name))
        if self._fate:
            await self._fate
        self._backend.containers.discard(self)


class Docker:
    name: BackendName = "docker"

    def __init__(self, api: docker.APIClient, policy: Policy, cache: Cache) -> None:
        self.api, self._policy, self._cache = api, policy, cache
        self.run = secrets.token_hex(8)
        self.containers: set[Container] = set()
        self.threads = ThreadPoolExecutor(32, "docker")  # its own, so that a slow engine holds up nothing else
        self._recipe = lru_cache(partial(recipe.Recipe.read, cache.environ))
        self._seccomp = recipe.SECCOMP.read_text()

    async def describe(self) -> str:
        version = (await self.call(self.api.version))["Version"]
        return f"Docker {version}, OCI runtime {self._policy.sandbox.oci_runtime or 'default'}"

    async def installed(self, kind: Kind) -> bool:
        return await self.call(lambda: has_image(self.api, self._recipe(kind).tag))

    async def build(self, kind: Kind, *, accept_terms: bool = False) -> None:
        def work(cache: Cache) -> None:
            asking_engine(lambda: build_image(self.api, self._recipe(kind), accept_terms, cache))

        if not await self.installed(kind):
            await self._cache.in_background(work)

    async def start(self, kind: Kind, *, probe: Resources | None = None) -> Container:
        await self.build(kind)
        container = Container(self)
        self.containers.add(container)
        try:
            await asyncio.shield(container.launch(self._options(kind, probe)))
        except BaseException:
            await container.close()
            raise
        return container

    async def reap(self) -> int:
        found = await self.call(lambda: self.api.containers(all=True, filters={"label": OWNER_LABEL}))
        held = {f"/{container.name}" for container in self.containers}
        dead = [
            item["Id"]
            for item in found
            if has_died(item["Labels"][OWNER_LABEL])
            or int(item["Labels"][EXPIRES_LABEL]) < time.time()
            # One of ours that was closed while the engine was down.
            or (item["Labels"][RUN_LABEL] == self.run and held.isdisjoint(item["Names"]))
        ]
        await asyncio.gather(*(self.call(partial(self.remove, name)) for name in dead))
        return len(dead)

    def remove(self, name: str) -> None:
        with suppress(NotFound):
            try:
                self.api.remove_container(name, force=True)
            except APIError as error:
                if error.status_code != 409:  # it is removing itself
                    raise
                self.api.wait(name, timeout=ENGINE_TIMEOUT_S, condition="removed")

    async def call(self, request: Callable[[], T]) -> T:
        def ask() -> T:
            _knock(cast(UnixHTTPAdapter, self.api.get_adapter(self.api.base_url)).socket_path)
            return asking_engine(request)

        return await asyncio.get_running_loop().run_in_executor(self.threads, ask)

    def _options(self, kind: Kind, probe: Resources | None) -> dict[str, Any]:
        limits = recipe.resources(self._policy, kind, probe)
        expires = int(time.time()) + limits.lifetime_s + ENGINE_TIMEOUT_S
        return {
            "image": self._recipe(kind).tag,
            "command": recipe.init_command(limits.lifetime_s) + recipe.command(kind, probe),
            "environment": recipe.ENVIRONMENT,
            "use_config_proxy": False,  # or the host's proxy settings, passwords and all, would be passed in
            "user": f"{recipe.USER}:{recipe.USER}",
            "hostname": "sandbox",
            "working_dir": "/tmp",
            "stdin_open": True,
            "network_disabled": True,
            "labels": {RUN_LABEL: self.run, OWNER_LABEL: owner(), EXPIRES_LABEL: str(expires)},
            "host_config": self.api.create_host_config(
                auto_remove=True,
                init=False,
                log_config=LogConfig(type="none"),  # or the engine writes the pipe's contents to the host's disk
                network_mode="none",
                ipc_mode="none",
                read_only=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges", f"seccomp={self._seccomp}"],
                tmpfs={"/tmp": f"size={limits.scratch_mb}m,uid={recipe.USER},noexec,nosuid,nodev"},
                mem_limit=limits.memory_mb << 20,
                memswap_limit=limits.memory_mb << 20,
                pids_limit=limits.processes,
                cpu_period=100_000,
                cpu_quota=max(1000, int(limits.cpus * 100_000)),
                runtime=self._policy.sandbox.oci_runtime or None,
            ),
        }


@asynccontextmanager
async def open_docker(policy: Policy, cache: Cache) -> AsyncIterator[Docker]:
    api = await asyncio.to_thread(asking_engine, partial(connect, cache.environ))
    backend = Docker(api, policy, cache)
    sweep = [sys.executable, "-P", "-m", "gateway.sandbox.janitor", backend.run]
    quiet = subprocess.DEVNULL
    environ = {name: value for name, value in cache.environ.items() if name.startswith(("DOCKER_", "PYTHON", "HOME"))}
    janitor = await asyncio.create_subprocess_exec(
        *sweep, env=environ, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield backend
    finally:
        await asyncio.gather(*(container.close() for container in list(backend.containers)))
        with suppress(ProcessLookupError):
            janitor.kill()
        await janitor.wait()
        backend.threads.shutdown(wait=False)
        api.close()


def connect(environ: Mapping[str, str]) -> docker.APIClient:
    if (host := environ.get("DOCKER_HOST", "")).startswith("unix:///"):
        _knock(host.removeprefix("unix://"))
    api = docker.from_env(timeout=ENGINE_TIMEOUT_S, environment=dict(environ)).api
    if api.base_url != "http+docker://localhost":
        api.close()
        hint = "Point DOCKER_HOST at a unix:// socket, or run the gateway on the engine's machine."
        raise Unavailable("SANDBOX_UNAVAILABLE", "Only a Docker engine on a Unix socket is supported.", hint)
    api.headers["Connection"] = "close"  # the client would keep an idle socket for each of its last 25 URLs
    return api


def _knock(path: str) -> None:
    """When it cannot connect, the client leaks its socket and buries the reason."""
    with socket.socket(socket.AF_UNIX) as trial:
        trial.settimeout(ENGINE_TIMEOUT_S)
        if code := trial.connect_ex(path):
            message = f"The Docker engine does not answer at unix://{path}: {os.strerror(code)}."
            raise Unavailable("SANDBOX_UNAVAILABLE", message, HINT)


def asking_engine(request: Callable[[], T]) -> T:
    try:
        return request()
    except APIError as error:
        raise Unavailable("SANDBOX_UNAVAILABLE", f"Docker refused: {error.explanation}", HINT) from None
    except (DockerException, RequestException) as error:
        raise Unavailable("SANDBOX_UNAVAILABLE", f"The Docker engine does not answer: {error}", HINT) from None
