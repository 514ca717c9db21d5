"""Live progress, on stderr. A terminal gets one line that changes; a log gets the steps."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, cast

from gateway.cli.show import plain
from gateway.cli.terminal import say

if TYPE_CHECKING:
    from gateway.client import Event, Run


def status(text: str) -> None:
    """Replace the changing line with the end of `text`."""
    if sys.stderr.isatty():
        from rich.cells import cell_len

        room = shutil.get_terminal_size().columns - 1
        text = " ".join(plain(text).split())[-room:]
        while cell_len(text) > room:
            text = text[1:]
        print(f"\r\x1b[K\x1b[2m{text}\x1b[0m", end="", file=sys.stderr, flush=True)


class _Counted:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int) -> bytes:
        data = self._file.read(max(size, 1 << 20))
        status(f"Loading the trace: {self._file.tell() * 100 // self._size}%" if data else "")
        return data


def uploading(file: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], _Counted(file)) if file.seekable() and os.fstat(file.fileno()).st_size else file


@contextmanager
def following(run: "Run") -> Iterator[Callable[["Event"], None]]:
    streamed = ""

    def watch(event: "Event") -> None:
        nonlocal streamed
        data = event.data
        if event.type in ("answer_token", "thought"):
            streamed = streamed[-500:] + data["thought" if event.type == "thought" else "token"]
            return status(streamed)
        streamed = ""
        status("")
        if event.type == "progress":
            say(data["message"])
        elif event.type == "agent_task_dispatched":
            say(f"  {data['toolName'].rpartition('__')[2]} {json.dumps(data['args'], ensure_ascii=False)[:140]}")
        elif event.type == "agent_response" and data.get("isError"):
            say(f"    {' '.join(data['result'].split())[:200]}")

    if run.provider_snapshot_changed:
        say("The provider's key or tuning has changed, so the conversation is rebuilt from the log.")
    try:
        yield watch
    finally:
        status("")
