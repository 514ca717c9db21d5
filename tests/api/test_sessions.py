"""The names and shapes that API clients rely on."""

import json

import httpx2
import pytest

from gateway import __version__
from gateway.client import AGENT
from tests.harness import EXAMPLE


@pytest.fixture(scope="module")
def trace(gateway):
    return gateway.upload(EXAMPLE)


@pytest.fixture
def started(gateway, trace):
    body = {"traceId": trace, "query": "Why was startup slow?"}
    return gateway.http.post(f"{AGENT}/analyze", json=body, headers={"X-Request-Id": "mine"}).json()


def frames(gateway, path, **options):
    with gateway.http.sse(path, **options) as source:
        return [(int(frame.id), frame.event, json.loads(frame.data)) for frame in source]


def test_only_health_and_readiness_need_no_key(gateway):
    with httpx2.Client(base_url=gateway.url, trust_env=False) as anyone:
        assert anyone.get("/health").json() == {"status": "OK", "version": __version__}
        assert anyone.get("/ready").status_code == 200
        assert anyone.get("/api/runtime-health").status_code == 401
    health = gateway.http.get("/api/runtime-health").json()
    assert (health["aiEngine"]["providerMode"], health["sandbox"], len(health["runtimes"])) == (
        "unconfigured",
        "docker",
        5,
    )


def test_the_stream_replays_from_its_start_or_from_a_cursor(gateway, started):
    assert (started["isNewSession"], started["runSequence"], started["requestId"]) == (True, 1, "mine")
    live = frames(gateway, f"{AGENT}/{started['sessionId']}/stream")
    ids, names = [frame[0] for frame in live], [frame[1] for frame in live]
    assert names == ["connected", "progress", "findings", "conclusion", "analysis_completed", "end"]
    assert ids == sorted(set(ids))
    for _, name, body in live:
        assert (body["type"], body["runId"], body["requestId"]) == (name, started["runId"], "mine")
    path = f"{AGENT}/runs/{started['runId']}/stream"
    assert frames(gateway, path) == live
    assert frames(gateway, path, headers={"Last-Event-ID": str(ids[2])})[1:] == live[3:]
    assert [frame[1] for frame in frames(gateway, f"{path}?lastEventId={ids[-2]}")] == ["connected", "end"]
    assert frames(gateway, f"{path}?lastEventId={ids[-1]}")[-1][0] == ids[-1]


def test_status_turns_and_reports_agree(gateway, trace, started):
    session = f"{AGENT}/{started['sessionId']}"
    result = frames(gateway, f"{session}/stream")[-2][2]["data"]
    page = gateway.http.get(result["reportUrl"])
    assert page.status_code == 200 and "default-src 'none'" in page.headers["content-security-policy"]
    assert "attachment" in gateway.http.get(result["reportUrl"] + "/export").headers["content-disposition"]
    status = gateway.http.get(f"{session}/status").json()
    assert (status["status"], status["traceId"], status["result"]) == ("completed", trace, result)
    assert gateway.http.get(f"{session}/report").json()["report"]["summary"] == {"conclusion": result["conclusion"]}

    again = gateway.client.follow_up(started["sessionId"], "为什么启动慢？")
    assert gateway.client.result(again)["language"] == "zh-CN"
    turns = gateway.http.get(f"{session}/turns").json()["turns"]
    assert [turn["runSequence"] for turn in turns] == [1, 2] and turns[0]["result"] == result
    assert gateway.http.get(f"{session}/turns/latest").json()["turn"] == turns[1]
    assert frames(gateway, f"{AGENT}/runs/{started['runId']}/stream")[-2][2]["data"] == result
    assert gateway.http.get(f"{AGENT}/sessions?limit=1").json()["sessions"][0]["turnCount"] == 2

    assert gateway.http.delete(result["reportUrl"]).status_code == 200
    assert gateway.http.get(result["reportUrl"]).status_code == 404
    assert gateway.http.delete(session).status_code == 200
    for gone in (f"{session}/status", f"/api/reports/{again.run_id}", f"{AGENT}/runs/{again.run_id}/stream"):
        assert gateway.http.get(gone).status_code == 404
    assert gateway.log(started["sessionId"]) == []


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({"traceId": None}, 400, "TRACE_ID_REQUIRED"),
        ({"query": " \n"}, 400, "QUERY_REQUIRED"),
        ({"query": "x" * 9000}, 400, "QUERY_TOO_LONG"),
        ({"query": "x" * 2_000_000}, 413, "REQUEST_TOO_LARGE"),
        ({"options": {"analysisMode": "deep"}}, 400, "UNSUPPORTED_ANALYSIS_MODE"),
        ({"referenceTraceId": "SAME"}, 400, "SAME_TRACE_COMPARISON"),
        ({"selectionContext": {"kind": "area", "startNs": 2, "endNs": 1}}, 400, "INVALID_SELECTION"),
        ({"traceId": "nope"}, 404, "TRACE_NOT_UPLOADED"),
        ({"referenceTraceId": "nope"}, 404, "REFERENCE_TRACE_NOT_UPLOADED"),
        ({"providerId": "nope"}, 404, "PROVIDER_NOT_FOUND"),
        ({"sessionId": "nope"}, 404, "SESSION_NOT_FOUND"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_question_is_refused_with_its_code(gateway, trace, change, status, code):
    body = {"traceId": trace, "query": "Why?"} | {k: trace if v == "SAME" else v for k, v in change.items()}
    reply = gateway.http.post(f"{AGENT}/analyze", json=body)
    assert (reply.status_code, reply.json()["code"], reply.json()["success"]) == (status, code, False)


def test_a_session_keeps_its_trace(gateway, started):
    reply = gateway.http.post(f"{AGENT}/resume", json={"sessionId": started["sessionId"], "traceId": gateway.upload()})
    assert reply.json()["code"] == "TRACE_ID_MISMATCH"


def test_scene_reconstruction(gateway, trace):
    base = f"{AGENT}/scene-reconstruct"
    path = f"{base}/{gateway.http.post(base, json={'traceId': trace}).json()['analysisId']}"
    scenes = frames(gateway, f"{path}/stream")[-2][2]["data"]["scenes"]
    assert "cold_start" in [scene["type"] for scene in scenes] and isinstance(scenes[0]["startTs"], str)
    for same in (f"{path}/status", f"{path}/tracks", f"/api/traces/{trace}/scenes"):
        assert gateway.http.get(same).json()["scenes"] == scenes
    assert gateway.http.post(f"{path}/cancel").json()["code"] == "RUN_NOT_CANCELLABLE"


def test_metrics_count_runs_and_name_no_id(gateway, started):
    frames(gateway, f"{AGENT}/{started['sessionId']}/stream")
    text = gateway.http.get("/metrics").text
    assert 'smp_run_seconds_count{status="completed"}' in text and "smp_runs_queued 0.0" in text
    assert started["sessionId"] not in text
