"""The same analysis on this gateway, on a do-it-yourself peer and on the bare trace processor, in one run.

A scripted model with no delay makes five SQL calls in turn and then streams 300 tokens, so all the time is overhead.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, pairwise
from pathlib import Path

from benchmarks import by_hand
from benchmarks.rig import (
    CLEAN,
    Bare,
    Samples,
    chunks,
    cpu_seconds,
    figure,
    hardware,
    now,
    served,
    settle,
    table,
    timed,
)
from benchmarks.script import ANSWER, MEASURES, QUERIES, QUESTION
from gateway.analysis.evidence import Scope
from gateway.analysis.library import load_library
from gateway.analysis.skill import run_skill
from gateway.analysis.survey import survey
from gateway.traces.engine import Engine
from tests.harness import ENDLESS, SMP
from tests.scripted_model import Call, Say, ScriptedModel

RUNTIMES = {"claude": "claude-agent-sdk", "openai": "openai-agents-sdk", "pi": "pi-agent-core", "opencode": "opencode"}
STEPS = [*(Call("execute_sql", {"sql": sql}) for sql in QUERIES), Say(ANSWER)]
SUSTAINED = 12


def ours(trace, sandbox, runtime, repeats):
    found = Samples()
    with ScriptedModel(STEPS, stateless=True) as model:
        settings = model.env(runtime) | {"SMARTPERFETTO_SANDBOX": sandbox}
        subprocess.run(
            [*SMP, "images", "build", "engine", runtime], env=CLEAN | settings, check=True, stdout=sys.stderr
        )
        with served(settings) as (client, env, _):
            whole = partial(_whole, client, trace)
            whole()
            for _ in range(repeats):
                _warm(found, client, model, trace)
                for name, options in (("unseen", {}), ("no_model", {"provider_id": "none"})):
                    settle()
                    found[name].append(timed(whole, **options)[0])
            found["eight"] += _eight(whole, repeats)
            settle()
            cpu = cpu_seconds()
            found["sustained"].append(timed(lambda: [whole() for _ in range(SUSTAINED)])[0] / SUSTAINED)
            settle()
            found["cpu"].append((cpu_seconds() - cpu) * 1000 / SUSTAINED)

            model.script, model.requests[:] = [Call("submit_plan", {"steps": ["Look closer."]}), *STEPS], []
            whole(mode="full")
            found["first_kb"].append(len(model.requests[0].raw) / 1000)
            found["all_kb"].append(sum(len(request.raw) for request in model.requests) / 1000)

            model.script = [Call("execute_sql", {"sql": ENDLESS})]
            run = client.analyze(client.upload(trace), QUESTION, mode="fast")
            next(event for event in client.events(run) if event.type == "agent_task_dispatched")
            found["cancel"].append(timed(client.cancel, run)[0])
        model.script = STEPS
        _cold(found, trace, env, repeats)
        with served(settings, "sandbox.engine.warm = 8\nsandbox.agent.warm = 8\n") as (client, _, _):
            found["eight_warm"] += _eight(partial(_whole, client, trace), repeats)
    return found


def _whole(client, trace, **options):
    run = client.analyze(client.upload(trace, reuse=False), QUESTION, **{"mode": "fast"} | options)
    result = client.result(run)
    assert client.report(run) and not result["partial"]


def _eight(whole, repeats):
    with ThreadPoolExecutor(8) as threads:
        for _ in range(max(1, repeats // 2)):
            settle()
            yield timed(lambda: list(threads.map(lambda _: whole(), range(8))))[0]


def _warm(found, client, model, trace):
    settle()
    upload_ms, trace_id = timed(client.upload, trace, reuse=False)
    found["upload"].append(upload_ms)
    settle()
    model.requests.clear()
    began = now()
    run = client.analyze(trace_id, QUESTION, mode="fast")
    client.result(run)
    client.report(run)
    found["report"].append((now() - began) * 1000)
    assert len(model.requests) == len(STEPS) and "sql.5" in model.requests[-1].tool_results[-1]
    found["first"].append((model.requests[0].at - began) * 1000)
    found["tool"].append(statistics.median(b.at - a.at for a, b in pairwise(model.requests)) * 1000)
    settle()
    began = now()
    client.result(client.analyze(trace_id, QUESTION, mode="fast", session_id=run.session_id))
    found["follow_up"].append((model.requests[len(STEPS)].at - began) * 1000)


def _cold(found, trace, env, repeats):
    """One command, with nothing running and a trace that it has not seen."""
    with tempfile.TemporaryDirectory() as folder:
        env = env | {"SMARTPERFETTO_BACKEND_DATA_DIR": folder + "/data", "SMARTPERFETTO_POLICY": "local"}
        subprocess.run([*SMP, "list"], env=env, check=True, capture_output=True)
        copy, packets = Path(folder) / "trace", count(1)
        for _ in range(repeats):
            for name, flags in (("command_no_model", ["--provider=none"]), ("command", ["--mode=fast"])):
                copy.write_bytes(trace.read_bytes() + b"\n\x02\x50\x01" * next(packets))  # packets with no event
                settle()
                command = [*SMP, "run", copy, QUESTION, *flags]
                found[name].append(
                    timed(subprocess.run, command, env=env, cwd=folder, check=True, capture_output=True)[0]
                )


async def bare(trace, repeats):
    found, library = Samples(), load_library()
    for _ in range(repeats):
        began = now()
        async with Engine(Bare()) as engine:
            await engine.load(chunks(trace))
            found["upload"].append((now() - began) * 1000)
            await survey(
                library, lambda id, params: run_skill(library.skills[id], params, engine.query), QUESTION, Scope()
            )
            found["no_model"].append((now() - began) * 1000)
            began = now()
            for sql in QUERIES:
                await engine.query(sql)
            found["tool"].append((now() - began) * 1000 / len(QUERIES))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="a Perfetto protobuf trace of an app's startup")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--sandboxes", default="docker,bubblewrap")
    parser.add_argument("--runtimes", default=",".join(RUNTIMES))
    arguments = parser.parse_args()
    trace, repeats = arguments.trace.resolve(), arguments.repeats
    print(f"{trace.name}, {hardware()}. Median (p95) of {repeats}; ms unless said.")
    floor, peer = asyncio.run(bare(trace, repeats)), Samples()
    peer.update(json.loads(by_hand.measure(trace, repeats)))
    for sandbox in arguments.sandboxes.split(","):
        columns = {name: ours(trace, sandbox, RUNTIMES[name], repeats) for name in arguments.runtimes.split(",")}
        first_name, first = next(iter(columns.items()))
        ratios = {name: figure(peer.median(name) / first.median(name)) + "×" for name in list(peer) if peer[name]}
        rows = [
            [label, *(column.cell(name) for column in (floor, peer, *columns.values())), ratios.get(name, "")]
            for name, label in MEASURES.items()
        ]
        table([f"In {sandbox}", "bare engine", "by hand", *columns, f"by hand ÷ {first_name}"], rows)


if __name__ == "__main__":
    main()
