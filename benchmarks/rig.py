"""What the benchmarks share: a real `smp serve`, the bare trace processor, clocks and tables."""

import asyncio
import os
import platform
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from gateway.client import Client
from gateway.sandbox.cache import Cache
from gateway.sandbox.downloads import architecture, fetch
from gateway.sandbox.recipe import Recipe
from tests.harness import KEY, environment, serving

now = time.perf_counter
#: The machine's environment, without its own model or gateway settings.
CLEAN = {
    k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_", "SMARTPERFETTO_"))
}


def hardware():
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores ({cpu[1] if cpu else platform.machine()}), Python {platform.python_version()}"


def cpu_seconds():
    """Of the whole machine, so that containers, the Docker engine and the pool's refill all count."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def settle(most_s=60):
    """Wait until the machine is idle, which means that the pools are warm."""
    deadline = now() + most_s
    while now() < deadline:
        before = cpu_seconds()
        time.sleep(0.3)
        if cpu_seconds() - before < 0.045:
            return


def timed(work, *arguments, **options):
    """Milliseconds, and the result."""
    began = now()
    result = work(*arguments, **options)
    return (now() - began) * 1000, result


@contextmanager
def served(env=None, policy=""):
    """Gives a client, the settings and the process."""
    with tempfile.TemporaryDirectory() as folder:
        env = CLEAN | environment(Path(folder), env, "limits.requests_per_minute = 1000000\n" + policy)
        with serving(env, Path(folder) / "log") as (process, url), Client(url, KEY) as client:
            yield client, env, process


def trace_processor():
    """The very binary that the engine image holds."""
    recipe = Recipe.read(CLEAN, "engine")
    return fetch(recipe, architecture(platform.machine()), "3.11", Cache(CLEAN, print)) / "trace_processor_shell"


class Bare:
    """A backend with no sandbox, as the floor to compare with. It only ever gets the benchmark's own traces."""

    async def start(self, kind):
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.process = await asyncio.create_subprocess_exec(
            trace_processor(), "--stdiod", stdin=pipe, stdout=pipe, stderr=quiet
        )
        self.reader = self.process.stdout
        return self

    async def send(self, data):
        self.process.stdin.write(data)
        await self.process.stdin.drain()

    async def close(self):
        self.process.kill()
        await self.process.wait()


async def chunks(path):
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


class Samples(defaultdict):
    def __init__(self):
        super().__init__(list)

    def median(self, name):
        return statistics.median(self[name])

    def cell(self, name):
        """The median, and the 95th percentile in brackets."""
        if not self.get(name):
            return ""
        median = figure(self.median(name))
        high = figure(percentile(self[name], 95))
        return median if median == high else f"{median} ({high})"


def percentile(values, rank):
    return sorted(values)[-(-len(values) * rank // 100) - 1]


def figure(value):
    return f"{value:,.0f}" if value >= 20 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def table(heading, rows):
    print(
        "",
        *(f"| {' | '.join(map(str, row))} |" for row in [heading, ["---"] * len(heading), *rows]),
        sep="\n",
        flush=True,
    )
