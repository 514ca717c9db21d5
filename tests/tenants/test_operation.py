"""A real `smp serve`, with its own temporary folder and log, in which one tenant has done a day's work."""

import base64
import json
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx2
import pytest

from gateway.client import AGENT, Client, Run
from tests.harness import KEY, SMP, Gateway, environment, running, smp, until
from tests.scripted_model import Call, Fail, Say, ScriptedModel
from tests.tenants.teams import Team, only_loopback

IN_TRACE, IN_QUESTION, IN_ANSWER = "canary_in_the_trace", "canary_in_the_question", "canary_in_the_answer"
TENANTS_KEY, OPERATORS_KEY = "sk-canary-of-the-tenant", "sk-canary-of-the-operator"
TRACE = json.dumps(
    [{"name": IN_TRACE, "ph": "X", "ts": n * 10, "dur": 5, "pid": 1, "tid": 1} for n in range(40_000)]
).encode()


@dataclass
class Day:
    folder: Path
    pid: int
    team: Team
    model: ScriptedModel
    trace: str = ""
    runs: tuple[Run, ...] = ()
    found_during_upload: list | None = None

    def found(self):
        """Each canary in a file, plain or in Base64. Files that are open but have no name count too."""
        secrets = [IN_TRACE, IN_QUESTION, IN_ANSWER, TENANTS_KEY, OPERATORS_KEY, KEY, *self.team.keys.values()]
        forms = [
            form for s in secrets for form in (s.encode(), *(base64.b64encode(s[n:].encode())[:-4] for n in range(3)))
        ]
        found = []
        for path in [*self.folder.rglob("*"), *Path(f"/proc/{self.pid}/fd").iterdir()]:
            with suppress(FileNotFoundError):
                data = path.read_bytes() if path.is_file() else b""
                found += [(path, form) for form in forms if form in data]
        return found


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    (folder / "tmp").mkdir()
    with ScriptedModel() as model, (folder / "output").open("w") as output:
        operators = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), OPERATORS_KEY)
        cold = "[sandbox.engine]\nwarm = 0\n[sandbox.agent]\nwarm = 0\n"
        env = environment(folder, operators | {"TMPDIR": str(folder / "tmp")}, only_loopback(model) + cold)
        command = [*SMP, "serve", "--port", "0"]
        with subprocess.Popen(command, env=os.environ | env, cwd=folder, stdout=output, stderr=output) as server:
            try:
                url = until(lambda: re.search(r"Serving (\S+)", (folder / "output").read_text()), 120)[1]
                with (
                    Client(url, KEY, trust_env=False) as client,
                    httpx2.Client(base_url=url, timeout=120, trust_env=False) as http,
                ):
                    day = Day(folder, server.pid, Team.make(Gateway(url, None, env, client, http)), model)
                    work(day)
                    yield day
            finally:
                server.terminate()


def work(day):
    team, model = day.team, day.model

    def paused_midway():
        yield (
            f'--b\r\nContent-Disposition: form-data; name="file"; filename="{IN_TRACE}"\r\n\r\n'.encode()
            + TRACE[:-1000]
        )
        until(lambda: any(path.stat().st_size >= 1 << 20 for path in (day.folder / "data/blobs").iterdir()), 120)
        day.found_during_upload = day.found()
        yield TRACE[-1000:] + b"\r\n--b--\r\n"

    headers = {"X-API-Key": team.keys["analyst"], "Content-Type": "multipart/form-data; boundary=b"}
    day.trace = team.gateway.http.post("/api/traces/upload", content=paused_midway(), headers=headers).json()["trace"][
        "id"
    ]
    provider = team.add_provider(model, TENANTS_KEY)
    model.script = [Fail(401, f"{TENANTS_KEY} is wrong")]
    team.ok("POST", f"/api/v1/providers/{provider}/test")
    model.script = [Call("execute_sql", {"sql": "SELECT name FROM slice LIMIT 1"}), Say(f"See {IN_ANSWER}.")]
    asked = team.analyze(day.trace, f"What is {IN_QUESTION}?", providerId=provider, options={"analysisMode": "fast"})
    day.runs = asked, team.analyze(day.trace, IN_QUESTION, providerId="none")
    # Failures are where text most often reaches a log.
    team.send("POST", f"/api/traces/{day.trace}/query", json={"sql": f"SELECT {IN_QUESTION}"})
    team.send("POST", f"{AGENT}/analyze", json={"query": [IN_QUESTION]})
    team.send("POST", "/api/traces/upload", files={"file": IN_TRACE.encode()})
    team.send("GET", f"/api/traces/{IN_QUESTION}/file?key={TENANTS_KEY}")


def test_canaries_reach_no_file_and_no_log_line(day):
    sent = b"".join(request.raw for request in day.model.requests)
    assert IN_TRACE.encode() in sent and IN_QUESTION.encode() in sent
    assert '"route": "/api/traces/upload"' in (day.folder / "output").read_text()
    assert (day.found_during_upload, day.found()) == ([], [])
    (planted := day.folder / "tmp/planted").write_bytes(base64.b64encode(b"a" + IN_TRACE.encode() + b"b"))
    assert [path for path, _ in day.found()] == [planted]
    planted.unlink()


def test_the_operators_key_never_reaches_a_tenants_url(day):
    team, seen = day.team, day.model.requests
    assert TENANTS_KEY in repr(seen)
    for runtime in "claude-agent-sdk", "openai-agents-sdk":
        keyless = {"agentRuntime": runtime, "baseUrl": day.model.url}
        profile = {"name": runtime, "type": "custom", "models": {"primary": "m"}, "connection": keyless}
        if (made := team.send("POST", "/api/v1/providers", json=profile)).is_success:
            day.model.script = [Say("OK")]
            team.ok("POST", f"/api/v1/providers/{made.json()['provider']['id']}/test")
    assert team.send("POST", "/api/v1/providers/environment/test").is_client_error
    assert OPERATORS_KEY not in repr(seen)


def test_an_exported_log_is_verified_as_a_file(day, tmp_path):
    viewer = replace(day.team.gateway, env=day.team.gateway.env | {"SMARTPERFETTO_API_KEY": day.team.keys["viewer"]})
    exported = viewer.smp("log", "export", day.runs[0].session_id).stdout
    for text, status, said in (exported, 0, "Intact"), (exported.replace(IN_ANSWER, "other"), 1, "was edited"):
        (tmp_path / "log.jsonl").write_text(text, encoding="utf-8-sig", newline="\r\n")
        done = viewer.smp("log", "verify", tmp_path / "log.jsonl")
        assert (done.returncode, said in done.stdout) == (status, True), done.stderr


def test_the_operator_gets_back_in_from_the_gateways_machine(day):
    gateway = day.team.gateway
    key = smp("key", "create", "rescue", "--role", "operator", env=gateway.env | {"SMARTPERFETTO_API_KEY": ""}).stdout
    assert day.team.id in gateway.http.get("/api/tenants", headers={"X-API-Key": key.strip()}).text


def test_a_backup_restored_to_an_empty_folder_opens_everything(day, tmp_path):
    team, env = day.team, day.team.gateway.env
    paths = ["/api/traces", f"/api/traces/{day.trace}/file", f"{AGENT}/sessions", "/api/v1/providers"]
    for run in day.runs:
        paths += [
            f"/api/reports/{run.run_id}",
            *(f"{AGENT}/{run.session_id}/{x}" for x in ("turns", "log", "log/verify")),
        ]

    def everything(team):
        return [team.send("GET", path, "viewer").raise_for_status().content for path in paths]

    before = everything(team)
    assert smp("backup", tmp_path / "backup", env=env).returncode == 0
    assert smp("master-key", "rotate", env=env).returncode == 0
    assert everything(team) == before and TRACE in before

    empty, old_key = environment(tmp_path), day.folder / "data/master.key.retired"
    with (tmp_path / "backup").open("rb") as backup:
        assert smp("restore", "-", "--master-key", old_key, env=empty, stdin=backup).returncode == 0
    with running(tmp_path, policy=only_loopback(day.model)) as gateway:
        restored = replace(team, gateway=gateway)
        assert everything(restored) == before
        counted = restored.ok("POST", f"/api/traces/{day.trace}/query", json={"sql": "SELECT count(*) FROM slice"})
        assert "[[40000]]" in json.dumps(counted)
