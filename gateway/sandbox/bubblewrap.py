"""Sandboxes as bubblewrap processes, for one person's Linux machine. It needs no daemon and no base image."""

import asyncio
import compileall
import math
import os
import platform
import random
import shutil
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from gateway.errors import Unavailable
from gateway.policy import BackendName, Policy, Resources
from gateway.sandbox import memory, recipe, seccomp
from gateway.sandbox.base import FATE_WAIT_S, Fate, Kind
from gateway.sandbox.cache import Cache, run
from gateway.sandbox.downloads import architecture, fetch
from gateway.sandbox.streams import BUFFER_BYTES, Tail, send

#: Who root's sandboxes are on the host, since bubblewrap's own --uid would still be root there. No account has it.
HOST_USER = 65533
START_S = 30
SEALED = """
    --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup
    --as-pid-1 --die-with-parent --new-session --cap-drop ALL --hostname sandbox
""".split()  # noqa: SIM905
HINT = "It needs bubblewrap 0.7 or later and unprivileged user namespaces (see docs/sandboxes.md). Or start Docker."


class Process:
    def __init__(self, limits: Resources, cgroups: Path | None, living: set["Process"]) -> None:
        self._limits, self._living = limits, living
        self._cgroup = memory.Cgroup(cgroups, limits.memory_mb) if cgroups else None
        self._stderr, self._killed = Tail(), False
        self._cleanup = AsyncExitStack()
        self._closing: asyncio.Task[None] | None = None
        living.add(self)

    async def launch(self, program: str, arguments: list[str]) -> None:
        if self._cgroup:
            self._cleanup.push_async_callback(self._cgroup.remove)
        with ExitStack() as starting:
            _, self._stdin, stdin = await self._stream(starting)
            self.reader, _, stdout = await self._stream(starting)
            errors, _, stderr = await self._stream(starting)
            # bubblewrap reads --args to its end before it does anything, which holds it until it has its limits.
            gate, _ = map(starting.enter_context, socket.socketpair())
            rules = starting.enter_context(os.fdopen(os.memfd_create("seccomp"), "w+b"))
            os.pwrite(rules.fileno(), seccomp.program(), 0)
            user: Any = {"user": HOST_USER, "group": HOST_USER, "extra_groups": []} if os.geteuid() == 0 else {}
            self._process = await asyncio.create_subprocess_exec(
                *(program, "--args", str(gate.fileno()), "--seccomp", str(rules.fileno()), *arguments),
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=(gate.fileno(), rules.fileno()),
                env=recipe.ENVIRONMENT,
                cwd="/",
                start_new_session=True,
                **user,
            )
            self._cleanup.push_async_callback(self._process.wait)
            self._cleanup.callback(self._kill)
            await self._limit()
        async with asyncio.timeout(START_S):
            if (said := await errors.read(1)) != b"\n":  # init.py's first byte
                said += await errors.read()
                raise OSError(said.decode(errors="replace").strip() or "it ended at once")
        self._draining = asyncio.create_task(self._drain(errors))
        self._cleanup.callback(self._draining.cancel)

    async def send(self, data: bytes) -> None:
        await send(self._stdin, data)

    async def fate(self) -> Fate:
        await asyncio.wait([self._draining], timeout=FATE_WAIT_S)
        killed = self._cgroup.has_killed() if self._cgroup else self._killed
        code = self._process.returncode
        return Fate(128 - code if code and code < 0 else code, killed, self._stderr.text())

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._cleanup.aclose())
        await asyncio.shield(self._closing)
        self._living.discard(self)

    async def _stream(self, starting: ExitStack) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, int]:
        ours, theirs = socket.socketpair()
        starting.enter_context(theirs)
        reader, writer = await asyncio.open_connection(sock=ours, limit=BUFFER_BYTES)
        self._cleanup.callback(lambda: writer.transport.abort())  # holds the writer, which closes if dropped
        return reader, writer, theirs.fileno()

    async def _limit(self) -> None:
        cpus, pid = list(os.sched_getaffinity(0)), self._process.pid
        os.sched_setaffinity(pid, random.sample(cpus, min(len(cpus), math.ceil(self._limits.cpus))))
        if self._cgroup:
            admitting = asyncio.ensure_future(asyncio.to_thread(self._cgroup.admit, pid))
            self._cleanup.push_async_callback(lambda: asyncio.gather(admitting, return_exceptions=True))
            await asyncio.shield(admitting)
        else:
            watching = asyncio.create_task(memory.watch(pid, self._limits.memory_mb, partial(self._kill, True)))
            self._cleanup.callback(watching.cancel)

    async def _drain(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(BUFFER_BYTES):
            self._stderr.add(data)
        await self._process.wait()

    def _kill(self, for_memory: bool = False) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
            self._killed |= for_memory


class Bubblewrap:
    name: BackendName = "bubblewrap"

    def __init__(self, program: str, policy: Policy, cache: Cache) -> None:
        self._program, self._policy, self._cache = program, policy, cache
        self._recipe = lru_cache(partial(recipe.Recipe.read, cache.environ))
        self.cgroups = memory.cgroup_parent()
        self.living: set[Process] = set()

    async def describe(self) -> str:
        watchdog = f"a watchdog that looks every {memory.WATCH_S} s, since this user may not make a cgroup"
        return f"bubblewrap, memory limited by {'a cgroup' if self.cgroups else watchdog}"

    async def installed(self, kind: Kind) -> bool:
        return await asyncio.to_thread(lambda: all(folder.exists() for folder in self._folders(kind)))

    async def build(self, kind: Kind, *, accept_terms: bool = False) -> None:
        if not await self.installed(kind):
            await self._cache.in_background(partial(self._build, kind, accept_terms))

    async def start(self, kind: Kind, *, probe: Resources | None = None) -> Process:
        await self.build(kind)
        limits = recipe.resources(self._policy, kind, probe)
        root, code = self._folders(kind)
        arguments = [*SEALED, "--uid", str(recipe.USER), "--gid", str(recipe.USER), "--ro-bind", str(root), "/"]
        for folder in ("inside", "runtimes"):
            arguments += ["--ro-bind-try", str(code / folder), f"/app/{folder}"]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
        arguments += ["--size", str(limits.scratch_mb << 20), "--tmpfs", "/tmp", "--chdir", "/tmp"]
        arguments += recipe.init_command(limits.lifetime_s, limits.processes) + recipe.command(kind, probe)
        process = Process(limits, self.cgroups, self.living)
        try:
            await process.launch(self._program, arguments)
        except BaseException as error:
            await process.close()
            if isinstance(error, OSError):
                message = f"bubblewrap could not start a sandbox: {str(error) or 'it timed out'}"
                raise Unavailable("SANDBOX_UNAVAILABLE", message, HINT) from None
            raise
        return process

    async def reap(self) -> int:
        """The processes die with their gateway. Only their empty cgroups can be left."""
        return await asyncio.to_thread(memory.reap_cgroups, self.cgroups) if self.cgroups else 0

    def _folders(self, kind: Kind) -> tuple[Path, Path]:
        image, python = self._recipe(kind), f"{sys.base_prefix} {sys.version}".encode()
        root, code = (recipe.digest([part.encode(), python]) for part in (image.pinned, image.version))
        return self._cache.folder / f"{kind}-root-{root}", self._cache.folder / f"{kind}-code-{code}"

    def _build(self, kind: Kind, accept_terms: bool, cache: Cache) -> None:
        image, (root, code) = self._recipe(kind), self._folders(kind)

        def assemble(folder: Path) -> None:
            image.check_terms(accept_terms)
            app = fetch(image, architecture(platform.machine()), "{}.{}".format(*sys.version_info), cache)
            cache.say(f"Building the {kind} image")
            shutil.copytree(app, folder / "app", copy_function=os.link)
            script = recipe.SOURCES / "assemble.py"
            run(sys.executable, "-I", script, folder, doing="Building an image", hint="It needs glibc's ldd.")

        def add_code(folder: Path) -> None:
            for path, content in image.code.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            compileall.compile_dir(folder, ddir="/app", quiet=2)
            run("chmod", "-R", "a+rX", folder, doing="Building an image", hint="It needs chmod.")

        cache.get(root.name, assemble)
        cache.get(code.name, add_code)


@asynccontextmanager
async def open_bubblewrap(policy: Policy, cache: Cache) -> AsyncIterator[Bubblewrap]:
    if not (program := shutil.which("bwrap", path=cache.environ.get("PATH"))):
        raise Unavailable("SANDBOX_UNAVAILABLE", "bubblewrap is not installed.", "Install the bubblewrap package.")
    if runtime := policy.sandbox.oci_runtime:
        message = f"The policy asks for the OCI runtime {runtime}, which bubblewrap cannot use."
        raise Unavailable("SANDBOX_UNAVAILABLE", message, "Use Docker, or empty sandbox.oci_runtime.")
    backend = Bubblewrap(program, policy, cache)
    if not backend.cgroups and not Path("/proc/thread-self/children").exists():  # noqa: ASYNC240
        message = "Memory cannot be limited: there is no cgroup for this user, and /proc lists no children."
        raise Unavailable("SANDBOX_UNAVAILABLE", message, "Use Docker.")
    try:
        yield backend
    finally:
        await asyncio.gather(*(process.close() for process in list(backend.living)))
