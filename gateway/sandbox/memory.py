"""Limit the memory of a process tree: by a cgroup where this user may make one, else by a watchdog.

RLIMIT_AS is no use here, since Node reserves gigabytes that it never touches.
"""

import asyncio
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.sandbox.owner import has_died, owner

CGROUPS = Path("/sys/fs/cgroup")
PREFIX = "smartperfetto-"
WATCH_S = 0.1


class Cgroup:
    def __init__(self, parent: Path, megabytes: int) -> None:
        self._folder = parent / f"{PREFIX}{owner()}-{secrets.token_hex(4)}"
        self._bytes = str(megabytes << 20)
        self._v2 = (parent / "cgroup.controllers").exists()

    def admit(self, pid: int) -> None:
        self._folder.mkdir()
        (self._folder / ("memory.max" if self._v2 else "memory.limit_in_bytes")).write_text(self._bytes)
        swap = self._folder / ("memory.swap.max" if self._v2 else "memory.memsw.limit_in_bytes")
        if swap.exists():
            swap.write_text("0" if self._v2 else self._bytes)
        (self._folder / "cgroup.procs").write_text(str(pid))

    def has_killed(self) -> bool:
        events = self._folder / ("memory.events" if self._v2 else "memory.oom_control")
        return events.exists() and bool(re.search(r"^oom_kill [1-9]", events.read_text(), re.MULTILINE))

    async def remove(self) -> None:
        """Waits for its processes to go, which takes a moment when they hold gigabytes."""
        for _ in range(1000):
            with suppress(OSError):
                self._folder.rmdir()
            if not self._folder.exists():
                return
            await asyncio.sleep(0.01)


def cgroup_parent() -> Path | None:
    """In v1, our own memory cgroup. In v2 a cgroup with processes can have no children, so it is our parent."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path.lstrip("/") for _, controllers, path in lines}
    with suppress(OSError, KeyError):
        parent = CGROUPS / "memory" / paths["memory"] if "memory" in paths else CGROUPS / Path(paths[""]).parent
        if "memory" in paths or "memory" in (parent / "cgroup.subtree_control").read_text().split():
            return parent if os.access(parent, os.W_OK) and os.access(parent / "cgroup.procs", os.W_OK) else None
    return None


def reap_cgroups(parent: Path) -> int:
    count = 0
    for folder in parent.glob(f"{PREFIX}*"):
        if has_died(folder.name.removeprefix(PREFIX).rpartition("-")[0]):
            with suppress(OSError):  # another gateway was quicker
                folder.rmdir()
                count += 1
    return count


async def watch(pid: int, megabytes: int, kill: Callable[[], None]) -> None:
    """Returns only after calling `kill`. Between two looks the tree can pass the limit."""

    def too_large() -> bool:
        # The quick sum counts a page that forks share once for each of them, so the slow one has the last word.
        return all(_kilobytes(pid, size) > megabytes << 10 for size in (_resident, _proportional))

    while not await asyncio.to_thread(too_large):  # noqa: ASYNC110
        await asyncio.sleep(WATCH_S)
    kill()


def _kilobytes(root: int, size: Callable[[Path], int]) -> int:
    total, waiting = 0, [str(root)]
    while waiting:
        process = Path("/proc", waiting.pop())
        with suppress(OSError):  # it has just ended
            total += size(process)
            for thread in (process / "task").iterdir():
                waiting += (thread / "children").read_text().split()
    return total


def _resident(process: Path) -> int:
    return _sum(process / "status", b"RssAnon|RssShmem|VmSwap")


def _proportional(process: Path) -> int:
    try:
        return _sum(process / "smaps_rollup", b"Pss_Anon|Pss_Shmem|SwapPss")
    except OSError:  # a process can make that file unreadable
        return _resident(process)


def _sum(file: Path, fields: bytes) -> int:
    return sum(map(int, re.findall(rb"^(?:%b):\s*(\d+)" % fields, file.read_bytes(), re.MULTILINE)))
