"""Every skill, route and command on generated traces of several sizes, beside the bare trace processor."""

import argparse
import asyncio
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from benchmarks.rig import CLEAN, Bare, Samples, chunks, figure, hardware, now, percentile, served, settle, table, timed
from gateway.analysis.evidence import Scope
from gateway.analysis.library import load_library
from gateway.analysis.skill import run_skill
from gateway.analysis.survey import survey
from gateway.client import AGENT
from gateway.policy import load_policy
from gateway.sessions import records
from gateway.settings import load_settings
from gateway.store.store import Store
from gateway.synthetic import write_large
from gateway.traces.engine import Engine
from tests.harness import EXAMPLE, KEY, SMP
from tests.scripted_model import Hold, Say, ScriptedModel

ROOMY = "sandbox.trace_memory_mb = 16384\nsandbox.engine.memory_mb = 16384\n"
SESSIONS, STREAMS = 100_000, 200


def peak_mb(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


async def bare(path, library):
    began = now()
    async with Engine(Bare()) as engine:
        await engine.load(chunks(path))
        times = {"parse": now() - began}
        began = now()
        await survey(library, lambda id, params: run_skill(library.skills[id], params, engine.query), "", Scope())
        times["every scene"] = now() - began
        for skill in library.skills.values():
            began = now()
            assert not (await run_skill(skill, {}, engine.query)).error
            times[skill.id] = now() - began
    return {name: seconds * 1000 for name, seconds in times.items()}


def sizes(megabytes, seed):
    """The row for every scene pays for the library's modules. Each skill then runs again, uncached."""
    library, columns = load_library(), {}
    for size in megabytes:
        with tempfile.TemporaryDirectory() as folder, served(policy=ROOMY) as (client, _, process):
            path, floor, ours = Path(folder) / "trace", Samples(), Samples()
            write_large(path, size, seed)
            for _ in range(3 if size <= 200 else 1):
                settle()
                for name, ms in asyncio.run(bare(path, library)).items():
                    floor[name].append(ms)
                ms, trace = timed(client.upload, path, reuse=False)
                ours["parse"].append(ms)
                ours["every scene"].append(timed(client.request, "GET", f"/api/traces/{trace}/findings")[0])
                for skill in library.skills:
                    body = {"traceId": trace, "outputLanguage": "zh-CN"}  # not what the upload has cached
                    ms, reply = timed(client.request, "POST", f"/api/skills/execute/{skill}", json=body)
                    assert reply["success"], reply["error"]
                    ours[skill].append(ms)
                client.request("DELETE", f"/api/traces/{trace}")
            cells = {
                n: f"{figure(ours.median(n))} / {figure(floor.median(n))} = {ours.median(n) / floor.median(n):.2f}"
                for n in ours
            }
            columns[f"{size} MB"] = cells | {"gateway's peak memory, MB": figure(peak_mb(process))}
    names = next(iter(columns.values()))
    table(["Gateway / bare engine, ms", *columns], [[name, *(c[name] for c in columns.values())] for name in names])


def fill(env):
    """Sessions as the gateway stores them, without running them."""
    store = Store(load_settings(env), load_policy())
    vault = store.vault("default")
    for _ in range(SESSIONS // 1000):
        with vault.writing():
            for _ in range(1000):
                session = records.Session(trace_id="0" * 16, trace_name="trace", query="Why is this slow?")
                run = records.begin_run(vault, session, {"query": session.query, "requestId": ""})
                records.move_run(vault, run, "cancelled", "analysis_cancelled", {"reason": ""})
    store.engine.dispose()


def routes():
    """Each GET route in the OpenAPI document that needs no other id than a trace's, a session's or a run's."""
    with served() as (client, env, _):
        fill(env)
        trace = client.upload(EXAMPLE)
        run = client.analyze(trace, "Why was startup slow?")
        client.result(run)
        ids = {"trace_id": trace, "session_id": run.session_id, "skill_id": "startup"}
        ids |= dict.fromkeys(("run_id", "report_id", "turn_id", "analysis_id"), run.run_id)
        paths = [path for path, verbs in client.request("GET", "/openapi.json")["paths"].items() if "get" in verbs]
        paths = [path for path in paths if set(re.findall(r"{(\w+)}", path)) <= set(ids) and path != "/mcp"]

        def get(path):
            with client.stream("GET", path.format(**ids)) as reply:
                reply.read()

        found = Samples()
        settle()
        for path in [*paths, f"{AGENT}/sessions?offset={SESSIONS - 50}"]:
            found[f"GET {path}"] = [timed(get, path)[0] for _ in range(21)][1:]
        found["A whole analysis, no model"] = [
            timed(lambda: client.result(client.analyze(trace, "Why?")))[0] for _ in range(20)
        ]
        table(
            [f"With {SESSIONS:,} sessions", "ms"],
            [[n, found.cell(n)] for n in sorted(found, key=found.median, reverse=True)],
        )

        report = Path(env["SMARTPERFETTO_BACKEND_DATA_DIR"]).parent / "report.html"
        commands = [["--help"], ["list"], ["show", run.session_id], ["report", run.session_id, "--out", report]]
        commands += [
            ["trajectory", run.session_id],
            ["query", EXAMPLE, "--sql=SELECT 1"],
            ["skill", EXAMPLE, "startup"],
        ]
        commands += [["timeline", EXAMPLE], ["verify", report, EXAMPLE], ["run", EXAMPLE, "--format=json"], ["usage"]]
        commands += [["provider", "list"], ["key", "list"], ["log", "verify", run.session_id]]
        rows = []
        for command in commands:
            for where in ([], ["--server", client.url]):
                options = {"env": env, "check": True, "capture_output": True}
                found[bool(where)] = [timed(subprocess.run, [*SMP, *where, *command], **options)[0] for _ in range(5)]
            rows.append([f"smp {command[0]}", found.cell(False), found.cell(True)])
        table(["Command", "local, ms", "--server, ms"], rows)


def load(seed):
    hold = Hold(Say("word " * 300), after=1)
    with ScriptedModel([hold]) as model, served(model.env("pi-agent-core"), ROOMY) as (client, _, process):
        run = client.analyze(client.upload(EXAMPLE), "Why was startup slow?", mode="fast")
        assert hold.reached.wait(600)
        opened, rows = [], []

        async def follow(http):
            async with http.stream("GET", f"{AGENT}/runs/{run.run_id}/stream") as reply:
                opened.append(reply)
                if len(opened) == STREAMS:
                    await asyncio.sleep(1)
                    rows.append(
                        [f"/health with {STREAMS} streams open, p99 ms", await asyncio.to_thread(health, client.url, 3)]
                    )
                    opened.append(now())
                    hold.release()
                return (await reply.aread()).count(b"event: analysis_completed")

        async def follow_all():
            limits = httpx2.Limits(max_connections=None)
            async with httpx2.AsyncClient(
                base_url=client.url, headers={"X-API-Key": KEY}, limits=limits, timeout=120
            ) as http:
                return await asyncio.gather(*(follow(http) for _ in range(STREAMS)))

        assert set(asyncio.run(follow_all())) == {1}
        rows.append([f"300 tokens to all {STREAMS} streams, ms", figure((now() - opened[-1]) * 1000)])

        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
            write_large(path := Path(folder) / "trace", 200, seed)
            command = [*SMP, "--server", client.url, "run", path, "--provider=none", "--format=json"]
            env = CLEAN | {"SMARTPERFETTO_API_KEY": KEY}
            busy = [
                threads.submit(subprocess.run, command, env=env, check=True, capture_output=True)
                for _ in range(os.cpu_count() + 1)
            ]
            time.sleep(1)
            rows.append(["/health while 200 MB traces load on every core, p99 ms", health(client.url, 8)])
            assert not any(job.done() for job in busy)
            for job in busy:
                job.result()
        table(["Under load", ""], [*rows, ["The gateway's peak memory, MB", figure(peak_mb(process))]])


def health(url, seconds):
    times, until = [], now() + seconds
    with httpx2.Client(trust_env=False) as http:
        while now() < until:
            times.append(timed(lambda: http.get(f"{url}/health").raise_for_status())[0])
            time.sleep(0.01)
    return figure(percentile(times, 99))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sizes", "routes", "load"])
    parser.add_argument("--megabytes", default="20,200,1000")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    arguments = parser.parse_args()
    print(f"{hardware()}, Docker, seed {arguments.seed}. Median (p95).")
    if "sizes" in arguments.parts:
        sizes(map(int, arguments.megabytes.split(",")), arguments.seed)
    if "routes" in arguments.parts:
        routes()
    if "load" in arguments.parts:
        load(arguments.seed)


if __name__ == "__main__":
    main()
