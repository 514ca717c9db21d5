"""Every run ends, in one terminal event that names the cause, and leaves no sandbox that it should not."""

import time

import pytest

from gateway.client import AGENT, Client
from gateway.errors import GatewayError
from gateway.sessions.projections import TERMINAL
from gateway.store import log
from gateway.tenants import keys
from tests.harness import ENDLESS, containers, running, until
from tests.scripted_model import Call, Cut, Fail, Hold, Say, Silence

CRASH = "CREATE PERFETTO FUNCTION f(x LONG) RETURNS LONG AS SELECT f($x + 1); SELECT f(1)"
HOG = "CREATE PERFETTO TABLE t AS " + ENDLESS.replace("count(*)", "hex(randomblob(50000)) AS s")
ROWS = Call("execute_sql", {"sql": "SELECT name FROM slice"})


@pytest.fixture(scope="module")
def gateway(start_gateway, model_env):
    return start_gateway(env=model_env, policy="[deadlines]\nresponse_s = 2\n[sandbox.engine]\nmemory_mb = 200")


@pytest.fixture(scope="module")
def trace(gateway):
    return gateway.upload()


def start(gateway, trace):
    return gateway.client.analyze(trace, "Why is it slow?", mode="fast")


def ending(gateway, run):
    events = list(gateway.client.events(run))
    assert [event.type for event in gateway.log(run.session_id) if event.type in TERMINAL] == [events[-2].type]
    assert events[-1].type == "end"
    return events[-2]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([Fail(401)], "401"),
        ([Fail(429)] * 4, "429"),
        ([Fail(503)] * 4, "503"),
        ([Silence()] * 4, "2 s"),
        ([Cut(Say("half of an answer"))] * 4, "PROVIDER_STREAM_CUT"),
    ],
)
def test_a_failing_provider_is_an_error_that_keeps_the_evidence(gateway, trace, model, script, cause):
    model.script = [ROWS, *script]
    before = containers(gateway)
    run = start(gateway, trace)
    error = ending(gateway, run)
    assert error.type == "error" and cause in str(error.data) and error.data["hint"]
    status = gateway.client.status(run.session_id)
    assert status["status"] == "failed" and "result" not in status
    assert status["findings"] and status["evidence"][-1]["data"]["rows"] == [["work"]]
    gateway.client.request("DELETE", f"{AGENT}/{run.session_id}")
    until(lambda: containers(gateway) <= before)


@pytest.mark.parametrize(("sql", "code"), [(CRASH, "ENGINE_CRASHED"), (HOG, "ENGINE_OUT_OF_MEMORY")])
def test_the_run_goes_on_after_a_query_kills_the_engine(gateway, trace, model, sql, code):
    model.script = [Call("execute_sql", {"sql": sql}), ROWS, Say("Done.")]
    assert ending(gateway, start(gateway, trace)).type == "analysis_completed"
    killed, rows = model.requests[-1].tool_results
    assert code in killed and '"work"' in rows


def test_an_endless_query_stops_within_a_second_of_its_deadline(start_gateway):
    gateway = start_gateway(policy="[deadlines]\nquery_s = 1")
    trace, began = gateway.upload(), time.monotonic()
    reply = gateway.http.post(f"/api/traces/{trace}/query", json={"sql": ENDLESS})
    assert reply.json()["code"] == "QUERY_TIMEOUT" and time.monotonic() - began < 2
    until(lambda: not containers(gateway), 1)


def test_cancel_stops_an_endless_query_within_a_second(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env)
    model.script = [Call("execute_sql", {"sql": ENDLESS}), Say("A second try.")]
    run = start(gateway, gateway.upload())
    next(event for event in gateway.client.events(run) if event.type == "agent_task_dispatched")
    time.sleep(0.2)
    gateway.client.cancel(run)
    until(lambda: not containers(gateway), 1)
    assert ending(gateway, run).type == "analysis_cancelled"
    assert gateway.http.post(f"{AGENT}/{run.session_id}/cancel").json()["code"] == "RUN_NOT_CANCELLABLE"
    assert (
        gateway.client.result(gateway.client.follow_up(run.session_id, "Again", mode="fast"))["answer"]
        == "A second try."
    )


def test_a_run_ends_at_its_deadline(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env, policy="[deadlines]\nrun_s = 1.5")
    model.script = [Silence()]
    assert ending(gateway, start(gateway, gateway.upload())).data["code"] == "RUN_TIMEOUT"


def test_a_session_takes_one_run_at_a_time(gateway, trace, model):
    model.script = [hold := Hold(Say("one two three"), after=1)]
    run = start(gateway, trace)
    with pytest.raises(GatewayError) as refusal:
        gateway.client.follow_up(run.session_id, "Meanwhile")
    assert (refusal.value.status, refusal.value.code) == (409, "RUN_ALREADY_ACTIVE")
    hold.release()
    gateway.client.result(run)


def test_stopping_the_gateway_ends_its_runs(tmp_path, model_env, model):
    model.script = [hold := Hold(Say("one two three"), after=1)]
    with running(tmp_path, model_env) as gateway:
        run = start(gateway, gateway.upload())
        assert hold.reached.wait(60)
    hold.release()
    with running(tmp_path, model_env) as gateway:
        assert ending(gateway, run).data["code"] == "GATEWAY_STOPPED"


@pytest.mark.parametrize("slots", ["total_runs", "concurrent_runs"])
def test_with_fifty_runs_queued_another_tenant_starts_at_the_next_free_slot(start_gateway, model_env, model, slots):
    limits = {"total_runs": 2, "concurrent_runs": 2, "queued_runs": 50} | {slots: 1}
    gateway = start_gateway(env=model_env, policy="[limits]\n" + "".join(f"{k} = {v}\n" for k, v in limits.items()))
    gateway.service.store.create_tenant("other")
    key = keys.create(gateway.service.tenants.caller("other"), "test", "analyst")[1]
    model.script = [first := Hold(Say("one two"), after=1), Hold(Say("one two"), after=1)]
    trace = gateway.upload()
    runs = [start(gateway, trace) for _ in range(50 + limits["concurrent_runs"])]
    refusal = gateway.http.post(f"{AGENT}/analyze", json={"traceId": trace, "query": "One more"})
    assert refusal.status_code == 429 and "limits.queued_runs" in refusal.json()["error"]
    assert first.reached.wait(60)
    with Client(gateway.url, key) as other:
        theirs = other.request(
            "POST", "/api/traces/upload", files={"file": gateway.http.get(f"/api/traces/{trace}/file").content}
        )
        run = other.analyze(theirs["trace"]["id"], "Why is it slow?", provider_id="none")
        if slots == "total_runs":
            assert other.status(run.session_id)["status"] == "pending"
            first.release()
        other.result(run)
    assert {gateway.client.status(run.session_id)["status"] for run in runs[2:]} == {"pending"}


def test_a_run_stops_when_other_runs_have_used_the_tenants_tokens(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env, policy="limits.tokens_per_day = 500000")
    model.script = [hold := Hold([Say("one two"), ROWS], after=1), Say("Never asked for.")]
    run = start(gateway, gateway.upload())
    assert hold.reached.wait(60)
    spent = [("model_response", {"usage": {"inputTokens": 500_000}})]
    log.append(gateway.service.store.vault("default"), "another session", "", spent)
    hold.release()
    assert ending(gateway, run).data["code"] == "TOKEN_LIMIT" and len(model.requests) == 1
    assert gateway.client.status(run.session_id)["status"] == "quota_exceeded"


def test_a_sandbox_near_the_end_of_its_life_gets_no_new_run(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env)
    model.script = [Say("First."), Say("Second.")]
    run = start(gateway, gateway.upload())
    gateway.client.result(run)
    (kept,) = gateway.service.agents._kept.values()
    kept.agent.started_at -= gateway.service.policy.sandbox.agent.lifetime_s - 10
    gateway.client.result(gateway.client.follow_up(run.session_id, "And then?", mode="fast"))
    assert not kept.agent.alive


def test_idle_sandboxes_go(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env, policy="[sandbox]\nidle_s = 1.5")
    model.script = [ROWS, Say("Done.")]
    gateway.client.result(start(gateway, gateway.upload()))
    assert containers(gateway)
    until(lambda: not containers(gateway), 10)
