"""An agent sandbox's program: `python3 -m runtimes.relay RUNTIME`.

It carries the SDK's loopback connections over stdin and stdout, byte for byte, and runs the gateway's
jobs through an adapter. gateway/sandbox/pipe.py describes the frames.
"""

import asyncio
import gc
import json
import os
import struct
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from itertools import count

from runtimes.job import Adapter, Job

ADAPTERS = {
    "claude-agent-sdk": "runtimes.claude",
    "openai-agents-sdk": "runtimes.openai_agents",
    "pi-agent-core": "runtimes.pi",
    "opencode": "runtimes.opencode",
    "qoder-agent-sdk": "runtimes.qoder",
}

HEADER = struct.Struct(">BII")
OPEN, DATA, CLOSE, STATE, JOB, DONE = range(1, 7)
# Within the gateway's limits.
FRAME_BYTES = 256 * 1024
STATE_BYTES = 16 * 1024 * 1024
CONNECTIONS = 64


class Relay:
    def __init__(self) -> None:
        # The pipe moves to descriptors that no child inherits, and stray prints go to stderr.
        self.stdin, self.stdout = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.jobs: asyncio.Queue[Job] = asyncio.Queue()
        self.writers: dict[int, asyncio.StreamWriter] = {}
        self.numbers = count(1)
        self.places = asyncio.Semaphore(CONNECTIONS)

    def send(self, kind: int, connection: int = 0, payload: bytes = b"") -> None:
        self.stdout.write(HEADER.pack(kind, connection, len(payload)) + payload)
        self.stdout.flush()

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with self.places:
            number = next(self.numbers)
            self.writers[number] = writer
            self.send(OPEN, number)
            with suppress(ConnectionError):
                while data := await reader.read(FRAME_BYTES):
                    self.send(DATA, number, data)
            self.send(CLOSE, number)
            self.writers.pop(number).close()

    async def listen(self) -> None:
        """Returns when the pipe closes."""
        pipe = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(pipe), self.stdin)
        state = b""
        with suppress(EOFError, ConnectionError):
            while True:
                kind, number, length = HEADER.unpack(await pipe.readexactly(HEADER.size))
                payload = await pipe.readexactly(length)
                if kind == DATA and number in self.writers:
                    self.writers[number].write(payload)
                elif kind == CLOSE and number in self.writers:
                    self.writers[number].close()
                elif kind == STATE:
                    state = payload
                elif kind == JOB:
                    self.jobs.put_nowait(Job(**json.loads(payload), state=state))
                    state = b""

    async def work(self, runtime: str) -> None:
        # asyncio turns Nagle's algorithm off on the sockets that it accepts.
        server = await asyncio.start_server(self.carry, "127.0.0.1", 0, limit=FRAME_BYTES, backlog=1024)
        # Importing an SDK makes many objects and next to no garbage.
        gc.disable()
        adapter: Adapter = import_module(ADAPTERS[runtime]).Adapter(server.sockets[0].getsockname()[1])
        await adapter.warm(await self.jobs.get())
        gc.freeze()
        gc.enable()
        self.send(DONE)
        while True:
            job = await self.jobs.get()
            await adapter.run(job)
            state = await adapter.state() if job.keep_state else b""
            # With no state, a later follow-up is rebuilt from the log.
            for start in range(0, len(state) if len(state) <= STATE_BYTES else 0, FRAME_BYTES):
                self.send(STATE, 0, state[start : start + FRAME_BYTES])
            self.send(DONE)


async def main(runtime: str) -> None:
    relay = Relay()
    tasks = [asyncio.create_task(relay.listen()), asyncio.create_task(relay.work(runtime))]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    if error := done.pop().exception():
        traceback.print_exception(error)
    # No SDK gets to delay the end with its clean-up: the sandbox goes, and its processes with it.
    os._exit(1 if error else 0)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
