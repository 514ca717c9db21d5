"""What is built once and kept for this user: downloads and root file systems. Any number of processes may share it."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from gateway.errors import Unavailable

Say = Callable[[str], None]


@dataclass(frozen=True)
class Cache:
    """Where builds are kept, the settings that they read, and who is told of their progress."""

    environ: Mapping[str, str] = field(repr=False)
    say: Say

    @property
    def folder(self) -> Path:
        if chosen := self.environ.get("SMARTPERFETTO_CACHE_DIR"):
            return Path(chosen).expanduser().resolve()
        if os.geteuid() == 0:  # root's sandboxes run as another user, who cannot enter root's home
            return Path("/var/cache/smartperfetto")
        return Path(self.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "smartperfetto"

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        if not self.folder.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o755)
        with (self.folder / f".{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def get(self, name: str, fill: Callable[[Path], None]) -> Path:
        """The folder `name`, which `fill` fills if it is not there. It appears whole or not at all."""
        folder, partial = self.folder / name, self.folder / f".{name}.partial"
        if folder.exists():
            return folder
        with self.locked(name):
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                partial.chmod(0o755)
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
        return folder

    async def in_background(self, build: Callable[["Cache"], object]) -> None:
        """Run a build in a thread that the process does not wait for at exit, so that Ctrl-C is prompt."""
        loop, outcome = asyncio.get_running_loop(), Future[object]()
        outcome.set_running_or_notify_cancel()

        def say_on_loop(line: str) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self.say, line)

        def work() -> None:
            try:
                outcome.set_result(build(replace(self, say=say_on_loop)))
            except OSError as error:
                hint = f"Check the space and permissions in {self.folder}, or set SMARTPERFETTO_CACHE_DIR."
                outcome.set_exception(Unavailable("IMAGE_BUILD_FAILED", f"Building an image failed: {error}", hint))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        await asyncio.wrap_future(outcome)


def run(*command: str | Path, doing: str, hint: str) -> str:
    """Run one step of a build, and return what it printed."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Unavailable("IMAGE_BUILD_FAILED", f"{doing} needs {command[0]}, which is not installed.", hint) from None
    if done.returncode:
        raise Unavailable("IMAGE_BUILD_FAILED", f"{doing} failed: {done.stderr.strip()[-600:]}", hint)
    return done.stdout
