"""A seeded fault run. FAULT_ANALYSES sets its length, and FAULT_SEED its luck.

Two clients upload and analyse while the gateway, sandboxes, the Docker engine and the provider are killed under them.
The gateway is spared in the second half, so that a leak in it would show.
"""

import asyncio
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from gateway.client import AGENT, Client, Run
from gateway.errors import GatewayError
from gateway.policy import load_policy
from gateway.sandbox.backends import open_backend
from gateway.sandbox.recipe import Recipe
from gateway.sessions.projections import TERMINAL
from tests.harness import EXAMPLE, KEY, environment, serving, until
from tests.scripted_model import Call, Cut, Fail, Say, ScriptedModel, Silence

ANALYSES = int(os.environ.get("FAULT_ANALYSES", "16"))
SEED = int(os.environ.get("FAULT_SEED", "1"))
POLICY = "deadlines.response_s = 2\nsandbox.idle_s = 1\nsandbox.agent.warm = 1\nsandbox.engine.warm = 1"
WARM = 2
KINDS = ("engine", "pi-agent-core")


class Engine:
    """A Docker engine of the test's own, since it gets killed."""

    def __init__(self, folder):
        self.folder, self.host = folder, f"unix://{folder}/docker.sock"
        (folder / "containerd.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]')
        places = [f"--{flag}={folder / flag}" for flag in ("root", "state", "address")]
        self.containerd = self.spawn("containerd", f"--config={folder}/containerd.toml", *places)
        until((folder / "address").exists)
        self.start()

    def spawn(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def start(self):
        places = [f"--{flag}={self.folder / flag}" for flag in ("data-root", "exec-root", "pidfile")]
        apart = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--cgroup-parent=faults"]
        (self.folder / "pidfile").unlink(missing_ok=True)
        self.process = self.spawn(
            "dockerd", f"--host={self.host}", f"--containerd={self.folder}/address", *places, *apart
        )
        until(lambda: self.cli("version", check=False) or self.process.poll(), 120)
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]

    def cli(self, *arguments, check=True, **options):
        done = subprocess.run(
            ["docker", f"--host={self.host}", *arguments], capture_output=True, check=check, **options
        )
        return done.stdout.decode().split() if done.returncode == 0 else None

    def containers(self):
        """After a crash Docker can go on listing one that it has removed, which no request finds or removes."""
        return [
            id for id in self.cli("ps", "-aq", "--no-trunc") if (self.folder / "data-root/containers" / id).exists()
        ]

    def crash(self):
        self.process.kill()
        self.process.wait()
        self.start()

    def stop(self):
        for process in (self.process, self.containerd):
            process.terminate()
            process.wait()
        # An engine that is killed while it starts a container leaves that container's shim behind.
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if f"\0{self.folder}/address\0".encode() in command.read_bytes():
                    os.kill(int(command.parent.name), signal.SIGKILL)
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for mount in reversed(mounts):
            if Path(mount).is_relative_to(self.folder):
                subprocess.run(["umount", mount], check=True)


async def build_images():
    async with open_backend(load_policy(), "docker", print) as backend:
        for kind in KINDS:
            await backend.build(kind)


@contextmanager
def own_engine():
    assert os.geteuid() == 0, "this test starts and kills a Docker engine of its own, which takes root"
    folder = Path(tempfile.mkdtemp())  # short, for the sake of its sockets' paths
    engine = Engine(folder)
    try:
        tags = [Recipe.read(os.environ, kind).tag for kind in KINDS]
        with subprocess.Popen(["docker", "save", *tags], stdout=subprocess.PIPE) as images:
            engine.cli("load", stdin=images.stdout)
        yield engine
    finally:
        engine.stop()
        shutil.rmtree(folder)


def footprint(pid):
    """Open files, and resident megabytes."""
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return len(list(Path(f"/proc/{pid}/fd").iterdir())), resident >> 20


@pytest.mark.timeout(300 + 10 * ANALYSES)
def test_nothing_is_lost_or_left(tmp_path):
    dice, seen, outcomes, struck = random.Random(SEED), {}, Counter(), Counter()
    lock, broken = threading.Lock(), []
    asyncio.run(build_images())

    def step(request):
        if broken:
            return broken.pop()
        rows = Call("execute_sql", {"sql": "SELECT name, dur FROM slice LIMIT 5"})
        return rows if len(request.tool_results) < 3 else Say("A long answer. " * 50)

    with own_engine() as engine, ScriptedModel([step], stateless=True) as model, ExitStack() as stack:
        scratch = tmp_path / "tmp"
        scratch.mkdir()
        own = {"DOCKER_HOST": engine.host, "TMPDIR": str(scratch)}
        env = os.environ | environment(tmp_path, model.env("pi-agent-core") | own, POLICY)
        process, url = stack.enter_context(serving(env, tmp_path / "0.log"))
        client = stack.enter_context(Client(url, KEY))

        def strike(fault):
            nonlocal process
            with lock:
                struck[fault] += 1
                if fault == "gateway":
                    process.kill()
                    process.wait()
                    log = tmp_path / f"{struck[fault]}.log"
                    process, _ = stack.enter_context(serving(env, log, url.rpartition(":")[2]))
                elif fault == "docker":
                    engine.crash()
                elif fault == "sandbox":
                    engine.cli("kill", *engine.cli("ps", "-q")[-2:], check=False)
                else:
                    broken.extend([[Cut(), Silence(), Fail(503)][struck[fault] % 3]] * 2)

        def analyse(fault, delay):
            with lock:  # no new analysis is wasted on a gateway that is known to be down
                timer = threading.Timer(delay, strike if fault else print, [fault] if fault else [])
            timer.start()
            try:
                run = client.analyze(client.upload(EXAMPLE, reuse=False), "Why was startup slow?", mode="fast")
                seen[run] = list(client.events(run))
                outcomes[seen[run][-2].data.get("code", seen[run][-2].type)] += 1
            except GatewayError as error:
                outcomes[f"refused: {error.code}"] += 1
            timer.join()

        def phase(faults, count):
            plan = [(faults * count)[n // 2] if n % 2 else None for n in range(count)]
            dice.shuffle(plan)
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(analyse, plan, [dice.uniform(0, 1.5) for _ in plan]))
            broken.clear()
            client.result(client.analyze(client.upload(EXAMPLE, reuse=False), "Why was startup slow?", mode="fast"))
            until(lambda: 0 < len(engine.containers()) <= WARM, 60)
            time.sleep(1)
            return footprint(process.pid)

        phase(["gateway", "docker", "sandbox", "provider"], ANALYSES // 2)
        files, memory = phase(["sandbox", "provider"], ANALYSES // 8)
        later_files, later_memory = phase(["sandbox", "provider", "docker"], ANALYSES - ANALYSES // 2 - ANALYSES // 8)
        print(f"\n{dict(struck)}\n{dict(outcomes)}\nfiles {files} to {later_files}, MB {memory} to {later_memory}")
        assert later_files <= files + 16 and later_memory <= memory + 25  # the database's pool may still be filling

        assert "INTERNAL_ERROR" not in str(outcomes) and outcomes["analysis_completed"]
        for run, events in seen.items():
            assert list(client.events(run)) == events
        for session in client.request("GET", f"{AGENT}/sessions?limit=500")["sessions"]:
            replay = client.events(Run(session["sessionId"], session["runId"]))
            assert sum(event.type in TERMINAL for event in replay) == 1
            assert client.request("GET", f"{AGENT}/{session['sessionId']}/log/verify")["intact"]
        traces = client.request("GET", "/api/traces?limit=500")["traces"]
        assert len(list((tmp_path / "data/blobs").iterdir())) == len(traces)
        process.kill()
        process.wait()
        until(lambda: not engine.containers())
        assert not list(scratch.iterdir())
