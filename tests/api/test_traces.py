import gzip
import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from gateway.errors import GatewayError
from tests.harness import ENDLESS, EXAMPLE, TINY, containers, until

UPLOAD = "/api/traces/upload"
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n'
TAIL = b"\r\n--b--\r\n"


def blobs(gateway):
    return set((gateway.service.settings.backend_data_dir / "blobs").iterdir())


def test_a_trace_is_stored_listed_returned_and_deleted(gateway):
    name = '启动 "a"; b=<c>.trace'
    reply = gateway.http.post(UPLOAD, data={"note": "x"}, files={"file": (name, EXAMPLE.read_bytes())}).json()
    trace, later = reply["trace"], gateway.upload()
    assert (reply["success"], trace["size"], trace["status"]) == (True, EXAMPLE.stat().st_size, "ready")
    assert trace["filename"].startswith("启动") and "blob" not in trace
    first = gateway.http.get("/api/traces?limit=1").json()
    assert first["traces"][0]["id"] == later
    assert gateway.http.get(f"/api/traces?limit=1&cursor={first['nextCursor']}").json()["traces"] == [trace]
    assert gateway.client.upload(EXAMPLE) == trace["id"]
    download = gateway.http.get(f"/api/traces/{trace['id']}/file")
    assert download.content == EXAMPLE.read_bytes() and '"' not in download.headers["content-disposition"]
    stored = len(blobs(gateway))
    assert gateway.http.delete(f"/api/traces/{trace['id']}").status_code == 200
    assert gateway.http.get(f"/api/traces/{trace['id']}").json()["code"] == "TRACE_NOT_UPLOADED"
    assert len(blobs(gateway)) == stored - 1


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "TRACE_EMPTY"),
        (random.Random(1).randbytes(3_000_000), "TRACE_FORMAT_UNKNOWN"),
        (b'{"traceEvents": []}', "TRACE_UNREADABLE"),
        (gzip.compress(b'{"traceEvents": []}'), "TRACE_UNREADABLE"),
        ("lisa_trace.txt", "TRACE_FORMAT_UNKNOWN"),
        ("catapult_android_systrace.txt", "TRACE_UNREADABLE"),
        ("catapult_chromeos_system_trace.json", "TRACE_UNREADABLE"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_file_that_is_no_trace_is_refused_and_nothing_is_left(gateway, real_trace, content, code):
    content = real_trace(content).read_bytes() if isinstance(content, str) else content
    before = blobs(gateway), containers(gateway)
    reply = gateway.http.post(UPLOAD, files={"file": content})
    assert (reply.status_code, reply.json()["code"]) == (400, code)
    assert "Perfetto protobuf" in reply.json()["hint"]
    assert blobs(gateway) == before[0]
    until(lambda: containers(gateway) <= before[1])


@pytest.mark.parametrize(
    "body",
    [
        HEAD + TINY,
        HEAD.replace(b'"file"', b'"other"') + TINY + TAIL,
        HEAD + TINY + b"\r\n" + HEAD + TINY + TAIL,
        b"junk",
        b"",
    ],
)
def test_a_malformed_upload_is_refused(gateway, body):
    assert gateway.http.post(UPLOAD, content=body, headers=FORM).json()["code"] == "INVALID_UPLOAD"


@pytest.mark.parametrize(
    "limit",
    [{"env": {"SMARTPERFETTO_TRACE_UPLOAD_MAX_BYTES": "60000000"}}, {"policy": "limits.upload_bytes = 60000000"}],
)
def test_a_file_over_the_limit_is_refused_without_being_held(start_gateway, limit):
    gateway = start_gateway(**limit)
    gateway.upload()
    before = blobs(gateway)

    def body():
        yield HEAD + b"["
        yield from (TINY[1:-1] + b"," + b" " * 1_000_000 for _ in range(70))
        yield TAIL

    tracemalloc.start()
    reply = gateway.http.post(UPLOAD, content=body(), headers=FORM)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reply.status_code == 413 and "60,000,000" in reply.json()["error"]
    assert peak < 30_000_000 and blobs(gateway) == before


def test_a_query_stops_when_its_client_leaves(start_gateway):
    gateway = start_gateway()
    with pytest.raises(httpx2.ReadTimeout):
        gateway.http.post(f"/api/traces/{gateway.upload()}/query", json={"sql": ENDLESS}, timeout=0.5)
    until(lambda: not containers(gateway), 5)


def test_traces_queue_for_memory(start_gateway):
    gateway = start_gateway(policy="sandbox.trace_memory_mb = 40\ndeadlines.query_s = 2")
    first, second = gateway.upload(), gateway.upload()
    replies = []

    def query(trace, sql):
        replies.append(gateway.http.post(f"/api/traces/{trace}/query", json={"sql": sql}).json())

    busy = threading.Thread(target=query, args=(first, ENDLESS))
    before = containers(gateway)
    busy.start()
    until(lambda: containers(gateway) - before)
    query(second, "SELECT name FROM slice")
    busy.join()
    assert [reply.get("code") or reply["rows"] for reply in replies] == ["QUERY_TIMEOUT", [["work"]]]
    until(lambda: len(containers(gateway)) == 1)


def test_a_busy_engine_gives_its_memory_up_to_a_trace_that_waits(start_gateway):
    gateway = start_gateway(policy="sandbox.trace_memory_mb = 40")
    path, stop = f"/api/traces/{gateway.upload()}/query", threading.Event()
    slow = ENDLESS.replace("FROM n)", "FROM n LIMIT 300000)")

    def hog():
        while not stop.is_set():
            assert gateway.http.post(path, json={"sql": slow}).json()["rows"] == [[300000]]

    with ThreadPoolExecutor() as threads:
        hogs = [threads.submit(hog) for _ in range(3)]
        try:
            until(lambda: gateway.http.post(path, json={"sql": "SELECT 1"}).is_success)
            assert threads.submit(gateway.upload).result(30)
        finally:
            stop.set()
        assert [each.result() for each in hogs] == [None] * 3


def test_a_tenants_own_queries_use_no_more_engines_than_its_runs_may(start_gateway):
    gateway = start_gateway(policy="limits.concurrent_runs = 1\ndeadlines.query_s = 1")
    paths, began = [f"/api/traces/{gateway.upload()}/query" for _ in range(3)], time.monotonic()
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda path: gateway.http.post(path, json={"sql": ENDLESS}), paths))
    assert {reply.json()["code"] for reply in replies} == {"QUERY_TIMEOUT"} and time.monotonic() - began > 3


def test_the_client_refuses_a_huge_file_before_sending_it(gateway, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**32 + 1)
    with pytest.raises(GatewayError, match="over the limit of 4,294,967,296 bytes"):
        gateway.client.upload(tmp_path / "huge", progress=pytest.fail)


def test_findings_are_computed_once(start_gateway):
    gateway = start_gateway(policy="sandbox.idle_s = 0.5")
    path = f"/api/traces/{gateway.upload(EXAMPLE)}/findings"
    first = gateway.http.get(path).json()
    until(lambda: not containers(gateway))
    assert gateway.http.get(path).json() == first and first["findings"][0]["scene"] == "startup"
    assert not containers(gateway)


def test_skills_are_listed_and_run(gateway):
    trace = gateway.upload(EXAMPLE)
    assert gateway.http.get("/api/skills/startup").json()["skill"] in gateway.http.get("/api/skills").json()["skills"]
    assert gateway.http.post("/api/skills/execute/startup", json={"traceId": trace}).json()["evidence"]
    assert gateway.http.post("/api/skills/execute/nope", json={"traceId": trace}).json()["code"] == "SKILL_NOT_FOUND"
    wrong = gateway.http.post("/api/skills/execute/startup", json={"traceId": trace, "params": {"x": 1}})
    assert wrong.json()["code"] == "INVALID_SKILL_PARAMS"


def test_findings_are_in_the_operators_language_as_data_and_on_the_page(start_gateway):
    gateway = start_gateway(env={"SMARTPERFETTO_OUTPUT_LANGUAGE": "zh-CN"})
    path = f"/api/traces/{gateway.upload()}/findings"
    for route in (path, path + "/html"):
        assert "Trace 的格式为" in gateway.http.get(route).text
        assert "is in the format" in gateway.http.get(route, params={"language": "en"}).text
