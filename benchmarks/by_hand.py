"""Measures the peer: the Claude Agent SDK with `perfetto-mcp`, unsandboxed, as one would wire them by hand.

It runs from an environment of its own, with a dummy key, in a network namespace that has only loopback.
"""

import fcntl
import json
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from benchmarks.rig import CLEAN, Samples, cpu_seconds, now, settle, timed, trace_processor
from benchmarks.script import ANSWER, QUERIES, QUESTION
from gateway.sandbox.cache import Cache
from gateway.sandbox.recipe import digest
from tests.scripted_model import MODEL, Call, Say, ScriptedModel

PEER = Path(__file__).parent / "peer"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def measure(trace, repeats):
    """The samples, as JSON."""
    pins = PEER / "requirements.txt"

    def install(folder):
        uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--require-hashes"]
        subprocess.run([*uv, f"--python={sys.executable}", f"--target={folder}", f"--requirements={pins}"], check=True)

    packages = Cache(CLEAN, print).get(f"peer-{digest([pins.read_bytes()])}", install)
    inside = [sys.executable, "-m", "benchmarks.by_hand", trace, packages, trace_processor(), str(repeats)]
    return subprocess.check_output(["unshare", "--net", "--map-root-user", *inside], env=CLEAN)


def _inside(trace, packages, engine, repeats):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    calls = [
        Call("mcp__perfetto__execute_sql_query", {"trace_path": trace, "sql_query": sql}, raw=True) for sql in QUERIES
    ]
    found = Samples()
    with ScriptedModel([*calls, Say(ANSWER)], stateless=True) as model:

        def run(*flags):
            with tempfile.TemporaryDirectory() as home:
                env = {"HOME": home, "TMPDIR": home, "PYTHONPATH": packages, "ENGINE": engine}
                command = [
                    sys.executable,
                    "-S",
                    PEER / "agent.py",
                    model.url,
                    MODEL,
                    f"{QUESTION} The trace is {trace}",
                    *flags,
                ]
                return json.loads(subprocess.check_output(command, env=env, cwd=home, stderr=subprocess.DEVNULL))

        run()
        for _ in range(int(repeats)):
            settle()
            model.requests.clear()
            cpu, launched = cpu_seconds(), now()
            marks, requests = run(), model.requests
            found["command"].append((now() - launched) * 1000)
            found["cpu"].append((cpu_seconds() - cpu) * 1000)
            assert len(requests) == len(calls) + 1 and "binder transaction" in requests[-1].tool_results[-1]
            gaps = [(b.at - a.at) * 1000 for a, b in pairwise(requests)]
            found["upload"].append(gaps[0])  # its first call loads the trace
            found["tool"].append(statistics.median(gaps[1:]))
            found["first"].append((requests[0].at - marks["asked"][0]) * 1000)
            for name in ("report", "unseen"):  # it cannot load ahead, and it writes no report
                found[name].append((marks["answered"][0] - marks["asked"][0]) * 1000)
            found["first_kb"].append(len(requests[0].raw) / 1000)
            found["all_kb"].append(sum(len(request.raw) for request in requests) / 1000)
            asked = run("again")["asked"][1]
            found["follow_up"].append((model.requests[-1].at - asked) * 1000)
        found["sustained"] = found["command"]  # each analysis is a launch
        for _ in range(max(1, int(repeats) // 2)):
            settle()
            with ThreadPoolExecutor(8) as threads:
                found["eight"].append(timed(lambda: list(threads.map(lambda _: run(), range(8))))[0])
    print(json.dumps(found))


if __name__ == "__main__":
    _inside(*sys.argv[1:])
