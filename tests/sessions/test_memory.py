import io
import json
import zipfile

import pytest

from gateway.errors import GatewayError
from tests.scripted_model import Call, Say, ScriptedModel

QUESTION = "Why was startup slow?"


def launch(ms):
    """A cold start of that length, as atrace text."""
    events = [(0, "S|500|launching: com.example.app|0"), (ms, "F|500|launching: com.example.app|0")]
    lines = [
        f" system_server-500 (500) [000] .... {100 + at / 1000:.6f}: tracing_mark_write: {text}" for at, text in events
    ]
    for at, text in ((1, "B|900|bindApplication"), (ms - 1, "E|900")):
        lines.insert(-1, f" com.example.app-900 (900) [000] .... {100 + at / 1000:.6f}: tracing_mark_write: {text}")
    return ("# tracer: nop\n" + "\n".join(lines) + "\n").encode()


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def gateway(start_gateway, model):
    return start_gateway(env=model.env("pi-agent-core"))


def analysed(gateway, ms, name="trace", **settings):
    run = gateway.client.analyze(gateway.upload(launch(ms), name), QUESTION, provider_id="none", **settings)
    gateway.client.result(run)
    return run.session_id


@pytest.fixture(scope="module")
def baseline(gateway):
    sessions = [analysed(gateway, ms, f"main-{ms}") for ms in (300, 304, 297)]
    gateway.client.request("PUT", "/api/baselines/main", json={"runs": [*sessions, sessions[0]]})
    return sessions


def test_ci_fails_on_a_regression_against_a_baseline(gateway, baseline, tmp_path):
    for ms in (452, 447, 455):
        (tmp_path / f"{ms}.txt").write_bytes(launch(ms))
    done = gateway.smp(
        "compare", tmp_path, "--baseline", "main", "--query", QUESTION, "--fail-on", "high", "--format", "json"
    )
    assert done.returncode == 1 and "THRESHOLD_REACHED" in done.stderr
    change = next(each for each in json.loads(done.stdout)["changes"] if each["name"].startswith("startup.launch_ms"))
    assert (change["verdict"], change["change"]) == ("regression", 152)
    assert change["reference"] == {"runs": 3, "median": 300, "low": 297, "high": 304}


def test_one_slower_run_does_not_fail_it(gateway, baseline):
    done = gateway.smp("compare", analysed(gateway, 330), "--reference", baseline[0], "--fail-on", "low")
    assert done.returncode == 0 and "higher, unproven" in done.stdout and "prove no regression" in done.stdout


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "REFERENCE_REQUIRED"),
        ({"baseline": "main"}, "SAME_TRACE_COMPARISON"),
        ({"baseline": "x"}, "BASELINE_NOT_FOUND"),
    ],
)
def test_comparisons_that_mean_nothing_are_refused(gateway, baseline, body, code):
    assert gateway.http.post("/api/comparisons", json={"current": baseline[:1]} | body).json()["code"] == code


def test_a_baseline_outlasts_its_session_until_it_is_deleted(gateway):
    session = analysed(gateway, 500, "deleted-trace")
    gateway.client.request("PUT", "/api/baselines/v1.2", json={"runs": [session]})
    gateway.client.request("DELETE", f"/api/agent/v1/{session}")
    assert gateway.client.request("GET", "/api/baselines/v1.2")["baseline"]["runs"][0]["traceName"] == "deleted-trace"
    gateway.client.request("DELETE", "/api/baselines/v1.2")
    assert "v1.2" not in gateway.http.get("/api/baselines").text


def test_the_agent_recalls_public_runs_only_and_compares_with_a_baseline(gateway, model, baseline):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("Main.kt", "fun main() {}")
    source = gateway.client.request("POST", "/api/sources/upload", files={"file": ("app.zip", archive.getvalue())})
    private = analysed(gateway, 777, "private-trace", options={"codebaseIds": [source["source"]["id"]]})
    with pytest.raises(GatewayError, match="private run"):
        gateway.client.request("PUT", "/api/baselines/secret", json={"runs": [private]})

    model.script = [
        [
            Call("recall_findings", {"query": "private-trace deleted-trace main-304"}),
            Call("compare_baseline", {"name": "main"}),
        ],
        lambda request: Say("The cold start is 100 ms slower [baseline.1]."),
        Say("The cold start is 100 ms slower [baseline.1]."),
    ]
    result = gateway.client.result(gateway.client.analyze(gateway.upload(launch(400)), QUESTION, mode="full"))
    recalled, compared = model.requests[1].tool_results
    assert "main-304" in recalled and "private-trace" not in recalled and "deleted-trace" not in recalled
    assert "1 current, 3 reference" in compared
    assert result["claimVerificationResult"]["verifiedClaimCount"] == 1
    assert len(model.requests[0].raw) < 15_000
