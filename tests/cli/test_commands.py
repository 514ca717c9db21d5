"""The real `smp`, as a person or a script runs it."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import docker
import httpx2
import pytest

from gateway.sandbox.docker import OWNER_LABEL
from gateway.service import TIDY_S
from gateway.store.schema import records
from tests.harness import ENDLESS, EXAMPLE, SMP, TINY, environment, running, serving, smp, until
from tests.scripted_model import Call, Hold, Say, ScriptedModel


@pytest.fixture
def env(tmp_path):
    return environment(tmp_path)


def owned_by(process):
    api = docker.from_env().api
    try:
        found = api.containers(all=True, filters={"label": OWNER_LABEL})
    finally:
        api.close()
    return [item for item in found if item["Labels"][OWNER_LABEL].endswith(f".{process.pid}")]


def test_a_real_warm_start_is_explained_without_a_model(env, real_trace):
    done = smp(
        "run", real_trace("api32_startup_warm.perfetto-trace"), "Why was startup slow?", "--format", "json", env=env
    )
    result = json.loads(done.stdout)
    first = result["findings"][0]
    assert re.search(r"sleep in `performResume.* 100\.2 ms of the 156\.5 ms warm start", first["title"])
    assert result["modelUsed"] is False and "without a model" in result["conclusion"]
    assert "ANTHROPIC_API_KEY" in done.stderr


def test_the_example_prints_findings_and_a_report_that_stays_in_the_history(env):
    done = smp("example", env=env)
    report = Path(re.search(r"Report: (.*)", done.stdout)[1])
    assert "sandbox docker" in done.stdout and "cold start" in report.read_text()
    (session,) = json.loads(smp("list", "--format", "json", env=env).stdout)
    assert done.stdout.startswith(smp("show", session["sessionId"], env=env).stdout)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["run", "missing.trace"], "FILE_UNREADABLE"),
        (["run", "."], "FILE_UNREADABLE"),
        (["run", "empty"], "TRACE_EMPTY"),
        (["run", "junk"], "TRACE_FORMAT_UNKNOWN"),
        (["run", "tiny", "--range", "soon"], "INVALID_SELECTION"),
        (["query", "tiny", "--sql", "SELECT nope FROM slice"], "SQL_ERROR"),
        (["skill", "tiny", "general", "--params", "{"], "INVALID_SKILL_PARAMS"),
        (["query", "tiny", "--sql", "SELECT '\udcff'"], "INVALID_TEXT"),
        (["show", "../../health"], "NOT_FOUND"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_the_next_step(gateway, tmp_path, arguments, code):
    for name, content in (("empty", b""), ("junk", b"\x07not a trace\xff" * 99), ("tiny", TINY)):
        (tmp_path / name).write_bytes(content)
    done = gateway.smp(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{code}): " in done.stderr and done.stderr.count("\n") >= 2 and "Traceback" not in done.stderr


def test_commands_against_a_server(gateway, tmp_path):
    hostile = tmp_path / "hostile\udcff.json"
    hostile.write_bytes(TINY.replace(b"work", b"\\u001b]0;owned\\u0007[bold]x"))
    shown = gateway.smp("query", hostile, "--sql", "SELECT name, dur FROM slice").stdout
    assert "\x1b" not in shown and "[bold]x" in shown
    rows = gateway.smp("query", hostile, "--sql", "SELECT dur, 1 AS dur FROM slice", "--format", "ndjson").stdout
    assert rows == '{"dur": 5000000, "dur_2": 1}\n'
    batch = gateway.smp("batch", "skill", "startup", EXAMPLE, tmp_path / "missing", "--format", "json")
    assert (batch.returncode, [each["success"] for each in json.loads(batch.stdout)]) == (1, [True, False])
    assert "cold_start" in gateway.smp("timeline", EXAMPLE).stdout
    assert gateway.smp("run", hostile, "--fail-on", "low", "--format", "json").returncode == 0
    assert "NOT_MEASURED" in gateway.smp("run", hostile, "Why was startup slow?", "--fail-on", "low").stderr
    gated = gateway.smp("analyze", EXAMPLE, "--query", "Why slow?", "--fail-on", "high", "--format", "json")
    assert gated.returncode == 1 and "THRESHOLD_REACHED" in gated.stderr
    session = json.loads(gated.stdout)["sessionId"]
    assert gateway.smp("repl", session, input="为什么启动慢？\n\n").returncode == 0
    events = gateway.smp("ask", session, "And the frames?", "--format", "ndjson").stdout.splitlines()
    assert json.loads(events[-1])["type"] == "analysis_completed"
    assert gateway.client.status(session)["turnCount"] == 3
    assert Path(gateway.smp("report", session).stdout.strip()).read_text().startswith("<!")
    assert gateway.smp("rm", session).returncode == 0 and gateway.smp("show", session).returncode == 2


@pytest.mark.parametrize("runtime", ["claude-agent-sdk", "openai-agents-sdk"])
def test_one_command_runs_a_real_sdk_and_ctrl_c_leaves_nothing(tmp_path, real_trace, runtime):
    sleep = Call("execute_sql", {"sql": "SELECT name, dur FROM slice WHERE name = 'sleep'"})
    with ScriptedModel(
        [sleep, Say("It slept."), hold := Hold([Say("Let me see."), Call("execute_sql", {"sql": ENDLESS})])]
    ) as model:
        env = environment(tmp_path, model.env(runtime))
        done = smp(
            "run", real_trace("api32_startup_warm.perfetto-trace"), "Why was startup slow?", "--format=json", env=env
        )
        result = json.loads(done.stdout)
        assert (result["answer"], result["manifest"]["runtime"]) == ("It slept.", runtime)
        assert '"sleep",100170614' in model.requests[-1].tool_results[0] and "execute_sql" in done.stderr
        hold.release()
        # A shell starts its background jobs, and so perhaps this suite, with Ctrl-C ignored.
        command = ["env", "--default-signal=INT", *SMP, "ask", result["sessionId"], "Why was startup slow, again?"]
        with subprocess.Popen(
            command, env=os.environ | env, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            next(line for line in process.stderr if "RECURSIVE" in line)
            assert owned_by(process)
            os.killpg(process.pid, signal.SIGINT)
            said = process.stderr.read()
    assert process.returncode == 1 and "Cancelled by Ctrl-C" in said and "Traceback" not in said
    assert not owned_by(process)


def test_the_first_start_shows_a_key_once(tmp_path, env):
    env = os.environ | env | {"SMARTPERFETTO_API_KEY": ""}
    with serving(env, tmp_path / "first") as (_, url):
        assert url.startswith("http://127.0.0.1:")
        key = re.search(r"this once: (\S+)", (tmp_path / "first").read_text())[1]
    with serving(env, tmp_path / "second") as (_, url):
        assert httpx2.get(f"{url}/api/traces", headers={"X-API-Key": key}, trust_env=False).status_code == 200
        until(lambda: '"route": "/api/traces"' in (tmp_path / "second").read_text())
    assert "this once" not in (tmp_path / "second").read_text()


def test_only_a_server_applies_retention(tmp_path):
    with running(tmp_path) as gateway:
        gateway.upload()
        with gateway.service.store.engine.begin() as db:
            db.execute(records.update().values(at=0))
    with running(tmp_path, policy="limits.retention_days = 1", warm="pools") as gateway:
        time.sleep(2 * TIDY_S)
        assert gateway.client.request("GET", "/api/traces")["traces"]
        with serving(os.environ | gateway.env, tmp_path / "log"):
            until(lambda: not gateway.client.request("GET", "/api/traces")["traces"])


def test_without_a_sandbox_history_opens_and_nothing_runs(tmp_path, env):
    env |= {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    assert smp("list", env=env).returncode == 0
    done = smp("run", EXAMPLE, env=env)
    assert done.returncode == 1 and "SANDBOX_UNAVAILABLE" in done.stderr
