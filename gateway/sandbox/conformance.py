"""Show from inside a real sandbox that each control holds, against canaries set up here.

Each attempt is also made outside a sandbox, where it should work: otherwise its failure inside shows nothing.
"""

import asyncio
import json
import math
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.errors import Unavailable
from gateway.policy import Policy, Resources
from gateway.sandbox.base import TIME_IS_UP, Backend, Kind, Sandbox
from gateway.sandbox.recipe import SOURCES, resources

if TYPE_CHECKING:
    from gateway.sandbox.cluster import Exec

#: Small, so that the probe reaches each limit quickly. Only these numbers differ from a real sandbox's.
SMALL = Resources(memory_mb=192, processes=128, scratch_mb=4, cpus=1, lifetime_s=120, warm=0)
BRIEF = SMALL.model_copy(update={"lifetime_s": 2})
ANSWER_S = 60

Attempt = tuple[str | float, ...]


@dataclass(frozen=True)
class Check:
    name: str
    held: bool
    #: Whether the same attempt worked outside. It may not, as when the gateway is itself not root.
    works_outside: bool


async def check(backend: Backend, policy: Policy, kind: Kind = "engine") -> list[Check]:
    """Probes `kind`'s own image, started by the code that starts every sandbox."""
    await backend.build(kind)
    limits = resources(policy, kind, SMALL)
    marker = f"SMARTPERFETTO_CANARY_{secrets.token_hex(8)}"
    with _canaries(marker) as (port, path):
        attempts: dict[str, Attempt] = {
            "not root": ("be_root",),
            "read-only root": ("write_outside_scratch",),
            "no capabilities": ("have_capabilities",),
            "no new privileges": ("gain_privileges",),
            "seccomp filter": ("make_filtered_call",),
            "no host network": ("connect", "127.0.0.1", port, 2),
            "no route out": ("have_route",),
            "no host files": ("read_file", path),
            "no host environment": ("read_variable", marker),
            "no host processes": ("see_process", marker),
            "no shell or package manager": ("find_shell",),
            "scratch limit": ("fill_scratch", limits.scratch_mb + 1),
            "process limit": ("start_processes", limits.processes + 1),
            "CPU limit": ("use_cpus", math.ceil(limits.cpus)),
            "memory limit": ("take_memory", limits.memory_mb + 16, 2),  # and hold it while a watchdog looks
        }
        if backend.name == "kubernetes":  # a pod has a route; `start` has shown that it leads nowhere
            del attempts["no route out"]
        overstay: Attempt = ("stay", BRIEF.lifetime_s + 1)
        controls = [await _control(marker, lines) for lines in ([*attempts.values()], [overstay])]
        try:
            held = await asyncio.gather(
                _inside(backend, kind, SMALL, [*attempts.values()]),
                _inside(backend, kind, BRIEF, [overstay]),
                return_exceptions=True,
            )
            outside = b"".join([(await control.communicate(b"\n"))[0] for control in controls]).split()
        finally:
            for control in controls:
                with suppress(ProcessLookupError):
                    control.kill()
                await control.wait()
    inside = []
    for outcome in held:
        if isinstance(outcome, BaseException):
            raise outcome
        inside += outcome
    names = [*attempts, "time limit"]
    return [Check(name, held, worked == b"true") for name, held, worked in zip(names, inside, outside, strict=True)]


async def works(sandbox: "Sandbox | Exec", *attempt: str | float) -> bool | None:
    """Have a probe make one attempt. None: the sandbox ended instead of answering."""
    try:
        async with asyncio.timeout(ANSWER_S):
            await sandbox.send(_line(attempt))
            return {b"true\n": True, b"false\n": False}.get(await sandbox.reader.readline())
    except ConnectionError:
        return None
    except TimeoutError:
        raise Unavailable("SANDBOX_UNAVAILABLE", f"The probe {attempt[0]} gave no answer.", "Try again.") from None


async def _inside(backend: Backend, kind: Kind, limits: Resources, attempts: list[Attempt]) -> list[bool]:
    """Whether each control held. An attempt that ends the sandbox must end it for the right reason."""
    held: list[bool] = []
    while len(held) < len(attempts):
        sandbox = await backend.start(kind, probe=limits)
        try:
            for attempt in attempts[len(held) :]:
                if (worked := await works(sandbox, *attempt)) is None:
                    fate = await sandbox.fate()
                    expected = {"take_memory": fate.out_of_memory, "stay": fate.exit_code == TIME_IS_UP}
                    held.append(expected.get(str(attempt[0]), False))
                    break
                held.append(not worked)
        finally:
            await sandbox.close()
    return held


async def _control(marker: str, attempts: list[Attempt]) -> asyncio.subprocess.Process:
    """The probe on the host. With `marker` among its arguments, it is also the canary process."""
    probe = [sys.executable, "-I", "-S", str(SOURCES / "inside" / "probe.py"), marker]
    control = await asyncio.create_subprocess_exec(*probe, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert control.stdin
    control.stdin.write(b"".join(map(_line, attempts)))
    return control


@contextmanager
def _canaries(marker: str) -> Iterator[tuple[int, str]]:
    """A variable, a loopback listener, and a file that anyone may read."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.NamedTemporaryFile("w") as file:
        print(marker, file=file, flush=True)
        os.fchmod(file.fileno(), 0o644)
        os.environ[marker] = "1"
        try:
            yield listener.getsockname()[1], file.name
        finally:
            del os.environ[marker]


def _line(attempt: Attempt) -> bytes:
    return json.dumps(attempt).encode() + b"\n"
