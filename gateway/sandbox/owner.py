"""Name the process that owns a sandbox, so that a reaper on the same machine can tell when it has died."""

import os
import socket
from pathlib import Path

_PIDS = Path("/proc/self/ns/pid")


def owner() -> str:
    return f"{_place()}.{os.getpid()}"


def has_died(name: str) -> bool:
    """False for a process that cannot be seen from here."""
    place, _, pid = name.rpartition(".")
    if place != _place() or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


def _place() -> str:
    return f"{socket.gethostname()}.{_PIDS.stat().st_ino if _PIDS.exists() else 0}"
