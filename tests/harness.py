"""A whole gateway for a test, on a real socket: on a thread of this process, or as `smp` in another."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from gateway import BUNDLED
from gateway.client import Client
from gateway.embed import embedded
from gateway.sandbox.janitor import RUN_LABEL
from gateway.service import Service
from gateway.store import log

EXAMPLE = BUNDLED / "examples" / "slow_startup.perfetto-trace"
KEY = "the-operators-key-in-tests"
SMP = [str(Path(sys.executable).parent / "smp")]
#: A trace that loads at once.
TINY = json.dumps([{"name": "work", "ph": "X", "ts": 0, "dur": 5000, "pid": 1, "tid": 1}]).encode()
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def environment(folder, env=None, policy=""):
    """Settings for a data folder under `folder`. `policy` is TOML."""
    (folder / "test.toml").write_text(policy)
    return {
        "SMARTPERFETTO_BACKEND_DATA_DIR": str(folder / "data"),
        "SMARTPERFETTO_POLICY": str(folder / "test.toml"),
        "SMARTPERFETTO_SANDBOX": "docker",
        "SMARTPERFETTO_API_KEY": KEY,
    } | (env or {})


def smp(*arguments, env, cwd=None, **options):
    """Runs the real command, by default in the data folder's parent."""
    cwd = cwd or Path(env["SMARTPERFETTO_BACKEND_DATA_DIR"]).parent
    return subprocess.run(
        [*SMP, *map(str, arguments)], env=os.environ | env, cwd=cwd, capture_output=True, text=True, **options
    )


@contextmanager
def serving(env, log, port=0):
    """`smp serve` as a process of its own, logging to a file. Gives the process and its URL."""
    command = [*SMP, "serve", f"--port={port}"]
    with log.open("w") as file, subprocess.Popen(command, env=env, stdout=file, stderr=file) as process:
        try:
            found = until(lambda: re.search(r"Serving (\S+)", log.read_text()) or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            yield process, found[1]
        finally:
            process.terminate()


def containers(gateway):
    """The ids of this gateway's containers, as the Docker engine has them."""
    backend = gateway.service.backend
    return {item["Id"] for item in backend.api.containers(all=True, filters={"label": f"{RUN_LABEL}={backend.run}"})}


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@dataclass
class Gateway:
    url: str
    service: Service
    env: dict
    #: Both speak as the operator. `http` does not raise.
    client: Client
    http: httpx2.Client

    def upload(self, source=TINY, name="trace"):
        """Always stores a new trace, from a path or bytes."""
        data = source if isinstance(source, bytes) else source.read_bytes()
        return self.client.request("POST", "/api/traces/upload", files={"file": (name, data)})["trace"]["id"]

    def log(self, session_id, tenant="default"):
        return list(log.read(self.service.store.vault(tenant), session_id))

    def smp(self, *arguments, **options):
        """Runs the real command against this gateway."""
        return smp("--server", self.url, *arguments, env=self.env, **options)


@contextmanager
def running(folder, env=None, policy="", tools=(), warm="nothing"):
    """Starting again on the same folder is a restart. No sandbox starts before it is needed, unless `warm="pools"`."""
    env = environment(folder, env, policy)
    with (
        embedded(os.environ | env, tools=tools, warm=warm, say=print) as gateway,
        httpx2.Client(base_url=gateway.url, headers={"X-API-Key": KEY}, timeout=120, trust_env=False) as http,
    ):
        yield Gateway(gateway.url, gateway.service, env, gateway.client, http)
