"""What an earlier version stored still opens, whole. Run as a module, this writes a new format's folder."""

import io
import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

from gateway.client import AGENT, Client
from gateway.sessions.past import recall
from gateway.sessions.records import find_run
from gateway.store.database import FORMAT
from gateway.tenants import keys
from tests.harness import TINY, running
from tests.scripted_model import Call, Say, ScriptedModel

HERE = Path(__file__).parent
TENANT = "team"
POLICY = 'providers.local_origins = ["http://127.0.0.1:*"]'


def fetch(client, path):
    with client.stream("GET", path) as reply:
        reply.read()
        return reply.json() if reply.headers["content-type"] == "application/json" else reply.text


def holds(now, then):
    """A later version may add fields and entries."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) >= len(then) and all(map(holds, now, then))
    return now == then


def test_the_current_format_has_its_folder():
    assert (HERE / f"format-{FORMAT}").is_dir()


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda folder: folder.name)
def test_it_opens_and_goes_on(tmp_path, folder):
    shutil.copytree(folder / "data", tmp_path / "data")
    then = json.loads((folder / "expected.json").read_text())
    with running(tmp_path, policy=POLICY) as gateway, Client(gateway.url, then["key"]) as client:
        for path, reply in then["replies"].items():
            assert holds(fetch(client, path), reply), path
        resumed = client.request("POST", f"{AGENT}/resume", json={"sessionId": then["pinned"]})
        assert resumed["providerSnapshotChanged"] is False
        vault = gateway.service.store.vault(TENANT)
        past = recall(vault, find_run(vault, then["follow_up"]))
        assert past.snapshot.opaque_state and past.evidence["sql.1"].data.rows == [["work"]]

        again = client.follow_up(then["private"], "And now?", options={"codebaseIds": [then["source"]]})
        assert client.result(again)["findings"][0]["locations"][0]["path"] == "App.java"
        versus = {"current": [again.run_id], "baseline": "main"}
        assert client.request("POST", "/api/comparisons", json=versus)["comparison"]["changes"]


def write():
    script = [Call("execute_sql", {"sql": "SELECT name FROM slice"}), Say("It is `work`."), Say("Nothing else.")]
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(script) as model:
        with running(Path(scratch), policy=POLICY) as gateway:
            gateway.service.store.create_tenant(TENANT)
            caller = gateway.service.tenants.caller(TENANT)
            key = keys.create(caller, "fixture", "admin")[1]
            connection = {"baseUrl": model.url, "apiKey": model.key, "agentRuntime": "claude-agent-sdk"}
            profile = {"name": "Scripted", "type": "custom", "models": {"primary": "m"}, "connection": connection}
            with Client(gateway.url, key) as client:
                provider = client.request("POST", "/api/v1/providers", json=profile)["provider"]
                expected = _use(client, provider["id"]) | {"key": key}
        folder = HERE / f"format-{FORMAT}"
        shutil.copytree(Path(scratch) / "data", folder / "data", ignore=shutil.ignore_patterns("*.lock", "replicas"))
        (folder / "expected.json").write_text(json.dumps(expected))


def _use(client, provider):
    def upload(content):
        return client.request("POST", "/api/traces/upload", files={"file": ("trace.json", content)})["trace"]["id"]

    client.request("PUT", "/api/policy", json={"policy": {"limits": {"queued_runs": 7}}})
    client.request("POST", f"/api/v1/providers/{provider}/activate")
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("App.java", 'class App {\n  void run() { Trace.beginSection("work"); }\n}\n')
    source = client.request("POST", "/api/sources/upload", files={"file": ("app.zip", code.getvalue())})["source"]["id"]
    trace, slower = upload(TINY), upload(TINY.replace(b"5000", b"9000"))
    first = client.analyze(trace, "Why is it slow?", mode="fast")
    client.result(first)
    second = client.follow_up(first.session_id, "And what else?", mode="fast")
    client.result(second)
    private = client.analyze(slower, "Why is it slow?", provider_id="none", options={"codebaseIds": [source]})
    client.result(private)
    client.request("PUT", "/api/baselines/main", json={"runs": [first.run_id]})
    session = f"{AGENT}/{first.session_id}"
    client.request("POST", f"{session}/feedback", json={"rating": "negative", "comment": "Too short."})
    paths = ["/api/traces", f"/api/traces/{trace}/file", f"{AGENT}/sessions", f"{AGENT}/{private.session_id}/status"]
    paths += [f"{session}/{part}" for part in ("turns", "trajectory", "log/verify")]
    paths += [f"/api/reports/{first.run_id}", "/api/v1/providers", "/api/sources", "/api/baselines", "/api/keys"]
    paths += ["/api/audit"]
    return {
        "replies": {path: fetch(client, path) for path in paths},
        "pinned": first.session_id,
        "follow_up": second.run_id,
        "private": private.session_id,
        "source": source,
    }


if __name__ == "__main__":
    write()
